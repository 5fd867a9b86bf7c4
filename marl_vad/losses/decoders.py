"""Decoders: each scores how badly a set of slots explains a frame."""

import functools
from typing import Annotated, Any, Literal

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int
from pydantic import Field

from marl_vad.config.run import RunConfig
from marl_vad.config.settings import Precision, Settings, UsageError, Weight, Width
from marl_vad.encoders.cells import CellCNN, Cells
from marl_vad.encoders.layers import ABSENT
from marl_vad.encoders.patch_layers import blur
from marl_vad.encoders.slot_attention import FEATURES, POSITION, Slots
from marl_vad.losses.interface import Clip, LossOutput, masked_mean
from marl_vad.losses.paint import FinePaintDecoder, PaintDecoder
from marl_vad.rendering.frames import Frames, as_images, as_patches, coordinates, frame_shape

COLOUR_SPREAD, DRAWN_SPREAD, BACKGROUND_SPREAD = 0.2, 0.07, 0.05
"""Standard deviations in colour: within a blob, of a cell that shows a thing, and the least of the background."""
NARROWEST_BLOB, BLOB_RANGE = 0.04, 0.2
"""A blob's standard deviation is the first, plus up to the second."""
OWN_CELLS_WIDTH = 8
GRID = 8
"""The side of the broadcast grid."""


class DecoderConfig(Settings):
    """The decoder that scores slots against a frame, for any loss that reconstructs."""

    settings_table = "decoder"

    kind: Literal["paint", "fine", "blobs", "cells", "broadcast"] = "blobs"
    """paint: each slot paints a blob on a coarse picture. fine: on a finer one, where blobs pay for overlapping.
    blobs: a Gaussian per slot explains the lit patches. cells: it explains the patches that the cells term finds to
    hold a thing. broadcast: the thesis's decoder."""
    cells_weight: Weight = 30.0
    """Weight of the cells term beside the blobs'."""
    presence_cost: Weight = 2.0
    """What the cells term charges for calling a cell a thing, in nats."""
    width: Width = 32
    """Channels of the broadcast decoder."""
    num_patches: Annotated[int, Field(ge=1, le=4096)] = 40
    """How many of the brightest patches the blobs explain when given whole frames."""
    still_scenery: bool = False
    """paint, fine and cells count what every frame shows, such as walls, as background."""
    tied_colour: bool = False
    """A blob's colour is its slot's first three features, by which the policy starts to tell slots apart."""

    traced_fields = ("cells_weight", "presence_cost")


class Decodes:
    """What every loss with a `decoder_config` shares."""

    @property
    def heavy(self: Any) -> bool:
        return self.decoder_config.kind == "broadcast"

    def check(self: Any, run: RunConfig) -> None:
        if not run.sees_pixels:
            raise UsageError("only an agent that observes pixels can add a loss with a decoder")
        if self.decoder_config.kind == "blobs" and not run.render.on_black:
            raise UsageError('the blobs decoder needs a black background; use decoder.kind = "cells"')


class BlobDecoder(nn.Module):
    """The negative log-likelihood of the frame's ink under a mixture with one Gaussian blob per slot.

    A blob's centre is its slot's first two numbers. Unlike a drawn sprite, it gets a gradient wherever it is.
    """

    config: DecoderConfig
    precision: Precision = "float32"

    @nn.compact
    def __call__(
        self, slots: Slots, frames: Frames, present: Bool[Array, "*batch K"] | None = None
    ) -> Float[Array, "*batch"]:
        patches = as_patches(frames, self.config.num_patches)
        return _mixture_error(self.config, slots, present, patches.ink, patches.centre, patches.colour)


class CellDecoder(nn.Module):
    """The blobs explain the patches that hold a thing, and the cells term finds those patches, on any background.

    The cells are the encoder's if it has any, and otherwise those of a small CNN of the decoder's own.
    """

    config: DecoderConfig
    precision: Precision = "float32"

    @nn.compact
    def __call__(
        self, slots: Slots, frames: Frames | Cells, present: Bool[Array, "*batch K"] | None = None
    ) -> tuple[Float[Array, "*batch"], Float[Array, "*batch"]]:
        """The blobs' error, and the cells term."""
        own = functools.partial(CellCNN, OWN_CELLS_WIDTH, 3, self.config.num_patches, self.precision)
        cells = frames if isinstance(frames, Cells) else own()(frames)
        found = jax.lax.stop_gradient((cells.weight, cells.position, cells.colour))
        error = _mixture_error(self.config, slots, present, *found)
        if not self.config.still_scenery:
            return error, cells_error(cells, self.config.presence_cost)
        scenery = self.param("scenery", nn.initializers.zeros, cells.pixels.shape[-3:])
        median = jnp.abs(cells.pixels - scenery).mean((-3, -2, -1))
        return error, cells_error(cells, self.config.presence_cost, jax.lax.stop_gradient(scenery)) + median


def cells_error(
    cells: Cells, presence_cost: float, scenery: Float[Array, "3 4 N"] | None = None
) -> Float[Array, "*batch"]:
    """The cells term, in nats per cell. Its background is filled in from the nearby patches whose presence is low."""
    clear = nn.sigmoid(-jax.lax.stop_gradient(cells.logits).max(-2, keepdims=True)) ** 4 + 1e-4
    pixels = cells.pixels if scenery is None else cells.pixels - scenery
    around = blur(jnp.concatenate([clear * pixels.mean(-2), clear], -2), cells.shape)
    contrast = pixels - (around[..., :3, :] / around[..., 3:, :])[..., None, :]
    return _finding_error(cells, contrast, clear, presence_cost) + _drawing_error(cells, contrast)


def _finding_error(
    cells: Cells, contrast: Float[Array, "*batch 3 4 N"], clear: Float[Array, "*batch 1 N"], presence_cost: float
) -> Float[Array, "*batch"]:
    """-log[p · exp(-presence_cost) + (1 - p) · N(cell; background)]: a cell is a thing of any colour, or background.

    The background's spread is measured on the clear patches, so that a busy one raises the bar. The gradient of p's
    logit is p less its posterior. Unlike that of a squared error, it doesn't vanish while p is small.
    """
    unexplained = functools.reduce(jnp.add, jnp.unstack(contrast**2, axis=-3))
    typical = (clear * unexplained).mean((-2, -1), keepdims=True) / clear.mean(-1, keepdims=True)
    variance = BACKGROUND_SPREAD**2 + typical / 3
    as_background = -0.5 * unexplained / variance - 1.5 * jnp.log(2 * jnp.pi * variance)
    odds = cells.logits - presence_cost - as_background
    return (nn.softplus(cells.logits) - nn.softplus(odds) - as_background).mean((-2, -1))


def _drawing_error(cells: Cells, contrast: Float[Array, "*batch 3 4 N"]) -> Float[Array, "*batch"]:
    """|p · look + (1 - p) · background - cell|² where a thing is found, which makes p the share that it covers."""
    presence = nn.sigmoid(jnp.take_along_axis(cells.logits, cells.index[..., None, :], -1))
    pixels, contrast = (jnp.take_along_axis(x, cells.index[..., None, None, :], -1) for x in (cells.pixels, contrast))
    drawn = presence[..., None, :, :] * (nn.sigmoid(cells.look[..., :3, None, :]) - (pixels - contrast))
    errors = ((drawn - contrast) ** 2).sum(-3).mean(-2) * (0.5 / DRAWN_SPREAD**2)
    return (jax.lax.stop_gradient(presence).max(-2) * errors).sum(-1) / cells.logits.shape[-1]


def _mixture_error(
    config: DecoderConfig,
    slots: Slots,
    present: Bool[Array, "*batch K"] | None,
    ink: Float[Array, "*batch N"],
    centre: Float[Array, "*batch 2 N"],
    colours: Float[Array, "*batch 3 N"],
) -> Float[Array, "*batch"]:
    blob = nn.Dense(5, kernel_init=nn.initializers.normal(0.01))(slots)
    colour, logit = blob[..., :3] + 1 / 3, blob[..., 4:]
    spread = NARROWEST_BLOB + BLOB_RANGE * nn.sigmoid(blob[..., 3:4])
    if config.tied_colour:
        if slots[..., FEATURES].shape[-1] < 3:
            raise UsageError("decoder.tied_colour needs an encoder.slot_width of at least 3")
        colour = slots[..., FEATURES][..., :3]
    if present is not None:
        logit = jnp.where(present[..., None], logit, ABSENT)

    def distance2(blobs: Array, points: Array) -> Float[Array, "*batch K N"]:
        axes = range(blobs.shape[-1])
        return functools.reduce(jnp.add, ((blobs[..., a, None] - points[..., None, a, :]) ** 2 for a in axes))

    log_density = (
        nn.log_softmax(logit, -2)
        - jnp.log(2 * jnp.pi * spread**2)
        - distance2(slots[..., POSITION], centre) * (0.5 / spread**2)
        - distance2(colour, colours) * (0.5 / COLOUR_SPREAD**2)
    )
    return -(nn.logsumexp(log_density, -2) * ink).sum(-1) / (ink.sum(-1) + 1e-6)


class BroadcastDecoder(nn.Module):
    """The thesis's spatial broadcast decoder (eqs. 3.19 to 3.22), scored by squared error (eq. 3.23)."""

    config: DecoderConfig
    precision: Precision = "float32"

    def __call__(
        self, slots: Slots, frames: Frames, present: Bool[Array, "*batch K"] | None = None
    ) -> Float[Array, "*batch"]:
        images = as_images(frames)
        colours, masks = self.draw(slots, images.shape[-3:-1], present)
        return (((masks * colours).sum(-4) - images) ** 2).mean((-3, -2, -1))

    def labels(self, slots: Slots, frames: Frames) -> Int[Array, "*batch H W"]:
        """The slot whose mask has most of each pixel."""
        return self.draw(slots, frame_shape(frames))[1][..., 0].argmax(-3)

    @nn.compact
    def draw(
        self, slots: Slots, shape: tuple[int, ...], present: Bool[Array, "*batch K"] | None = None
    ) -> tuple[Float[Array, "*batch K H W 3"], Float[Array, "*batch K H W 1"]]:
        """Each slot's colours, and its mask."""
        hidden = slots.reshape(-1, 1, 1, slots.shape[-1]) + nn.Dense(slots.shape[-1])(coordinates(GRID, GRID))
        for shrink in (8, 4, 2, 1):
            size = [max(side // shrink, GRID) if shrink > 1 else side for side in shape]
            enlarged = functools.partial(convolve_enlarged, size)
            hidden = nn.Conv(self.config.width, (5, 5), dtype=self.precision, conv_general_dilated=enlarged)(hidden)
            hidden = nn.relu(hidden)
        drawn = nn.Dense(4, dtype=self.precision)(hidden).astype(jnp.float32)
        colours, alpha = jnp.split(drawn.reshape(*slots.shape[:-1], *shape, 4), [3], -1)
        if present is not None:
            alpha = jnp.where(present[..., None, None, None], alpha, ABSENT)
        return colours, nn.softmax(alpha, -4)


def convolve_enlarged(
    size: list[int], images: Float[Array, "B h w C"], kernel: Float[Array, "5 5 C F"], *layout: Any, **options: Any
) -> Float[Array, "B H W F"]:
    """`lax.conv_general_dilated`, after enlarging the images to this size by repeating pixels.

    Of a doubled image, 5×5 taps reach only 3×3 pixels of the original. So each corner of a doubled pixel is a 3×3
    convolution of the original, which takes 9/25 of the work.
    """
    if size != [2 * side for side in images.shape[1:3]]:
        images = jax.image.resize(images, (len(images), *size, images.shape[-1]), "nearest")
        return jax.lax.conv_general_dilated(images, kernel, *layout, **options)
    reaches = nn.one_hot((jnp.arange(2)[:, None] + jnp.arange(5)) // 2, 3, dtype=kernel.dtype)  # corner, tap, pixel
    folded = jnp.einsum("pky,qlx,klcf->yxcpqf", reaches, reaches, kernel).reshape(3, 3, images.shape[-1], -1)
    corners = jax.lax.conv_general_dilated(images, folded, *layout, **options)
    return corners.reshape(*images.shape[:3], 2, 2, -1).swapaxes(2, 3).reshape(len(images), *size, -1)


Decoder = PaintDecoder | BlobDecoder | CellDecoder | BroadcastDecoder


def make_decoder(config: DecoderConfig, precision: Precision) -> Decoder:
    if config.kind in ("paint", "fine"):
        return (PaintDecoder if config.kind == "paint" else FinePaintDecoder)(config.still_scenery)
    kinds: dict[str, Any] = {"blobs": BlobDecoder, "cells": CellDecoder, "broadcast": BroadcastDecoder}
    return kinds[config.kind](config, precision)


def reconstruction(
    decoder: Decoder, slots: Slots, clip: Clip, present: Bool[Array, "T B K"] | None, counted: Bool[Array, "T B"]
) -> LossOutput:
    """How badly the slots explain the clip's last frames, as many as there are slots for; and that error's terms."""
    if clip.frames is None:
        raise ValueError("this loss needs the clip's frames, with the axes T B H W 3")
    cells = None if clip.representation is None else clip.representation.cells
    has_cells = isinstance(decoder, CellDecoder)
    frames = jax.tree.map(lambda x: x[-len(slots) :], cells if has_cells and cells is not None else clip.frames)
    errors = jax.tree.map(lambda error: masked_mean(error, counted), decoder(slots, frames, present))
    if not has_cells:
        return errors, {"recon": errors}
    return errors[0] + decoder.config.cells_weight * errors[1], {"recon": errors[0], "cells": errors[1]}
