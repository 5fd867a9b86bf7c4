"""Convolutions over a frame's grid of patches, written as matrix products with the patches last.

On a CPU that is several times faster than XLA's convolution, and far faster for a gradient inside a loop.
"""

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from marl_vad.config.settings import Precision
from marl_vad.rendering.frames import PATCH

SURROUND = 1.5
"""The standard deviation, in patches, of the neighbourhood that a patch is compared with."""
CONTRAST_GAIN = 4.0
"""Brings a thing's contrast with its neighbourhood to about the size of a layer's other inputs."""
SURROUND_GAIN = 0.1

Planes = Float[Array, "*batch 3 16 N"]


class PatchDense(nn.Module):
    """A 1×1 convolution. With `cells`, each patch has so many, by channel and then by cell, which share the weights."""

    outputs: int
    precision: Precision = "float32"
    gain: float = 1.0
    cells: int = 1

    @nn.compact
    def __call__(self, inputs: Float[Array, "*batch C N"]) -> Float[Array, "*batch outputs N"]:
        start = nn.initializers.variance_scaling(self.gain**2, "fan_in", "normal", in_axis=1, out_axis=0)
        kernel = self.param("kernel", start, (self.outputs, inputs.shape[-2] // self.cells))
        bias = self.param("bias", nn.initializers.zeros, (self.outputs, 1)).repeat(self.cells, 0)
        kernel = jnp.kron(kernel, jnp.eye(self.cells)).astype(self.precision)  # narrower products are no faster
        # As one product per frame, it needs no transposed copy of the inputs.
        product = jnp.broadcast_to(kernel, (*inputs.shape[:-2], *kernel.shape)) @ inputs.astype(self.precision)
        return product.astype(jnp.float32) + bias


class PatchFeatures(nn.Module):
    """A 4×4 convolution of stride 4 on each pixel's contrast with its neighbourhood, and on that neighbourhood."""

    width: int
    precision: Precision = "float32"

    @nn.compact
    def __call__(self, planes: Planes, shape: tuple[int, int]) -> Float[Array, "*batch width N"]:
        around = blur(planes.mean(-2), shape)
        contrast = CONTRAST_GAIN * (planes - around[..., None, :]).reshape(*planes.shape[:-3], -1, planes.shape[-1])
        pixels = PatchDense(self.width, self.precision, name="pixels")
        surround = PatchDense(self.width, self.precision, SURROUND_GAIN, name="surround")
        return nn.relu(pixels(contrast) + surround(2 * around - 1))


def blur(values: Float[Array, "*batch N"], shape: tuple[int, int]) -> Float[Array, "*batch N"]:
    """The Gaussian mean over each patch's neighbourhood, in a frame of this height and width."""
    rows, columns = (_gaussian(side // PATCH) for side in shape)
    across = (values.reshape(-1, len(columns)) @ columns.T).reshape(-1, len(rows), len(columns))
    return (jnp.broadcast_to(rows, (len(across), *rows.shape)) @ across).reshape(values.shape)


def _gaussian(side: int) -> Float[np.ndarray, "side side"]:
    weights = np.exp(-0.5 * ((np.arange(side)[:, None] - np.arange(side)) / SURROUND) ** 2)
    return np.where(weights < 1e-4, 0, weights / weights.sum(1, keepdims=True)).astype(np.float32)
