"""A pure-JAX renderer of anti-aliased discs on black."""

import math
from collections.abc import Iterable

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float, UInt8

from marl_vad.frames import PATCH, Patches, make_patches

SIZE = 64
"""A frame's side, in pixels."""


@struct.dataclass
class Scene:
    """Discs, from back to front, in a frame that runs from -1 to 1."""

    position: Float[Array, "*batch E 2"]
    radius: Float[Array, "*batch E"]
    colour: Float[Array, "*batch E 3"]


def render(scene: Scene) -> UInt8[Array, "*batch 64 64 3"]:
    """Draw every pixel."""
    centres = np.arange(SIZE, dtype=np.float32) + 0.5
    return jnp.moveaxis(_shade(scene, centres[None, None, :], centres[None, :, None]), -3, -1)


def render_patches(scene: Scene, count: int) -> Patches:
    """Draw only the patches that a disc touches: the same pixels as `render`, for a fraction of the work.

    With `count` at least `most_lit_patches`, no lit patch is left out. Patches come in reading order, so
    their order says nothing that the frame doesn't.
    """
    side = SIZE // PATCH
    x, y, radius = _in_pixels(scene)
    middle = (np.arange(side, dtype=np.float32) + 0.5) * PATCH
    gap_x, gap_y = (jnp.maximum(jnp.abs(middle - z[..., None]) - (PATCH - 1) / 2, 0) ** 2 for z in (x, y))
    lit = jnp.zeros((*x.shape[:-1], side, side), bool)
    for disc in range(x.shape[-1]):
        reach = radius[..., disc, None, None] * (radius[..., disc, None, None] + 1)
        lit |= gap_y[..., disc, :, None] + gap_x[..., disc, None, :] < reach
    _, index = jax.lax.top_k(lit.reshape(*lit.shape[:-2], -1).astype(jnp.float32), count)

    row, column = np.indices((PATCH, PATCH), np.float32).reshape(2, -1) + 0.5
    top, left = (PATCH * z[..., None, :, None].astype(jnp.float32) for z in jnp.divmod(index, side))
    pixels = jnp.swapaxes(_shade(scene, left + column, top + row), -3, -2)
    return make_patches(pixels.reshape(*index.shape, -1), index, (SIZE, SIZE))


def most_lit_patches(radii: Iterable[float]) -> int:
    """How many patches discs of these radii can touch, rounded up to whole SIMD vectors."""
    spans = (math.ceil(radius * SIZE + 1) for radius in radii)  # pixels across, soft edge included
    total = sum(((span + PATCH - 2) // PATCH + 1) ** 2 for span in spans)
    return min(8 * math.ceil(total / 8), (SIZE // PATCH) ** 2)


def _in_pixels(scene: Scene) -> tuple[Float[Array, "*batch E"], ...]:
    """Each disc's column, row and radius."""
    half = SIZE / 2
    return (1 + scene.position[..., 0]) * half, (1 - scene.position[..., 1]) * half, scene.radius * half


def _shade(
    scene: Scene, columns: Float[Array | np.ndarray, "... 1 M N"], rows: Float[Array | np.ndarray, "... 1 M N"]
) -> UInt8[Array, "*batch 3 M N"]:
    """The colour at each of a grid of points."""
    x, y, radius = (z[..., None, None, None] for z in _in_pixels(scene))
    image = jnp.zeros(())
    for disc in range(scene.radius.shape[-1]):
        r = radius[..., disc, :, :, :]
        distance2 = (columns - x[..., disc, :, :, :]) ** 2 + (rows - y[..., disc, :, :, :]) ** 2
        # A ramp one pixel wide, linear in distance²: it needs no square root and keeps the area at πr².
        cover = jnp.clip((r**2 - distance2) * (0.5 / r) + 0.5, 0, 1)
        image += cover * (scene.colour[..., disc, :, None, None] - image)
    return (image * 255 + 0.5).astype(jnp.uint8)
