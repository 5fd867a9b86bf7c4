"""What lies behind a scene: a colour, a texture or photographs. The last two are new each episode, and may drift."""

import functools
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray, UInt32

from marl_vad.config.photographs import read_photographs
from marl_vad.config.world import CLUTTER, TEXTURE, RenderConfig
from marl_vad.rendering.frames import pack, unpack

WAVES = 3
"""A texture is a base colour plus this many plane waves, each with a colour of its own."""
TEXTURES: dict[str, dict] = {
    TEXTURE: {},
    CLUTTER: {"levels": (0.15, 0.35), "contrast": 0.12, "wavelengths": (0.1, 0.3)},
}

Channels = tuple[ArrayLike, ArrayLike, ArrayLike]


@struct.dataclass
class Backdrop:
    """The background of one frame."""

    pattern: Float[Array, "*batch P"]
    """The numbers that `Background.sample` drew for its episode."""
    time: Int[Array, "*batch"]
    """Steps since the episode began."""


@dataclass(frozen=True)
class Background:
    """One colour. Subclasses vary."""

    colour: tuple[float, float, float] = (0.0, 0.0, 0.0)

    def sample(self, key: PRNGKeyArray) -> Float[Array, " P"] | None:
        """An episode's pattern."""
        return None

    def first_backdrop(self, key: PRNGKeyArray) -> Backdrop | None:
        pattern = self.sample(key)
        return None if pattern is None else Backdrop(pattern, jnp.zeros((), jnp.int32))

    def paint(self, backdrop: Any, columns: ArrayLike, rows: ArrayLike, axes: int) -> Channels:
        """Red, green and blue, from 0 to 1, at pixels whose centres span `axes` trailing axes."""
        return self.colour


@dataclass(frozen=True)
class Texture(Background):
    size: int = 64
    drift: float = 0.0
    """Pixels a step, in a direction that is new each episode."""
    levels: tuple[float, float] = (0.2, 0.6)
    """The range of each channel of the base colour."""
    contrast: float = 0.15
    """The most that one wave adds to a channel, or takes from it."""
    wavelengths: tuple[float, float] = (0.4, 1.0)
    """Their range, in frames."""

    def sample(self, key: PRNGKeyArray) -> Float[Array, " P"]:
        """The base colour; then for each wave its cycles per column, row and step, its phase, and its colour."""
        draws = jax.random.uniform(key, (1 + WAVES, 6))
        base, course = self.levels[0] + np.ptp(self.levels) * draws[0, :3], _direction(draws[0, 3])
        cycles = _direction(draws[1:, 0]) / (
            self.size * (self.wavelengths[0] + np.ptp(self.wavelengths) * draws[1:, 1:2])
        )
        per_step = -self.drift * (cycles * course).sum(-1, keepdims=True)
        waves = jnp.concatenate([cycles, per_step, draws[1:, 2:3], self.contrast * (2 * draws[1:, 3:] - 1)], -1)
        return jnp.concatenate([base, waves.ravel()])

    def paint(self, backdrop: Backdrop, columns: ArrayLike, rows: ArrayLike, axes: int) -> Channels:
        numbers, time = _spread(backdrop, axes)
        channels = numbers[:3]
        for start in range(3, len(numbers), 7):
            per_column, per_row, per_step, phase, *colour = numbers[start : start + 7]
            turns = per_column * columns + per_row * rows + (per_step * time + phase)
            slope = 4 * jnp.abs(turns - jnp.floor(turns) - 0.5) - 1
            wave = slope * (1.5 - 0.5 * slope**2)  # within 2% of a cosine, for a fraction of its cost
            channels = [level + share * wave for level, share in zip(channels, colour, strict=True)]
        red, green, blue = (jnp.clip(level, 0, 1) for level in channels)
        return red, green, blue


@dataclass(frozen=True, eq=False)
class Photographs(Background):
    """A window onto one of some square pictures or videos, which turns back at their edges. A video plays in a loop."""

    words: UInt32[np.ndarray, "frames side side"] | None = None
    lengths: tuple[int, ...] = (1,)
    """The frames of each, which lie end to end."""
    size: int = 64
    drift: float = 0.0

    __eq__, __hash__ = object.__eq__, object.__hash__  # by identity, not by the colour that it inherits

    def sample(self, key: PRNGKeyArray) -> Float[Array, " P"]:
        """Which one and, in that number's fraction, its first frame; where the window starts, and how it moves."""
        assert self.words is not None
        draws, room = jax.random.uniform(key, (4,)), self.words.shape[-1] - self.size
        return jnp.array([draws[0] * len(self.lengths), *(room * draws[1:3]), *(self.drift * _direction(draws[3]))])

    def paint(self, backdrop: Backdrop, columns: ArrayLike, rows: ArrayLike, axes: int) -> Channels:
        assert self.words is not None
        (choice, left, top, right, down), time = _spread(backdrop, axes)
        room = self.words.shape[-1] - self.size

        def corner(start: Array, speed: Array) -> Array:
            return jnp.round(room - jnp.abs((start + speed * time) % (2 * room) - room))

        first, length = (jnp.array(x)[choice.astype(int)] for x in (np.cumsum((0, *self.lengths)), self.lengths))
        frame = first + ((choice % 1 * length).astype(int) + time) % length
        places = frame, corner(top, down) + rows, corner(left, right) + columns
        red, green, blue = unpack(jnp.asarray(self.words)[*(place.astype(int) for place in places)])
        return red, green, blue


@functools.lru_cache(maxsize=2)
def make_background(config: RenderConfig) -> Background:
    if config.images is not None:
        pixels, lengths = read_photographs(config.images, config.size, config.images_digest)
        with jax.ensure_compile_time_eval():
            words = np.stack([pack(*np.moveaxis(frame, -1, 0).astype(np.float32)) for frame in pixels])
        return Photographs(words=words, lengths=lengths, size=config.size, drift=config.drift)
    if config.is_plain:
        return Background(config.colour)
    return Texture(size=config.size, drift=config.drift, **TEXTURES[config.background])


def _direction(turns: Float[Array, "*batch"]) -> Float[Array, "*batch 2"]:
    return jnp.stack([jnp.cos(2 * jnp.pi * turns), jnp.sin(2 * jnp.pi * turns)], -1)


def _spread(backdrop: Backdrop, axes: int) -> tuple[list[Array], Array]:
    """Each number of the pattern, and the time, with trailing axes to broadcast over."""
    shape = backdrop.time.shape + (1,) * axes
    return [z.reshape(shape) for z in jnp.unstack(backdrop.pattern, axis=-1)], backdrop.time.reshape(shape)
