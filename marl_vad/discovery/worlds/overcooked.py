"""JaxMARL's Overcooked in its asymmetric kitchen, which novel scenes flip upside down.

The red cook brings onions. The blue one serves the soup, and brings onions while there is none.
"""

import warnings
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax.core import FrozenDict
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from marl_vad.discovery.worlds.catalogue import LENGTH
from marl_vad.discovery.worlds.recording import Recording, record
from marl_vad.rendering.scene import BLUE, CYAN, GREEN, MAGENTA, RED, YELLOW
from marl_vad.tasks.cooks import EMPTY, FULL, ITEMS, Routes, blocked, game, pot_status

CELL = 7 / 32
PRELUDE, STUMBLE = 120, 0.15
"""An episode begins after up to this many steps, in which this share of moves is random."""
STATIONS = ("onion_pile_idx", "plate_pile_idx", "goal_idx", "pot_idx")
"""There are two of each. An agent's goal is the kind that it makes for."""
ONIONS, PLATES, HATCH, POTS = range(4)


def play(key: PRNGKeyArray, novel: bool) -> Recording:
    with jax.ensure_compile_time_eval():
        env = _kitchen(flipped=novel)
    stations = jnp.stack([env.layout[name] for name in STATIONS])
    reset_key, start_key, noise_key, move_key = jax.random.split(key, 4)
    first, start = env.reset(reset_key)[1], jax.random.randint(start_key, (), 0, PRELUDE)
    times = jnp.arange(PRELUDE + LENGTH)[:, None]
    stumbles = jax.random.bernoulli(noise_key, STUMBLE, (len(times), 2)) & (times < start)

    routes = Routes(blocked(env), stations.ravel())

    def step(state: Any, noise: tuple[Array, Array]) -> tuple[Any, tuple]:
        pots, poses = pot_status(env, state), routes.poses(state.agent_pos, state.agent_dir_idx)
        kind, which, ready = _errands(state.agent_inv, pots, routes.steps[:, poses].reshape(*stations.shape, -1))
        actions = routes.action(poses, 2 * kind + which, ready)
        after = env.step_agents(key, state, jnp.where(*noise, actions))[0]
        return after, (state.agent_pos, state.agent_dir, state.agent_inv, pots, actions, kind)

    _, history = jax.lax.scan(step, first, (stumbles, jax.random.randint(move_key, stumbles.shape, 0, 4)))
    cooks, facing, held, pots, actions, goals = (jax.lax.dynamic_slice_in_dim(x, start, LENGTH) for x in history)

    fixed = jnp.broadcast_to(_cell(env, stations.ravel()), (LENGTH, 8, 2))
    cells = jnp.concatenate([cooks, fixed, cooks - 0.1 * facing], 1)
    position, counters = _place(env, cells), _place(env, _cell(env, env.layout["wall_idx"]))
    heading = jnp.zeros_like(position).at[..., 0].set(1.0).at[:, :2].set(facing * jnp.array([1.0, -1.0]))
    # A pot grows with each onion, and again when its soup is ready.
    pot_size = jnp.where(pots == 0, 0.42, 0.16 + 0.05 * jnp.minimum(EMPTY - pots, 3))
    size = jnp.concatenate([jnp.full((LENGTH, 2), 0.48), jnp.full((LENGTH, 6), 0.25), pot_size, 0.2 * (held > 1)], 1)
    colour = jnp.broadcast_to(jnp.array([RED, BLUE, *np.repeat([YELLOW, CYAN, GREEN, MAGENTA], 2, 0)]), (LENGTH, 10, 3))
    item = (held == ITEMS["plate"]) + 2 * (held == ITEMS["dish"])
    colour = jnp.concatenate([colour, jnp.array([YELLOW, CYAN, MAGENTA])[item]], 1)
    shapes = ("triangle",) * 2 + ("disc",) * 4 + ("box",) * 4 + ("disc",) * 2
    walls = jnp.concatenate([counters, jnp.full_like(counters, CELL / 2)], -1)
    return record(shapes, position, CELL * size[..., None], colour, actions, goals, heading, walls=walls)


def _cell(env: Any, index: Int[Array, " n"]) -> Int[Array, "n 2"]:
    return jnp.stack(jnp.divmod(index, env.width)[::-1], -1)


def _place(env: Any, cells: Float[Array, "*batch 2"]) -> Float[Array, "*batch 2"]:
    return (cells - (jnp.array([env.width, env.height]) - 1) / 2) * jnp.array([CELL, -CELL])


def _errands(
    held: Int[Array, " N"], pots: Int[Array, " 2"], steps: Int[Array, "4 2 N"]
) -> tuple[Int[Array, " N"], Int[Array, " N"], Bool[Array, " N"]]:
    """For each cook: the kind of station to go to, which of the two, and whether it can be used yet."""
    onion, plate, dish = (held == ITEMS[name] for name in ("onion", "plate", "dish"))
    serves = jnp.array([False, True]) & (pots <= FULL).any()
    kind = jnp.select([onion | plate, dish, serves], [POTS, HATCH, PLATES], ONIONS)
    # An onion goes to the fullest pot with room, and a plate to the soup that is ready first.
    pot = jnp.where(onion, jnp.where(pots > FULL, pots, EMPTY + 1).argmin(), pots.argmin())
    which = jnp.where(kind == POTS, pot, steps[kind, :, jnp.arange(2)].argmin(-1))
    return kind, which, jnp.select([onion, plate], [pots[pot] > FULL, pots[pot] == 0], True)


def _kitchen(flipped: bool) -> Any:
    layout = dict(game.layouts["asymm_advantages"])
    for name in layout.keys() - {"height", "width"} if flipped else ():
        row, column = jnp.divmod(layout[name], layout["width"])
        layout[name] = (layout["height"] - 1 - row) * layout["width"] + column
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # the thesis plays this version
        return game.Overcooked(FrozenDict(layout))
