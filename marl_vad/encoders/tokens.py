"""Frames to features (thesis, eq. 3.9)."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float, PRNGKeyArray

from marl_vad.config.networks import EncoderConfig, Precision
from marl_vad.encoders.cells import CELL, CellCNN, Cells
from marl_vad.rendering.frames import PATCH, Frames, as_images, as_patches, batch_shape, coordinates, measure_ink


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

    config: EncoderConfig
    precision: Precision = "float32"

    def setup(self) -> None:
        self.cells = CellCNN(self.config.cnn_width, self.config.slot_width, self.config.num_patches, self.precision)

    def __call__(self, frames: Frames | Cells) -> Tokens:
        cells = frames if isinstance(frames, Cells) else self.cells(frames)
        if self.config.grain == 1 and not isinstance(frames, Cells):
            return Tokens(*self.cells.by_pixel(frames, cells))
        if self.config.grain == CELL:
            return Tokens(*self.cells.by_cell(cells))
        return Tokens(cells.look, cells.position, cells.weight, cells.colour)


class PatchCNN(nn.Module):
    """A 4×4 convolution of stride 4 and a 1×1 one, on the lit patches only.

    Both are written as `Dense`: on a CPU, XLA's convolution gradient is up to 20 times slower in a loop.
    """

    config: EncoderConfig
    precision: Precision = "float32"

    @nn.compact
    def __call__(self, frames: Frames) -> Tokens:
        patches = as_patches(frames, self.config.num_patches)
        convolve = nn.Dense(self.config.cnn_width, False, self.precision, kernel_init=_colour_filters)
        ink, centre, grain = patches.ink, patches.centre, self.config.grain
        if grain == PATCH:
            # Dividing by the ink makes a disc's faint edge look like its middle.
            hidden = convolve(patches.pixels) / jnp.maximum(ink, 1e-2)[..., None]
        else:  # what a whole patch of each square's colour would give
            ink, centre, colour = measure_ink(patches.pixels, patches.index, patches.shape, grain)
            hidden = jnp.swapaxes(colour, -1, -2) @ convolve(jnp.repeat(jnp.eye(3), PATCH**2, 1) / PATCH**2)
        project = nn.Dense(self.config.slot_width, kernel_init=_pass_through, dtype=self.precision)
        features = jnp.swapaxes(project(nn.relu(hidden)), -1, -2).astype(jnp.float32)
        return Tokens(features, centre, ink / PATCH**2)


class SaviCNN(nn.Module):
    """SAVi-small's encoder: four 5×5 layers at full resolution."""

    config: EncoderConfig
    precision: Precision = "float32"

    @nn.compact
    def __call__(self, frames: Frames) -> Tokens:
        batch, images = batch_shape(frames), as_images(frames)
        hidden = images.reshape(-1, *images.shape[-3:])
        for _ in range(4):
            hidden = nn.relu(nn.Conv(self.config.cnn_width, (5, 5), dtype=self.precision)(hidden))
        # A light slot is a mean of its tokens, so they must be as wide as it is.
        width = self.config.slot_width if self.config.attention == "light" else self.config.cnn_width
        features = nn.Dense(width, dtype=self.precision)(hidden).astype(jnp.float32)
        position = coordinates(*images.shape[-3:-1]).reshape(-1, 2).T
        places = position.shape[-1]
        return Tokens(
            jnp.swapaxes(features.reshape(*batch, places, -1), -1, -2),
            jnp.broadcast_to(position, (*batch, 2, places)),
            jnp.ones((*batch, places)),
        )


def _colour_filters(key: PRNGKeyArray, shape: tuple[int, ...], dtype: type = float) -> Float[Array, "48 C"]:
    """Filters that start flat in space, so that they tell colours apart before edges: R, G, B, then random."""
    filters = jnp.concatenate([jnp.eye(3), 0.2 * jax.random.normal(key, (3, shape[1]), dtype)], 1)[:, : shape[1]]
    return 2 * jnp.repeat(filters - filters.mean(0), PATCH**2, axis=0)


def _pass_through(key: PRNGKeyArray, shape: tuple[int, ...], dtype: type = float) -> Float[Array, "C D"]:
    return jnp.eye(shape[0], shape[1]) + 0.05 * jax.random.normal(key, shape, dtype)
