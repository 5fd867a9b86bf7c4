"""Episodes of any world, by number."""

import functools
import importlib
from collections.abc import Callable
from dataclasses import replace

import jax
import jax.numpy as jnp

from marl_vad.discovery.worlds.catalogue import LENGTH, Stage
from marl_vad.discovery.worlds.recording import TEXTURE, Recording
from marl_vad.rendering.backgrounds import Backdrop

PIECE = 32
"""Episodes that are played and drawn at once."""


def first_held_out(seed: int) -> int:
    """The first of a seed's own 8,192 episodes for scoring. Training stays below 2**20."""
    return 2**20 + (seed % 2**16 + 1) * 2**13


def episodes(stage: Stage, condition: str, first: int) -> Recording:
    """`T PIECE` frames: the episodes from number `first` on."""
    return _player(stage, condition)(first)


@functools.cache
def _player(stage: Stage, condition: str) -> Callable[[int], Recording]:
    play, scenery = importlib.import_module(f"{__package__}.{stage.world}").play, stage.scenery
    play = functools.partial(play, fixed_margin=True) if stage.fixed_margin else play

    def numbered(number: jax.Array) -> Recording:
        recording = play(jax.random.fold_in(jax.random.key(0), number), condition == "novel")
        pattern = TEXTURE.sample(jax.random.fold_in(jax.random.key(1), number))
        backdrop = Backdrop(jnp.tile(pattern, (LENGTH, 1)), jnp.arange(LENGTH)) if scenery == "texture" else None
        return replace(recording, walls=recording.walls if scenery == "walls" else None, backdrop=backdrop)

    return jax.jit(lambda first: jax.vmap(numbered, out_axes=1)(first + jnp.arange(PIECE)))
