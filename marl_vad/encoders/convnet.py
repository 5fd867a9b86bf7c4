"""A small, ordinary CNN. Its strides equal its windows, so each convolution is one matrix product."""

from typing import Annotated, Any

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float
from pydantic import Field

from marl_vad.config.settings import Precision, Table, Width, merge
from marl_vad.encoders.interface import Encoder, Representation
from marl_vad.rendering.frames import PATCH, Frames, shrunk

Planes = Float[Array, "C *batch h w"]
"""A feature map with its channels first."""
RELU_GAIN, PIXEL_GAIN = 2**0.5, 2.0
"""He's, and one that gives pixels the range of -1 to 1."""


class Convolutions(nn.Module):
    """A 4×4 layer of stride 4, less its mean over the frame; then 2×2 layers of stride 2, until the map is small.

    Channels come first, so that a CPU never transposes single numbers.
    """

    width: int
    resolution: int
    precision: Precision = "float32"

    @nn.compact
    def __call__(self, frames: Frames) -> Planes:
        planes = shrunk(frames, self.resolution)
        batch, cells = planes.shape[:-4], planes.shape[-2:]
        patches = planes.reshape(-1, 3 * PATCH**2, cells[0] * cells[1]).swapaxes(0, 1)
        hidden = PlaneDense(self.width, self.precision, PIXEL_GAIN * RELU_GAIN, centred=True)(patches)
        hidden = nn.relu(hidden).reshape(self.width, -1, *cells)
        while max(hidden.shape[2:]) * PATCH > self.resolution:
            hidden = jnp.pad(hidden, [(0, 0), (0, 0), *((0, side % 2) for side in hidden.shape[2:])])
            *_, height, width = hidden.shape
            windows = hidden.reshape(self.width, -1, height // 2, 2, width // 2, 2).transpose(0, 3, 5, 1, 2, 4)
            hidden = nn.relu(PlaneDense(self.width, self.precision, RELU_GAIN)(windows.reshape(-1, *windows.shape[3:])))
        return hidden.reshape(self.width, *batch, *hidden.shape[2:])


class PlaneDense(nn.Module):
    """A dense layer on the first axis."""

    outputs: int
    precision: Precision = "float32"
    gain: float = 1.0
    centred: bool = False
    """Take away the mean over the last axis, before the bias."""
    blank: int = 0
    """So many of the last outputs start at 0."""

    @nn.compact
    def __call__(self, inputs: Float[Array, " C *axes"]) -> Float[Array, " outputs *axes"]:
        shape, kept = (len(inputs), self.outputs), jnp.arange(self.outputs) < self.outputs - self.blank
        kernel = self.gain * self.param("kernel", lambda key: nn.initializers.lecun_normal()(key, shape) * kept)
        product = kernel.T.astype(self.precision) @ inputs.reshape(len(inputs), -1).astype(self.precision)
        hidden = product.astype(jnp.float32).reshape(-1, *inputs.shape[1:])
        hidden = hidden - hidden.mean(-1, keepdims=True) if self.centred else hidden
        return hidden + self.param("bias", nn.initializers.zeros, (self.outputs,)).reshape(-1, *[1] * (hidden.ndim - 1))


class Flattened(nn.Module):
    """A feature map to one vector."""

    width: int = 128
    precision: Precision = "float32"

    @nn.compact
    def __call__(self, planes: Planes) -> Float[Array, "*batch F"]:
        cells = jnp.moveaxis(planes, 0, -3)
        layer = nn.Dense(self.width, kernel_init=nn.initializers.he_normal(), dtype=self.precision)
        return nn.relu(layer(cells.reshape(*cells.shape[:-3], -1))).astype(jnp.float32)


class SmallCNN(Encoder):
    """What `ConvNet` and `LearnedSlots` share."""

    cnn_width: Width = 16
    """Channels of the CNN."""
    resolution: Annotated[int, Field(ge=PATCH, le=4096)] = 32
    """Larger frames are halved until they fit this side. The feature map has a cell for each 4x4 pixels of those."""
    precision: Precision = "float32"

    settings_table, form, convolves = "encoder", "grid", False

    @nn.nowrap
    def convolutions(self) -> Convolutions:
        return Convolutions(self.cnn_width, self.resolution, self.precision)


class ConvNet(SmallCNN):
    """Strided convolutions and a dense layer, with nothing built in."""

    feature_width: Width = 128
    """Features that it makes of one frame."""

    @classmethod
    def settings(cls, task: Any, agent: int) -> Table:
        return merge(super().settings(task, agent), {"ppo": {"encoder_rate": 1.0}})

    @nn.compact
    def encode(self, frames: Frames, previous: Representation) -> Representation:
        planes = self.convolutions()(frames)
        features = Flattened(self.feature_width, self.precision)(planes)
        return Representation(features, feature_map=jnp.moveaxis(planes, 0, -1))
