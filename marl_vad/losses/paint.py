"""The decoder of learned slots: each paints one blob."""

import functools
from typing import ClassVar

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from marl_vad.encoders.slot_attention import FEATURES, Slots
from marl_vad.rendering.frames import Frames, as_images, coordinates, frame_shape, shrunk

NARROWNESS = 20.0
"""The unit of a blob's learned narrowness, at which it starts about an eighth of the frame across."""
BLANK = 1e-4
"""Added to the picture's variance, as some games show blank frames."""
OVERLAP_WEIGHT = 0.2
LEAST_SHARE, LEAST_CONTRAST = 0.05, 0.02
"""A pixel has a slot if one paints that share of it, and its squared distance from the ground is that large."""

Picture = Float[Array, "*batch 3 h w"]
Blobs = tuple[Float[Array, "*batch K 3"], Float[Array, "*batch K h"], Float[Array, "*batch K w"]]
"""Each one's colour, and how it falls off over the rows and over the columns."""


class PaintDecoder(nn.Module):
    """Each slot adds a blob of a learned colour and size at its position. The error is the squared one, on a coarse
    picture, as a share of that picture's variance. A frame's mean colour is left out, so any background will do.
    """

    still_scenery: bool = False

    side: ClassVar[int] = 32
    """The picture has a cell for each 4×4 pixels of a frame that is shrunk to this."""

    def setup(self) -> None:
        self.brush = nn.Dense(4, name="Dense_0")

    def __call__(
        self, slots: Slots, frames: Frames, present: Bool[Array, "*batch K"] | None = None
    ) -> Float[Array, "*batch"]:
        truth = shrunk(frames, self.side).mean(-3)
        colour, rows, columns = self.blobs(slots, *truth.shape[-2:])
        colour = colour if present is None else colour * present[..., None]
        drawn = jnp.einsum("...kch,...kw->...chw", colour[..., None] * rows[..., None, :], columns)
        truth, drawn = self.without_ground(truth, drawn)
        if self.still_scenery:
            truth, drawn = (z - z.mean(tuple(range(z.ndim - 3)), keepdims=True) for z in (truth, drawn))
        error = ((drawn - truth) ** 2).mean((-3, -2, -1)) + self.penalty((colour, rows, columns))
        return error / ((truth**2).mean() + BLANK)

    def blobs(self, slots: Slots, height: int, width: int) -> Blobs:
        colour, narrowness = jnp.split(self.brush(slots[..., FEATURES]), [3], -1)
        places, gain = coordinates(height, width), NARROWNESS * nn.softplus(narrowness + 1)
        y, x = places[:, 0, 1] - slots[..., 1, None], places[0, :, 0] - slots[..., 0, None]
        return colour / 4, jnp.exp(-gain * y**2), jnp.exp(-gain * x**2)

    def without_ground(self, truth: Picture, drawn: Picture) -> tuple[Picture, ...]:
        return tuple(own - own.mean((-2, -1), keepdims=True) for own in (truth, drawn))

    def penalty(self, blobs: Blobs) -> Float[Array, "*batch"] | float:
        return 0.0


class FinePaintDecoder(PaintDecoder):
    """The same on a frame that isn't shrunk, whose ground is its median colour. It charges for blobs of like colour
    that overlap, or two slots would paint a thing as well as one. It starts blank: random colours can teach slots to
    shun things.
    """

    side: ClassVar[int] = 2**16

    def setup(self) -> None:
        self.brush = nn.Dense(4, kernel_init=nn.initializers.zeros)

    def without_ground(self, truth: Picture, drawn: Picture) -> tuple[Picture, ...]:
        """Against the mean colour, slots can gain by darkening empty places, and then never leave them."""
        return _less_median(truth), drawn

    def penalty(self, blobs: Blobs) -> Float[Array, "*batch"]:
        """The mean over the picture of each blob times each other."""
        colours, rows, columns = (own @ own.mT / own.shape[-1] for own in blobs)
        return OVERLAP_WEIGHT * (nn.relu(colours) * rows * columns * (1 - jnp.eye(rows.shape[-1]))).sum((-2, -1))

    def amounts(self, slots: Slots) -> Float[Array, "*batch K"]:
        """Each slot's share of all the paint."""
        colour, narrowness = jnp.split(self.brush(slots[..., FEATURES]), [3], -1)
        paint = jnp.abs(colour).sum(-1) / nn.softplus(narrowness[..., 0] + 1) + 1e-6
        return paint / paint.sum(-1, keepdims=True)

    def labels(self, slots: Slots, frames: Frames) -> Int[Array, "*batch H W"]:
        """For each pixel, the slot that paints most there in a colour most like its own; -1 for none."""
        pixels = [_less_median(own) for own in jnp.unstack(as_images(frames), axis=-1)]
        contrast = functools.reduce(jnp.add, (own**2 for own in pixels))
        label, best, most = jnp.full(contrast.shape, -1), jnp.zeros(()), jnp.zeros(())
        blobs = (jnp.unstack(own, axis=-2) for own in self.blobs(slots, *frame_shape(frames)))
        for slot, (colour, rows, columns) in enumerate(zip(*blobs, strict=True)):  # a CPU's argmax is slower
            product = functools.reduce(jnp.add, (colour[..., c, None, None] * pixels[c] for c in range(3)))
            painted = product * rows[..., None] * columns[..., None, :]
            score = painted * (product**2 / ((colour**2).sum(-1)[..., None, None] * contrast + 1e-9)) ** 2
            label, best, most = (
                jnp.where(score > best, slot, label),
                jnp.maximum(score, best),
                jnp.maximum(painted, most),
            )
        return jnp.where((most > LEAST_SHARE * contrast) & (contrast > LEAST_CONTRAST), label, -1)


def _less_median(planes: Float[Array, "*batch h w"]) -> Float[Array, "*batch h w"]:
    """That of about 6×6 of their pixels."""
    step = -(-planes.shape[-1] // 6)
    return planes - jnp.median(planes[..., ::step, ::step], (-2, -1), keepdims=True)
