"""What a user's trainer passes in, checked in its own terms."""

import math
import warnings

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Shaped

from marl_vad.rendering.frames import PATCH, Frames, as_grid

Pixels = Shaped[Array, "T B *frame"]
"""`H W 3`, or a square one flattened, as JaxMARL's `batchify` leaves it; uint8, or floats from 0 to 1."""
WATCHED, LEAST_STARTS, JUMP = 8, 4, 1.5
"""Flags are checked on so many sequences, if those have so many. A new episode changes a frame this much more."""


def sequence(pixels: Pixels, first: ArrayLike) -> tuple[Frames, Bool[Array, "T B"]]:
    """The frames in the form that is read fastest, and their flags."""
    pixels, first = _images(pixels), jnp.asarray(first)
    if first.shape != pixels.shape[:2]:
        raise ValueError(
            f"the flags of episodes' first frames need the frames' axes T B, {pixels.shape[:2]}; got {first.shape}"
        )
    return as_grid(pixels) if pixels.dtype == jnp.uint8 else pixels, first.astype(bool)


def check_values(pixels: Pixels, first: ArrayLike) -> None:
    """What no trace can show. It runs on the host, given a few numbers."""
    levels, flags = _images(pixels)[:, :WATCHED].astype(jnp.float32), jnp.asarray(first)[:, :WATCHED]
    change, starts = jnp.abs(jnp.diff(levels, axis=0)).mean((2, 3, 4)), flags[1:-1] != 0
    into, after = (starts * change[:-1]).sum(), (starts * change[1:]).sum()
    early = (starts.sum() >= LEAST_STARTS) & (after > JUMP * into)
    ends = jnp.zeros(2) if pixels.dtype == jnp.uint8 else jnp.stack([levels.min(), levels.max()])
    jax.debug.callback(_complain, *jax.lax.stop_gradient((ends, ((flags != 0) & (flags != 1)).any(), early)))


def _complain(ends: Float[Array, " 2"], not_flags: Bool[Array, ""], early: Bool[Array, ""]) -> None:
    if not -0.01 < ends[0] <= ends[1] < 1.01:
        raise ValueError(f"frames of floats must lie from 0 to 1, not {ends[0]:g} to {ends[1]:g}; keep them as uint8")
    if not_flags:
        raise ValueError("the flags that mark an episode's first frame must be true or false")
    if early:
        warnings.warn(
            "the frames jump one step after your flags: they must mark an episode's first frame, as last_done does",
            stacklevel=1,
        )


def _images(pixels: Pixels) -> Shaped[Array, "T B H W 3"]:
    shape: tuple[int, ...] = getattr(pixels, "shape", ())
    if len(shape) == 3 and 3 * (side := math.isqrt(shape[2] // 3)) ** 2 == shape[2]:
        pixels = pixels.reshape(*shape[:2], side, side, 3)
    if getattr(pixels, "ndim", 0) != 5 or pixels.shape[-1] != 3 or pixels.shape[2] % PATCH or pixels.shape[3] % PATCH:
        raise ValueError(
            f"frames need the axes T B H W 3, with T = 1 to act and sides that are multiples of {PATCH}, or a square "
            f"one flattened with nothing added to it; got {shape or type(pixels).__name__}"
        )
    if not (pixels.dtype == jnp.uint8 or jnp.issubdtype(pixels.dtype, jnp.floating)):
        raise ValueError(f"frames must be uint8, or floats from 0 to 1; got {pixels.dtype}")
    return pixels
