"""The forms of a frame: an image, a grid of 4×4 patches, or only the patches that are lit.

Positions in a frame run from -1 to 1: x to the right, y upward.
"""

import functools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float, Int, Shaped, UInt8, UInt32

PATCH = 4
"""A patch's side, in pixels."""
EXACT = jax.lax.Precision.HIGHEST
"""A GPU's usual product keeps ten bits, which can shift a colour by a level."""


@struct.dataclass
class Patches:
    """N patches of a frame on a black background. All other patches count as black."""

    pixels: Float[Array, "*batch N 48"]
    """From 0 to 1, by channel, then row, then column."""
    index: Int[Array, "*batch N"]
    """Where each patch lies, counting row by row from the top left."""
    ink: Float[Array, "*batch N"]
    """Summed brightness: a pixel of one full primary colour adds 1."""
    centre: Float[Array, "*batch 2 N"]
    """The centroid of the ink."""
    colour: Float[Array, "*batch 3 N"]
    """Each channel's share of the ink."""
    shape: tuple[int, int] = struct.field(pytree_node=False)
    """The frame's height and width."""

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return self.index.shape[:-1]


@struct.dataclass
class PatchGrid:
    """All N patches of a frame, row by row. N comes last, where a CPU can vectorise over it."""

    words: UInt32[Array, "*batch 16 N"]
    """Each pixel of each patch, as `pack` makes it."""
    shape: tuple[int, int] = struct.field(pytree_node=False)

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return self.words.shape[:-2]


Frames = Shaped[Array, "*batch H W 3"] | Patches | PatchGrid
"""An image as uint8, or as floats from 0 to 1, or one of the faster forms."""


def pack(
    red: Shaped[Array, "*axes"], green: Shaped[Array, "*axes"], blue: Shaped[Array, "*axes"]
) -> UInt32[Array, "*axes"]:
    """Whole levels from 0 to 255, as one word."""
    total = red + 256.0 * green + 65536.0 * blue  # exact in float32
    return stored(total).astype(jnp.int32).astype(jnp.uint32)


def stored(values: Array) -> Array:
    """The same values, which aren't negative. XLA keeps a quotient, and computes anything cheaper again at each use."""
    return values / jnp.where(values < 0, -1.0, 1.0)


def unpack(words: UInt32[Array, "*axes"]) -> Float[Array, "3 ..."]:
    """Red, green and blue, from 0 to 1."""
    shifts = np.array([0, 8, 16], np.uint32).reshape(3, *[1] * words.ndim)
    return (words >> shifts & 255).astype(jnp.int32) * np.float32(1 / 255)


def frame_shape(frames: Frames) -> tuple[int, int]:
    """A frame's height and width."""
    return frames.shape if isinstance(frames, Patches | PatchGrid) else (frames.shape[-3], frames.shape[-2])


def batch_shape(frames: Frames) -> tuple[int, ...]:
    """The axes in front of a single frame's."""
    if hasattr(frames, "batch_shape"):
        return frames.batch_shape
    if frames.ndim < 3 or frames.shape[-1] != 3 or frames.shape[-2] % PATCH or frames.shape[-3] % PATCH:
        raise ValueError(
            f"frames must end in the axes H W 3, with H and W multiples of {PATCH}; got shape {frames.shape}"
        )
    return frames.shape[:-3]


def make_patches(pixels: Float[Array, "*batch N 48"], index: Int[Array, "*batch N"], shape: tuple[int, int]) -> Patches:
    """Measure the ink of patches that were cut from a frame of this height and width."""
    return Patches(pixels, index, *measure_ink(pixels, index, shape, PATCH), shape)


def measure_ink(
    pixels: Float[Array, "*batch N 48"], index: Int[Array, "*batch N"], shape: tuple[int, int], grain: int
) -> tuple[Float[Array, "*batch S*N"], Float[Array, "*batch 2 S*N"], Float[Array, "*batch 3 S*N"]]:
    """The ink, its centroid and its colour in each of the S squares, `grain` pixels across, of each patch."""
    height, width = shape
    channel, row, column = np.indices((3, PATCH, PATCH)).reshape(3, -1)
    weights = np.stack([channel == 0, channel == 1, channel == 2, column + 0.5, row + 0.5], -1)
    squares = np.eye((PATCH // grain) ** 2)[row // grain * (PATCH // grain) + column // grain]
    weights = (weights[:, :, None] * squares[:, None]).reshape(len(weights), -1)
    sums = jnp.swapaxes(jnp.matmul(pixels, weights.astype(np.float32), precision=EXACT), -1, -2).reshape(
        *index.shape[:-1], 5, -1
    )
    ink = sums[..., 0, :] + sums[..., 1, :] + sums[..., 2, :]
    means = sums / jnp.maximum(ink, 1e-6)[..., None, :]
    top, left = jnp.divmod(jnp.tile(index, squares.shape[1]), width // PATCH)
    x = (left * PATCH + means[..., 3, :]) * (2 / width) - 1
    y = 1 - (top * PATCH + means[..., 4, :]) * (2 / height)
    return ink, jnp.stack([x, y], -2), means[..., :3, :]


def as_patches(frames: Frames, count: int) -> Patches:
    """The `count` brightest patches of each frame. Patches pass through as they are."""
    if isinstance(frames, Patches):
        return frames
    batch, (height, width) = batch_shape(frames), frame_shape(frames)
    grid = as_images(frames).reshape(-1, height // PATCH, PATCH, width // PATCH, PATCH, 3)
    pixels = grid.transpose(0, 1, 3, 5, 2, 4).reshape(*batch, -1, 3 * PATCH**2)
    _, index = jax.lax.top_k(pixels.sum(-1), min(count, pixels.shape[-2]))
    return make_patches(jnp.take_along_axis(pixels, index[..., None], -2), index, (height, width))


def as_planes(frames: Frames, places: Sequence[int] | None = None) -> Float[Array, "*batch 3 16 N"]:
    """Every pixel from 0 to 1: by channel, by its place in its patch, and by patch. Or only those at `places`."""

    def chosen(pixels: Array) -> Array:
        return pixels if places is None else jnp.stack([pixels[..., place, :] for place in places], -2)

    if isinstance(frames, PatchGrid):
        return jnp.moveaxis(unpack(chosen(frames.words)), 0, -3)
    height, width = frame_shape(frames)
    grid = as_images(frames).reshape(-1, height // PATCH, PATCH, width // PATCH, PATCH, 3)
    return chosen(grid.transpose(0, 5, 2, 4, 1, 3).reshape(*batch_shape(frames), 3, PATCH**2, -1))


def as_grid(images: UInt8[Array, "*batch H W 3"]) -> PatchGrid:
    """The same pixels. Moving a word for each is faster than moving three floats."""
    batch, (height, width) = batch_shape(images), frame_shape(images)
    words = pack(*jnp.unstack(images.astype(jnp.float32), axis=-1))
    patches = words.reshape(-1, height // PATCH, PATCH, width // PATCH, PATCH).transpose(0, 2, 4, 1, 3)
    return PatchGrid(patches.reshape(*batch, PATCH**2, -1), (height, width))


def shrunk(frames: Frames, side: int) -> Float[Array, "*batch 3 16 h w"]:
    """`as_planes`, after halving the frames by means of 2×2 pixels until they fit this side, or can't be halved."""
    batch, cells = batch_shape(frames), [own // PATCH for own in frame_shape(frames)]
    take, planes = functools.partial(as_planes, frames), None
    while PATCH * max(cells) > side and not (cells[0] % 2 or cells[1] % 2):
        corners = (take([square + step for square in (0, 2, 8, 10)]) for step in (0, 1, 4, 5))
        means = stored(functools.reduce(jnp.add, corners) / 4)
        cells = [own // 2 for own in cells]
        squares = means.reshape(-1, 2, 2, cells[0], 2, cells[1], 2).transpose(0, 4, 1, 6, 2, 3, 5)
        planes = squares.reshape(*batch, 3, PATCH**2, -1)
        take = functools.partial(lambda own, places: own[..., places, :], planes)
    return (as_planes(frames) if planes is None else planes).reshape(*batch, 3, PATCH**2, *cells)


def as_images(frames: Frames) -> Float[Array, "*batch H W 3"]:
    """Every pixel of each frame, from 0 to 1."""
    if isinstance(frames, Patches):
        return paste(frames.pixels, frames.index, frames.shape)
    if isinstance(frames, PatchGrid):
        grid = as_planes(frames).reshape(-1, 3, PATCH, PATCH, *(side // PATCH for side in frames.shape))
        return grid.transpose(0, 4, 2, 5, 3, 1).reshape(*frames.batch_shape, *frames.shape, 3)
    return frames if jnp.issubdtype(frames.dtype, jnp.floating) else frames / 255


def rearranged(frames: Frames, sources: Int[Array, "B H W"]) -> Frames:
    """`T B` frames whose pixels come from these places, counted row by row. A grid stays one: changing form is slow."""
    batch, (height, width) = batch_shape(frames), frame_shape(frames)
    if not isinstance(frames, PatchGrid):
        pixels = as_images(frames).reshape(*batch, -1, 3)
        return jnp.take_along_axis(pixels, sources.reshape(1, batch[1], -1, 1), 2).reshape(*batch, height, width, 3)
    by_patch = sources.reshape(-1, height // PATCH, PATCH, width // PATCH, PATCH).transpose(0, 2, 4, 1, 3)
    row, column = jnp.divmod(by_patch.reshape(1, batch[1], -1), width)
    place, patch = row % PATCH * PATCH + column % PATCH, row // PATCH * (width // PATCH) + column // PATCH
    index = place * frames.words.shape[-1] + patch
    words = jnp.take_along_axis(frames.words.reshape(*batch, -1), index, 2, mode="promise_in_bounds")
    return PatchGrid(words.reshape(frames.words.shape), frames.shape)


def paste(
    values: Float[Array, "*batch N C*16"], index: Int[Array, "*batch N"], shape: tuple[int, int]
) -> Float[Array, "*batch H W C"]:
    """Lay each patch's values, ordered as its pixels are, where the patch lies."""
    rows, columns = shape[0] // PATCH, shape[1] // PATCH
    cells = jnp.einsum("...np,...nv->...pv", jax.nn.one_hot(index, rows * columns), values, precision=EXACT)
    grid = cells.reshape(-1, rows, columns, values.shape[-1] // PATCH**2, PATCH, PATCH)
    return grid.transpose(0, 1, 4, 2, 5, 3).reshape(*index.shape[:-1], *shape, -1)


def coordinates(height: int, width: int) -> Float[Array, "H W 2"]:
    """The position of each cell's centre in a grid that covers the frame."""
    x, y = (jnp.arange(width) + 0.5) * 2 / width - 1, 1 - (jnp.arange(height) + 0.5) * 2 / height
    return jnp.stack(jnp.meshgrid(x, y), -1)
