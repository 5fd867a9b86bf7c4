"""XLand-MiniGrid's 10×10 room: a red triangle fetches a green box among distractors, or in novel scenes a red key."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray
from xminigrid.core.actions import take_action
from xminigrid.core.constants import DIRECTIONS, Colors, Tiles
from xminigrid.core.grid import room
from xminigrid.types import AgentState

from marl_vad.discovery.worlds.catalogue import LENGTH
from marl_vad.discovery.worlds.recording import Recording, record
from marl_vad.rendering.scene import BLUE, GREEN, MAGENTA, RED, YELLOW
from marl_vad.tasks.paths import steps_to

SIDE, CELL = 10, 6 / 32
"""Cells across, with the walls; and a cell's side in the frame: six pixels."""
WALLS = np.array([[-4.5, 0, 0.5, 5], [4.5, 0, 0.5, 5], [0, -4.5, 5, 0.5], [0, 4.5, 5, 0.5]])
PICK_UP = 3
"""After forward, right and left."""
NEAREST = 5
"""The agent starts at least this many steps from its goal."""
STATES = (SIDE, SIDE, 4)
"""Row, column and direction."""


def play(key: PRNGKeyArray, novel: bool) -> Recording:
    """Each quadrant holds one of four objects. The goal is the quadrant of the one to fetch, in reading order."""
    order_key, place_key, start_key = jax.random.split(key, 3)
    quadrants = jax.random.permutation(order_key, 4)
    cells = 1 + 4 * jnp.stack(jnp.divmod(quadrants, 2), -1) + jax.random.randint(place_key, (4, 2), 0, 4)
    wanted = (Tiles.KEY, Colors.RED) if novel else (Tiles.SQUARE, Colors.GREEN)
    tiles = np.array([wanted, (Tiles.BALL, Colors.BLUE), (Tiles.KEY, Colors.YELLOW), (Tiles.SQUARE, Colors.PURPLE)])
    grid = room(SIDE, SIDE).at[*cells.T].set(tiles.astype(np.uint8))

    row, column, direction = jnp.indices(STATES).reshape(3, -1)
    ahead = jnp.clip(jnp.stack([row, column], -1) + DIRECTIONS[direction], 0, SIDE - 1)
    free, here = grid[..., 0] == Tiles.FLOOR, jnp.arange(len(row))
    forward = jnp.where(free[*ahead.T], _number(ahead, direction), here)
    successors = jnp.stack([forward, *(here - direction + (direction + turn) % 4 for turn in (1, -1))], -1)
    steps = steps_to((ahead == cells[0]).all(-1), successors)
    start = jax.random.categorical(start_key, jnp.log(free[row, column] & (steps >= NEAREST) & (steps < LENGTH - 1)))

    def step(carry: tuple[Array, AgentState], _: None) -> tuple[tuple, tuple]:
        grid, agent = carry
        state = _number(agent.position, agent.direction)
        action = jnp.where(steps[state] == 0, PICK_UP, steps[successors[state]].argmin())
        return take_action(grid, agent, action)[:2], (agent, action)

    first = AgentState(jnp.stack([row[start], column[start]]), direction[start])
    _, (agent, actions) = jax.lax.scan(step, (grid, first), length=LENGTH)
    position = _place(jnp.concatenate([agent.position[:, None], jnp.broadcast_to(cells, (LENGTH, 4, 2))], 1))
    heading = jnp.zeros_like(position).at[..., 1].set(-1.0)
    heading = heading.at[:, 0].set(DIRECTIONS[agent.direction, ::-1] * jnp.array([1.0, -1.0]))
    shapes = ("triangle", "key" if novel else "box", "disc", "key", "box")
    sizes = {"triangle": (0.5, 0.45), "box": (0.35, 0.35), "disc": (0.38, 0.38), "key": (0.48, 0.3)}
    size = jnp.broadcast_to(CELL * jnp.array([sizes[shape] for shape in shapes]), position.shape)
    size = size.at[:, 1].multiply(agent.pocket[:, :1] == Tiles.EMPTY)
    colour = jnp.array([RED, RED if novel else GREEN, BLUE, YELLOW, MAGENTA])
    real = jnp.arange(LENGTH) <= steps[start] + 1
    return record(shapes, position, size, colour, actions[:, None], quadrants[0], heading, real, CELL * WALLS)


def _number(cell: Int[Array, "*batch 2"], direction: Int[Array, "*batch"]) -> Int[Array, "*batch"]:
    return jnp.ravel_multi_index((cell[..., 0], cell[..., 1], direction), STATES, "clip")


def _place(cell: Int[Array, "*batch 2"]) -> Float[Array, "*batch 2"]:
    return (cell[..., ::-1] - (SIDE - 1) / 2) * jnp.array([CELL, -CELL])
