"""Frames to features (thesis, eq. 3.9)."""

import flax.linen as nn
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float, Int

from marl_vad.config.settings import Precision
from marl_vad.encoders.cells import CELL, CellCNN, Cells
from marl_vad.rendering.frames import (
    PATCH,
    Frames,
    as_images,
    batch_shape,
    coordinates,
    frame_shape,
    paste,
)


@struct.dataclass
class Tokens:
    """What slots attend to: N places in a frame. N comes last, where a CPU can vectorise over it."""

    features: Float[Array, "*batch C N"]
    position: Float[Array, "*batch 2 N"]
    weight: Float[Array, "*batch N"]
    """How much each place counts."""
    colour: Float[Array, "*batch 3 N"] | None = None
    """Only of cells."""


class CellTokens(nn.Module):
    """The patches that a `CellCNN` finds likeliest to hold a thing."""

    width: int
    features: int
    num_patches: int
    precision: Precision = "float32"
    grain: int = PATCH
    """A token is a square of this many pixels across."""

    def setup(self) -> None:
        self.cells = CellCNN(self.width, self.features, self.num_patches, self.precision)

    def __call__(self, frames: Frames | Cells) -> Tokens:
        cells = frames if isinstance(frames, Cells) else self.cells(frames)
        if self.grain == 1 and not isinstance(frames, Cells):
            return Tokens(*self.cells.by_pixel(frames, cells))
        if self.grain == CELL:
            return Tokens(*self.cells.by_cell(cells))
        return Tokens(cells.look, cells.position, cells.weight, cells.colour)

    def spread(self, values: Float[Array, "*batch C N"], frames: Frames) -> Float[Array, "*batch H W C"]:
        """Each token's values, on each of its pixels."""
        cells = self.cells(frames)
        if self.grain != PATCH:
            return spread_squares(values, cells.index, cells.shape, self.grain)
        shares = jnp.take_along_axis(cells.logits, cells.index[..., None, :], -1) > 0  # *batch 4 n
        squares = jnp.einsum("...cn,...sn->...ncs", values, shares).reshape(*cells.index.shape, -1, 2, 2)
        pixels = squares.repeat(CELL, -1).repeat(CELL, -2)
        return paste(pixels.reshape(*cells.index.shape, -1), cells.index, cells.shape)


class SaviCNN(nn.Module):
    """SAVi-small's encoder: four 5×5 layers at full resolution."""

    width: int
    features: int
    precision: Precision = "float32"

    @nn.compact
    def __call__(self, frames: Frames) -> Tokens:
        batch, images = batch_shape(frames), as_images(frames)
        hidden = images.reshape(-1, *images.shape[-3:])
        for _ in range(4):
            hidden = nn.relu(nn.Conv(self.width, (5, 5), dtype=self.precision)(hidden))
        features = nn.Dense(self.features, dtype=self.precision)(hidden).astype(jnp.float32)
        position = coordinates(*images.shape[-3:-1]).reshape(-1, 2).T
        places = position.shape[-1]
        return Tokens(
            jnp.swapaxes(features.reshape(*batch, places, -1), -1, -2),
            jnp.broadcast_to(position, (*batch, 2, places)),
            jnp.ones((*batch, places)),
        )

    def spread(self, values: Float[Array, "*batch C N"], frames: Frames) -> Float[Array, "*batch H W C"]:
        return jnp.swapaxes(values, -1, -2).reshape(*batch_shape(frames), *frame_shape(frames), -1)


def spread_squares(
    values: Float[Array, "*batch C S*n"], index: Int[Array, "*batch n"], shape: tuple[int, int], grain: int
) -> Float[Array, "*batch H W C"]:
    """The values of the S squares, `grain` pixels across, of each of these patches, on their pixels."""
    squares = jnp.moveaxis(values.reshape(*values.shape[:-1], PATCH // grain, PATCH // grain, -1), -1, -4)
    return paste(squares.repeat(grain, -1).repeat(grain, -2).reshape(*index.shape, -1), index, shape)
