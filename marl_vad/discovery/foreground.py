"""The user's clips with their background taken out: bright things on black. Imports no JAX."""

import numpy as np
from jaxtyping import Float, UInt8
from scipy import ndimage

from marl_vad.discovery.config import VideoConfig
from marl_vad.discovery.video import Picture

SAMPLE, PIECE = 256, 512
"""Frames that the background is judged from, and frames that are worked on at once."""
RAMP = 0.25
"""A pixel that differs by this much more than the threshold is lit fully."""

Lit = UInt8[np.ndarray, "F side side 3"]


def foreground(frames: UInt8[np.ndarray, "F h w 3"], config: VideoConfig, scenery: Picture | None = None) -> Lit:
    """Things keep their hue, at full brightness. The picture lies in the top left of a square."""
    lit = np.zeros((len(frames), side := max(frames.shape[1:3]), side, 3), np.uint8)
    picture = lit[:, : frames.shape[1], : frames.shape[2]]
    if config.background == "none":
        picture[:] = frames
        return lit
    if scenery is None:
        scenery = np.median(frames[:: -(-len(frames) // SAMPLE)], 0 if config.background == "still" else (0, 1, 2))
    background = scenery.astype(np.float32) / 255
    for start in range(0, len(frames), PIECE):
        colour = frames[start : start + PIECE].astype(np.float32) / 255
        contrast = np.abs(colour - background).max(-1, keepdims=True)
        cover, weight = np.clip((contrast - config.contrast) / RAMP, 0, 1), contrast**4 + 1e-9
        # At a thing's edge its colour is mixed with the background's: take that of the starkest pixels nearby.
        colour = _nearby(weight * colour) / _nearby(weight)
        # Grey has no hue, so that noise would decide its look: dark grey is tinted blue, and light grey yellow.
        hue, level = colour - colour.min(-1, keepdims=True), colour.mean(-1, keepdims=True)
        hue += 0.25 * (1 - hue.max(-1, keepdims=True)) * np.concatenate([level, level, 1 - level], -1)
        picture[start : start + PIECE] = np.round(255 * cover * hue / hue.max(-1, keepdims=True))
    return lit


def _nearby(values: Float[np.ndarray, "F h w C"]) -> Float[np.ndarray, "F h w C"]:
    return ndimage.correlate(values, np.ones((1, 3, 3, 1)))
