"""Scripted cooks for JaxMARL's Overcooked. They walk the shortest way to the station that they need next."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Int

from marl_vad.tasks.library import jaxmarl
from marl_vad.tasks.paths import steps_to

game = jaxmarl.environments.overcooked.overcooked
ITEMS, FULL, EMPTY = game.OBJECT_TO_INDEX, game.POT_FULL_STATUS, game.POT_EMPTY_STATUS
STAY, INTERACT = 4, 5
"""After up, down, right and left."""


class Routes:
    """The ways to some stations of a kitchen. A cook's pose is its cell times 4, plus the direction that it faces."""

    def __init__(self, walls: Bool[ArrayLike, "H W"], stations: Int[Array, " S"]) -> None:
        self.width, size = np.shape(walls)[1], np.size(walls)
        cell, direction = jnp.divmod(jnp.arange(4 * size), 4)
        strides = game.DIR_TO_VEC.astype(int) @ jnp.array([1, self.width])
        neighbours = jnp.clip(cell[:, None] + strides, 0, size - 1)
        stuck = jnp.ravel(walls)[neighbours]
        self.successors = 4 * jnp.where(stuck, cell[:, None], neighbours) + jnp.arange(4)
        self.steps = jax.vmap(lambda at: steps_to(cell + strides[direction] == at, self.successors))(stations)

    def poses(self, places: Int[Array, "N 2"], directions: Int[Array, " N"]) -> Int[Array, " N"]:
        return 4 * (places.astype(int) @ jnp.array([1, self.width])) + directions

    def action(
        self, pose: Int[Array, "*cooks"], station: Int[Array, "*cooks"], ready: Bool[Array, "*cooks"] | bool
    ) -> Int[Array, "*cooks"]:
        """Go to the station, and use it if it is `ready`."""
        way = self.steps[station[..., None], self.successors[pose]].argmin(-1)
        return jnp.where(self.steps[station, pose] == 0, jnp.where(ready, INTERACT, STAY), way)


def blocked(env: Any, *avoided: int) -> Bool[np.ndarray, "H W"]:
    """Where no cook walks."""
    return np.isin(np.arange(env.height * env.width), [*np.asarray(env.layout["wall_idx"]), *avoided]).reshape(
        env.height, -1
    )


def pot_status(env: Any, state: Any) -> Int[Array, " pots"]:
    """It counts down from `EMPTY` with each onion, and from `FULL` with each step of cooking."""
    margin = env.agent_view_size - 1
    return state.maze_map[margin + state.pot_pos[:, 1], margin + state.pot_pos[:, 0], 2].astype(int)


class TwoCooks:
    """Two cooks who share the work. Each keeps clear of the pot while the other needs it."""

    ONIONS, PLATES, HATCH, POT = range(4)

    def __init__(self, env: Any) -> None:
        names = ("onion_pile_idx", "plate_pile_idx", "goal_idx", "pot_idx")
        with jax.ensure_compile_time_eval():
            # The second cook starts beside the last pile of onions, and waits there.
            stations, home = jnp.stack([env.layout[name][-1] for name in names]), int(env.layout["agent_idx"][-1])
            self.env, self.filling, self.serving = (
                env,
                Routes(blocked(env), stations),
                Routes(blocked(env, home), stations),
            )

    def fill(self, state: Any, cook: int) -> Int[Array, ""]:
        """Bring onions, and nothing else."""
        has_onion, has_room = state.agent_inv[cook] == ITEMS["onion"], pot_status(self.env, state)[0] > FULL
        station = jnp.where(has_onion & has_room, self.POT, self.ONIONS)
        pose = self.filling.poses(state.agent_pos, state.agent_dir_idx)[cook]
        return self.filling.action(pose, station, has_room | ~has_onion)

    def serve(self, state: Any, cook: int) -> Int[Array, ""]:
        """Fetch a plate ahead of time, be at the pot when the soup is ready, and deliver it."""
        plate, dish = (state.agent_inv[cook] == ITEMS[name] for name in ("plate", "dish"))
        status = pot_status(self.env, state)[0]
        station = jnp.select([dish, plate & (status < FULL)], [self.HATCH, self.POT], self.PLATES)
        pose = self.serving.poses(state.agent_pos, state.agent_dir_idx)[cook]
        return self.serving.action(pose, station, ~plate | (status == 0))
