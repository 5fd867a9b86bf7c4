"""The renderer: a scene as an image, as a grid of patches, or as its lit patches alone. All have the same pixels."""

import math
from collections.abc import Iterable

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Int, UInt8, UInt32

from marl_vad.rendering.backgrounds import Backdrop, Background
from marl_vad.rendering.frames import EXACT, PATCH, Patches, PatchGrid, make_patches, pack
from marl_vad.rendering.scene import Scene, covers, discs

SIZE = 64
"""A frame's usual side, in pixels."""
BLACK = Background()
NOTHING = -1
"""The label of a pixel that no thing covers."""
SIMD_WIDTH = 8


def render(
    scene: Scene, size: int = SIZE, background: Background = BLACK, backdrop: Backdrop | None = None
) -> UInt8[Array, "*batch size size 3"]:
    """Draw every pixel."""
    rows, columns = np.indices((size, size), np.float32).reshape(2, 1, -1) + 0.5
    words = _words(scene, columns, rows, size, background, backdrop)
    channels = (words[..., None] >> np.array([0, 8, 16], np.uint32)).astype(jnp.uint8)
    return channels.reshape(*words.shape[:-2], size, size, 3)


def render_grid(
    scene: Scene, size: int = SIZE, background: Background = BLACK, backdrop: Backdrop | None = None
) -> PatchGrid:
    """Draw every pixel, straight into the layout that the dense encoders read."""
    row, column, top, left = np.indices((PATCH, PATCH, size // PATCH, size // PATCH), np.float32)
    rows, columns = (z.reshape(PATCH**2, -1) + 0.5 for z in (PATCH * top + row, PATCH * left + column))
    return PatchGrid(_words(scene, columns, rows, size, background, backdrop), (size, size))


def render_patches(scene: Scene, count: int, size: int = SIZE) -> Patches:
    """Draw only the patches that a disc touches, on black, for a fraction of the work.

    With `count` at least `most_lit_patches`, no lit patch is left out. Patches come in reading order, so
    their order says nothing that the frame doesn't.
    """
    side = size // PATCH
    middle_y, middle_x = (np.indices((side, side), np.float32).reshape(2, -1) + 0.5) * PATCH
    lit = jnp.zeros(())
    for x, y, radius in discs(scene, size, 1):
        gap_x, gap_y = (jnp.maximum(jnp.abs(z) - (PATCH - 1) / 2, 0) for z in (middle_x - x, middle_y - y))
        lit = jnp.where(gap_x**2 + gap_y**2 < radius * (radius + 1), 1.0, lit)
    _, index = jax.lax.top_k(lit, count)

    channel, row, column = np.indices((3, PATCH, PATCH)).reshape(3, -1)
    top, left = (PATCH * z[..., None].astype(jnp.float32) for z in jnp.divmod(index, side))
    colours = jnp.matmul(scene.colour, np.eye(3, dtype=np.float32)[:, channel], precision=EXACT)[..., None, :]
    shares = covers(scene, left + (column + 0.5), top + (row + 0.5), size, 2)
    return make_patches(_levels(jnp.zeros(()), shares, jnp.unstack(colours, axis=-3)) / 255, index, (size, size))


def render_labels(scene: Scene, size: int = SIZE) -> Int[Array, "*batch size size"]:
    """The frontmost thing that covers more than half of each pixel, or `NOTHING`."""
    rows, columns = np.indices((size, size), np.float32) + 0.5
    labels = jnp.int8(NOTHING)
    for thing, cover in enumerate(covers(scene, columns, rows, size, 2)):
        labels = jnp.where(cover > 0.5, jnp.int8(thing), labels)
    return labels


def most_lit_patches(radii: Iterable[float], size: int = SIZE) -> int:
    """How many patches discs of these radii can touch, rounded up to whole SIMD vectors."""
    spans = (math.ceil(radius * size + 1) for radius in radii)  # pixels across, soft edge included
    total = sum(((span + PATCH - 2) // PATCH + 1) ** 2 for span in spans)
    return min(SIMD_WIDTH * math.ceil(total / SIMD_WIDTH), (size // PATCH) ** 2)


def _words(
    scene: Scene, columns: ArrayLike, rows: ArrayLike, size: int, background: Background, backdrop: Backdrop | None
) -> UInt32[Array, "*batch _ _"]:
    """With one word per pixel, XLA tests each thing once per pixel, where three channels would have it do so thrice."""
    shares = list(covers(scene, columns, rows, size, 2))
    behind = background.paint(backdrop, columns, rows, 2)
    colours = (jnp.unstack(scene.colour[..., channel, None, None], axis=-3) for channel in range(3))
    return pack(*(_levels(under, shares, own) for under, own in zip(behind, colours, strict=True)))


def _levels(image: ArrayLike, shares: Iterable[Array], colours: Iterable[Array]) -> Array:
    """Levels from 0 to 255, after each thing is laid over the image."""
    for share, colour in zip(shares, colours, strict=True):
        image = image + share * (colour - image)
    return jnp.floor(image * 255 + 0.5)
