"""The frames that a run trains on, and the clips that they make."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, UInt32

from marl_vad.discovery.clips import PreparedClip, places, read_clips
from marl_vad.discovery.config import DiscoveryConfig
from marl_vad.discovery.worlds.catalogue import LENGTH, Stage
from marl_vad.discovery.worlds.episodes import PIECE, episodes
from marl_vad.discovery.worlds.recording import draw
from marl_vad.encoders.slot_attention import Places
from marl_vad.rendering.frames import PATCH, PatchGrid, as_grid

FIRST_EVALUATED = 2**20
"""The first of a world's episodes for eval.csv: above those for training, and below those for scores."""
FEWEST_HELD_OUT = 3
"""Strides. A slot has no velocity in its first frame, so fewer hold no transition."""

drawn = jax.jit(draw)
_words = jax.jit(lambda frames: as_grid(frames.reshape(-1, *frames.shape[-3:])).words)


@struct.dataclass
class Footage:
    """F square frames, as the words of a `PatchGrid`, and the S clips that they make."""

    words: UInt32[Array, "F 16 N"]
    clips: Int[Array, "S T"]
    """The numbers of each clip's frames; -1 after its end."""
    trained_on: Int[Array, ""]
    """How many of the clips, from the first. The rest are held out."""
    places: Float[Array, "F K 2"] | None = None

    def sample(
        self, key: PRNGKeyArray, count: int, held_out: bool | Array
    ) -> tuple[PatchGrid, Bool[Array, "T B"], Places | None]:
        """`T count` frames, which of them are real, and any places. If no clips are held out, the others stand in."""
        first = jnp.where(held_out, self.trained_on % len(self.clips), 0)
        end = jnp.where(held_out, len(self.clips), self.trained_on)
        numbers = self.clips[jax.random.randint(key, (count,), first, end)].T
        real, side = numbers[..., None, None] >= 0, PATCH * round(self.words.shape[-1] ** 0.5)
        places = None if self.places is None else jnp.where(real, self.places[numbers], jnp.nan)
        return PatchGrid(jnp.where(real, self.words[numbers], 0), (side, side)), numbers >= 0, places


def make_footage(config: DiscoveryConfig) -> Footage:
    if config.world:
        return _of_world(config.stage, config.episodes, config.held_out > 0)
    return _of_clips(read_clips(config.video), config.held_out)


@functools.lru_cache(maxsize=1)
def _of_world(stage: Stage, count: int, holds_out: bool) -> Footage:
    pieces, real = [], []
    for first in [*range(0, count, PIECE), *[FIRST_EVALUATED] * holds_out]:
        recording = episodes(stage, "familiar", first)
        pieces.append(_words(drawn(recording)))
        real.append(recording.real)
    numbers = np.where(real, np.arange(np.size(real)).reshape(-1, LENGTH, PIECE), -1)
    return _joined(pieces, numbers.swapaxes(1, 2).reshape(-1, LENGTH), count)


def _of_clips(clips: list[PreparedClip], held_out: float) -> Footage:
    """The end of each video is held out, and no clip crosses into it."""
    pieces, training, evaluated, start = [], [], [], 0
    for clip in clips:
        pieces += [_words(clip.lit[first : first + 512]) for first in range(0, len(clip.lit), 512)]
        end = start + len(clip.lit)
        split = end - (max(FEWEST_HELD_OUT * clip.stride, round(held_out * len(clip.lit))) if held_out else 0)
        training.append(_windows(start, split, clip.stride))
        evaluated += [_windows(split, end, clip.stride)] if held_out else []
        start = end
    tracked = [own for own in places(clips) if own is not None]
    windows = np.concatenate(training + evaluated)
    return _joined(pieces, windows, sum(map(len, training)), np.concatenate(tracked) if tracked else None)


def _windows(start: int, end: int, stride: int) -> Int[np.ndarray, "S T"]:
    """Any 16 frames that are a stride apart, or as many as there is room for."""
    numbers = np.arange(start, max(start + stride, end - (LENGTH - 1) * stride))[:, None] + stride * np.arange(LENGTH)
    return np.where(numbers < end, numbers, -1)


def _joined(pieces: list[Array], clips: np.ndarray, trained_on: int, places: np.ndarray | None = None) -> Footage:
    return Footage(*jax.device_put((np.concatenate(pieces), clips, trained_on, places)))
