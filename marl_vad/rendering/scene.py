"""What there is to draw: flat shapes in a frame that runs from -1 to 1, and how much of a point each covers."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, ArrayLike, Float

from marl_vad.config.settings import UsageError

RED, GREEN, BLUE = (1.0, 0.15, 0.15), (0.1, 1.0, 0.2), (0.1, 0.3, 1.0)
YELLOW, MAGENTA, CYAN = (1.0, 0.85, 0.0), (1.0, 0.1, 1.0), (0.0, 0.9, 0.9)


@struct.dataclass
class Scene:
    """E things, from back to front. They are discs unless `shapes` says otherwise."""

    position: Float[Array, "*batch E 2"]
    radius: Float[Array, "*batch E"]
    """Of another shape, half of its length. One of length 0 isn't there."""
    colour: Float[Array, "*batch E 3"]
    shapes: tuple[str, ...] | None = struct.field(pytree_node=False, default=None)
    """Each thing's name in `OUTLINES`."""
    width: Float[Array, "*batch E"] | None = None
    """Half of each shape's width; as `radius` if left out."""
    heading: Float[Array, "*batch E 2"] | None = None
    """The unit vector that each shape points along; to the right if left out."""
    centre: Float[Array, "*batch 2"] | None = None
    """Where the agent that looks is, for `--render.camera agent`."""

    def through(self, camera: str) -> "Scene":
        """As a `fixed` camera shows it, or one on the `agent`."""
        return replace(self, position=self.position - self.origin(camera)[..., None, :], centre=None)

    def origin(self, camera: str) -> Float[Array, "*batch 2"]:
        """The point in the middle of the frame."""
        if camera == "fixed":
            return jnp.zeros((*jnp.shape(self.position)[:-2], 2))
        if self.centre is None:
            raise UsageError("render.camera agent needs the Scene's centre: the position of the agent that looks")
        return jnp.asarray(self.centre)


def discs(scene: Scene, size: int, axes: int) -> Iterator[tuple[Array, ...]]:
    """Each thing's column, row and radius in pixels, with trailing axes to broadcast over."""
    x, y = scene.position[..., 0], scene.position[..., 1]
    for disc in range(scene.radius.shape[-1]):
        values = 1 + x[..., disc], 1 - y[..., disc], scene.radius[..., disc]
        yield tuple((value * (size / 2)).reshape(value.shape + (1,) * axes) for value in values)


def covers(scene: Scene, columns: ArrayLike, rows: ArrayLike, size: int, axes: int) -> Iterator[Array]:
    """The share of each pixel that each thing covers: a ramp one pixel wide across its outline.

    `columns` and `rows` are the pixels' centres, and span `axes` trailing axes.
    """
    if scene.shapes is None:
        for x, y, radius in discs(scene, size, axes):
            # Linear in distance², the ramp needs no square root and keeps the area at πr².
            yield jnp.clip((radius**2 - (x - columns) ** 2 - (y - rows) ** 2) * (0.5 / radius) + 0.5, 0, 1)
        return
    heading = jnp.broadcast_to(jnp.array([1.0, 0.0]), scene.position.shape) if scene.heading is None else scene.heading
    sizes = scene.radius, scene.radius if scene.width is None else scene.width
    numbers = *jnp.unstack(scene.position, axis=-1), *sizes, *jnp.unstack(heading, axis=-1)
    for thing, shape in enumerate(scene.shapes):
        left, up, length, width, cos, sin = (z[..., thing].reshape(z.shape[:-1] + (1,) * axes) for z in numbers)
        x, y = -left + (columns * (2 / size) - 1), -up + (1 - rows * (2 / size))
        distance = OUTLINES[shape](x * cos + y * sin, y * cos - x * sin, length, width)
        yield jnp.clip(0.5 - distance * (size / 2), 0, 1) * (length > 0)


def _disc(along: Array, across: Array, length: Array, width: Array) -> Array:
    return jnp.sqrt(along**2 + across**2) - length


def _box(along: Array, across: Array, length: Array, width: Array) -> Array:
    return jnp.maximum(jnp.abs(along) - length, jnp.abs(across) - width)


def _triangle(along: Array, across: Array, length: Array, width: Array) -> Array:
    sides = (jnp.abs(across) * 2 * length + (along - length) * width) / jnp.sqrt(4 * length**2 + width**2 + 1e-12)
    return jnp.maximum(sides, -along - length)


def _key(along: Array, across: Array, length: Array, width: Array) -> Array:
    return jnp.minimum(_disc(along + length - width, across, width, width), _box(along, across, length, width / 3))


OUTLINES: dict[str, Callable[..., Array]] = {"disc": _disc, "box": _box, "triangle": _triangle, "key": _key}
"""A point's distance outside each shape."""
