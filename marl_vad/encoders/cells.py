"""Which parts of a frame hold a thing, and what it looks like: learned from every pixel, on any background."""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float, Int

from marl_vad.config.settings import Precision
from marl_vad.encoders.patch_layers import CONTRAST_GAIN, PatchDense, blur
from marl_vad.rendering.frames import PATCH, Frames, as_planes, frame_shape, stored

CELL = 2
"""A cell's side in pixels. A patch has four."""
FIRST_PRESENCE_LOGIT = -2.0
FAINTEST = 0.02
"""So much of a patch's presence is ignored: a sigmoid never reaches 0, and most of a frame is background."""

Squares = tuple[
    Float[Array, "*batch C M"], Float[Array, "*batch 2 M"], Float[Array, "*batch M"], Float[Array, "*batch 3 M"]
]
"""Their look, position, weight and colour."""


@struct.dataclass
class Cells:
    """What a CNN says of the cells of a frame's N patches, and of the n patches likeliest to hold a thing."""

    logits: Float[Array, "*batch 4 N"]
    """That each cell shows a thing."""
    pixels: Float[Array, "*batch 3 4 N"]
    """Each cell's mean colour."""
    index: Int[Array, "*batch n"]
    weight: Float[Array, "*batch n"]
    """How much of the patch is a thing."""
    position: Float[Array, "*batch 2 n"]
    colour: Float[Array, "*batch 3 n"]
    """That of the cells that show it."""
    look: Float[Array, "*batch C n"]
    """Its features. The cells term reads its colour from the first three."""
    shape: tuple[int, int] = struct.field(pytree_node=False)

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return self.logits.shape[:-2]


class CellCNN(nn.Module):
    """Two layers find things, on every cell; two more describe them, on the best patches. All start random.

    The first two read a cell's contrast with the patches around it, and the others its colour too.
    """

    width: int
    look_width: int
    num_patches: int
    precision: Precision = "float32"

    def setup(self) -> None:
        self.contrast = PatchDense(self.width, self.precision, cells=4)
        self.presence = PatchDense(1, self.precision, cells=4)
        self.colour = PatchDense(self.width, self.precision)
        self.look = PatchDense(self.look_width, self.precision)

    def __call__(self, frames: Frames) -> Cells:
        pixels, (height, width) = _cell_colours(frames), frame_shape(frames)
        around = blur(_mean_of_four(pixels), (height, width))[..., None, :]
        logits = self._find((pixels - around).reshape(*pixels.shape[:-3], 12, -1))

        strongest = functools.reduce(jnp.maximum, jnp.unstack(jax.lax.stop_gradient(logits), axis=-2))
        _, index = jax.lax.top_k(strongest, min(self.num_patches, logits.shape[-1]))
        presence = nn.sigmoid(jnp.take_along_axis(logits, index[..., None, :], -1))
        share, sure = (x / (x.sum(-2, keepdims=True) + 1e-12) for x in (presence, jax.lax.stop_gradient(presence) ** 2))
        there = jnp.take_along_axis(pixels, index[..., None, None, :], -1)
        colour = 4 * _mean_of_four(sure[..., None, :, :] * there)
        look = self._describe(colour, jnp.take_along_axis(around[..., 0, :], index[..., None, :], -1))

        top, left = jnp.divmod(index, width // PATCH)
        x = (left * PATCH + CELL * (share[..., 1, :] + share[..., 3, :] + 0.5)) * (2 / width) - 1
        y = 1 - (top * PATCH + CELL * (share[..., 2, :] + share[..., 3, :] + 0.5)) * (2 / height)
        weight = nn.relu(_mean_of_four(presence) - FAINTEST)
        return Cells(logits, pixels, index, weight, jnp.stack([x, y], -2), colour, look, (height, width))

    def by_pixel(
        self, frames: Frames, cells: Cells
    ) -> tuple[Float[Array, "*batch C 16*n"], Float[Array, "*batch 2 16*n"], Float[Array, "*batch 16*n"]]:
        """The look, position and weight of each pixel of the best patches, by its place in its patch and by patch."""
        colour, behind = jnp.take_along_axis(as_planes(frames), cells.index[..., None, None, :], -1), _behind(cells)
        logits = self._find((colour - behind[..., None, :]).reshape(*cells.batch_shape, 12, -1))
        return self._by_square(cells, colour, logits, 1)[:3]

    def by_cell(self, cells: Cells) -> Squares:
        """The same of each of their cells, and its colour."""
        colour = jnp.take_along_axis(cells.pixels, cells.index[..., None, None, :], -1)
        return self._by_square(cells, colour, jnp.take_along_axis(cells.logits, cells.index[..., None, :], -1), CELL)

    def _by_square(self, cells: Cells, colour: Float[Array, "*batch 3 S n"], logits: Array, side: int) -> Squares:
        (height, width), batch, count = cells.shape, cells.batch_shape, (PATCH // side) ** 2
        row, column = (np.indices((PATCH // side,) * 2).reshape(2, -1, 1) + 0.5) * side
        top, left = jnp.divmod(cells.index[..., None, :], width // PATCH)
        x, y = (left * PATCH + column) * (2 / width) - 1, 1 - (top * PATCH + row) * (2 / height)
        colour, position = colour.reshape(*batch, 3, -1), jnp.stack([x, y], -3).reshape(*batch, 2, -1)
        weight = nn.relu(nn.sigmoid(logits) - FAINTEST).reshape(*batch, -1) / count
        return self._describe(colour, jnp.tile(_behind(cells), count)), position, weight, colour

    def _find(self, contrast: Float[Array, "*batch 12 N"]) -> Float[Array, "*batch 4 N"]:
        return self.presence(nn.relu(self.contrast(CONTRAST_GAIN * contrast))) + FIRST_PRESENCE_LOGIT

    def _describe(
        self, colour: Float[Array, "*batch 3 n"], behind: Float[Array, "*batch 3 n"]
    ) -> Float[Array, "*batch C n"]:
        return self.look(nn.relu(self.colour(jnp.concatenate([CONTRAST_GAIN * (colour - behind), 2 * colour - 1], -2))))


def _behind(cells: Cells) -> Float[Array, "*batch 3 n"]:
    """The colour around each of the best patches."""
    return jnp.take_along_axis(blur(_mean_of_four(cells.pixels), cells.shape), cells.index[..., None, :], -1)


def _cell_colours(frames: Frames) -> Float[Array, "*batch 3 4 N"]:
    places = np.arange(PATCH**2).reshape(2, CELL, 2, CELL).swapaxes(1, 2).reshape(4, CELL**2)
    return stored(functools.reduce(jnp.add, (as_planes(frames, corner) for corner in places.T.tolist())) / CELL**2)


def _mean_of_four(values: Float[Array, "*batch 4 N"]) -> Float[Array, "*batch N"]:
    """XLA vectorises a sum of slices, where it wouldn't a reduction over this axis."""
    return functools.reduce(jnp.add, jnp.unstack(values, axis=-2)) / 4
