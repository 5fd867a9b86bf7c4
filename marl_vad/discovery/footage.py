"""From a run's config to its model and to the footage that it trains on."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, UInt8

from marl_vad.discovery.clips import PreparedClip, places, read_clips
from marl_vad.discovery.config import DiscoveryConfig, VideoTrainingConfig
from marl_vad.discovery.networks.context import SlotContext
from marl_vad.discovery.networks.foresight import Foresight
from marl_vad.discovery.networks.intentions import Intentions
from marl_vad.discovery.training import ContextVAD, Footage, VideoModel, VideoTrainer
from marl_vad.discovery.worlds.catalogue import LENGTH, Scenery, WorldName
from marl_vad.discovery.worlds.episodes import PIECE, episodes
from marl_vad.discovery.worlds.recording import draw
from marl_vad.legacy.encoders import SlotEncoder
from marl_vad.losses.rivals import NextFrame
from marl_vad.losses.vad import VAD
from marl_vad.rendering.frames import as_patches

FIRST_EVALUATED = 2**20
"""The first of a world's episodes for eval.csv: above those for training, and below those for scores."""
FEWEST_HELD_OUT = 3
"""Strides. A slot has no velocity in its first frame, so fewer hold no transition."""

drawn = jax.jit(draw)


def make_video_model(config: DiscoveryConfig) -> VideoModel:
    """SAVi has L_VAD's encoder, context, decoder, forward model and reconstruction weight, and no latent action."""
    loss: VAD | NextFrame = NextFrame(config.vad.recon_weight, config.decoder, config.precision, config.vad)
    if config.arm == "vad":
        loss = (ContextVAD if config.vad.forward_context else VAD)(config.vad, config.decoder, config.precision)
    context = SlotContext(config.context_width, additive=config.context == "sum")
    goals = Intentions(config.vad.width) if config.goals else None
    foresight = Foresight(config.horizon) if config.horizon else None
    return VideoModel(SlotEncoder(config.encoder, config.precision), context, loss, goals, foresight)


def make_video_trainer(config: DiscoveryConfig) -> VideoTrainer:
    if config.world:
        footage = _of_world(config.world, config.scenery, config.episodes, config.stored_patches, config.held_out > 0)
    else:
        footage = _of_clips(read_clips(config.video), config.stored_patches, config.held_out)
    return VideoTrainer(make_video_model(config), config.narrowed(VideoTrainingConfig), footage)


@functools.lru_cache(maxsize=1)
def _of_world(world: WorldName, scenery: Scenery, count: int, num_patches: int, holds_out: bool) -> Footage:
    pieces, real = [], []
    for first in [*range(0, count, PIECE), *[FIRST_EVALUATED] * holds_out]:
        recording = episodes(world, "familiar", first, scenery)
        pieces.append(_cut(drawn(recording).reshape(-1, 64, 64, 3), num_patches))
        real.append(recording.real)
    numbers = np.where(real, np.arange(np.size(real)).reshape(-1, LENGTH, PIECE), -1)
    return _joined(pieces, numbers.swapaxes(1, 2).reshape(-1, LENGTH), count)


def _of_clips(clips: list[PreparedClip], num_patches: int, held_out: float) -> Footage:
    """The end of each video is held out, and no clip crosses into it."""
    pieces, training, evaluated, start = [], [], [], 0
    for clip in clips:
        pieces += [_cut(clip.lit[first : first + 512], num_patches) for first in range(0, len(clip.lit), 512)]
        end = start + len(clip.lit)
        split = end - (max(FEWEST_HELD_OUT * clip.stride, round(held_out * len(clip.lit))) if held_out else 0)
        training.append(_windows(start, split, clip.stride))
        evaluated += [_windows(split, end, clip.stride)] if held_out else []
        start = end
    tracked = [own for own in places(clips) if own is not None]
    windows = np.concatenate(training + evaluated)
    return _joined(pieces, windows, sum(map(len, training)), np.concatenate(tracked) if tracked else None)


def _windows(start: int, end: int, stride: int) -> Int[np.ndarray, "S T"]:
    """Any 16 frames that are a stride apart, or as many as there is room for."""
    numbers = np.arange(start, max(start + stride, end - (LENGTH - 1) * stride))[:, None] + stride * np.arange(LENGTH)
    return np.where(numbers < end, numbers, -1)


@functools.partial(jax.jit, static_argnums=1)
def _cut(frames: UInt8[Array, "F 64 64 3"], count: int) -> tuple[UInt8[Array, "F N 48"], UInt8[Array, "F N"]]:
    patches = as_patches(frames, count)
    return jnp.round(patches.pixels * 255).astype(jnp.uint8), patches.index.astype(jnp.uint8)


def _joined(
    pieces: list[tuple[Array, Array]],
    clips: Int[np.ndarray, "S T"],
    trained_on: int,
    places: Float[np.ndarray, "F K 2"] | None = None,
) -> Footage:
    pixels, index = (np.concatenate(parts) for parts in zip(*pieces, strict=True))
    return Footage(*jax.device_put((pixels, index, clips, trained_on, places)))
