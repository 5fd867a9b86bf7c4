"""JaxMARL's Overcooked in its cramped room, drawn as tiles."""

import warnings
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from marl_vad.config.settings import Table, merge
from marl_vad.config.world import TaskConfig
from marl_vad.rendering.scene import BLUE, CYAN, GREEN, MAGENTA, RED, YELLOW, Scene
from marl_vad.tasks.cooks import STAY, TwoCooks, game, pot_status
from marl_vad.tasks.interface import Whereabouts
from marl_vad.tasks.jaxmarl_task import GameState, JaxMARLTask

COUNTER, FLOOR, DARK = (0.4, 0.4, 0.4), (0.0, 0.0, 0.0), (0.15, 0.15, 0.15)
LOOKS = {
    "onion_pile": (YELLOW, 0.4),
    "plate_pile": (CYAN, 0.4),
    "goal": (GREEN, 0.4),
    "pot": (DARK, 0.45),
    "onion": (YELLOW, 0.2),
    "plate": (CYAN, 0.2),
    "dish": (MAGENTA, 0.2),
}
"""The colour and the radius, in tiles, of whatever can stand on a counter or be held."""
COOK_RADIUS, ONION_IN_POT = 0.45, 0.1
DAWDLING = 0.2
"""The share of steps in which the fixed partner stands still, so that no rhythm can stand in for looking."""


class CrampedRoom(JaxMARLTask):
    """Overcooked, where both cooks learn.

    They learn from JaxMARL's shaped rewards too, and are scored on deliveries: 20 each.
    """

    settings_table = ""
    episode_length, num_things, reward_scale = 400, 11, 0.1
    ends_early, cooperative = False, True

    def __init__(self, config: TaskConfig) -> None:
        super().__init__(config)
        self.cooks = TwoCooks(self.env)

    def settings(self) -> Table:
        ppo = {"learning_rate": 1e-3, "gamma": 0.99, "gae_lambda": 0.95, "entropy_weight": 0.01}
        reading = {"state_reader": "vector", "policy": {"past_actions": True}}
        return merge(super().settings(), reading, {"rollout_length": 50, "ppo": ppo})

    def expert_action(self, key: PRNGKeyArray, state: GameState, agent: int) -> Array:
        return (self.cooks.serve, self.cooks.fill)[agent](state.game, agent)

    def whereabouts(self, state: GameState, agent: int) -> Whereabouts:
        scene = self.draw(state.game, agent)
        return Whereabouts(scene.position[np.array(scene.shapes) == "triangle"], 1.0, 1 / self.env.width)

    def make(self, **options: Any) -> Any:
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # the thesis plays this version
            return game.Overcooked(max_steps=self.config.episode_length)

    def draw(self, state: Any, agent: int) -> Scene:
        return draw_room(self.env, state, agent)


class BesideACook(CrampedRoom):
    """Overcooked, beside a cook who only fills the pot."""

    episode_length, partners = 120, (1,)

    def partner_action(self, key: PRNGKeyArray, state: GameState, agent: int) -> Array:
        return jnp.where(jax.random.bernoulli(key, DAWDLING), STAY, self.cooks.fill(state.game, agent))

    def settings(self) -> Table:
        sizes = {"total_steps": 211_200, "rollout_length": 30, "eval_episodes": 32}
        return merge(super().settings(), sizes, {"ppo": {"learning_rate": 3e-3, "gamma": 0.97, "gae_lambda": 0.9}})


def draw_room(env: Any, state: Any, agent: int) -> Scene:
    """The counters, what stands on them, what is in the pots, the cooks, and what they hold."""
    margin = env.agent_view_size - 1
    corner = np.array([env.width, env.height]) - 1
    counters = np.stack(np.divmod(np.asarray(env.layout["wall_idx"]), env.width)[::-1], -1)
    counters = counters[(counters % corner).any(-1)]  # no cook can reach those in the corners
    islands = counters[(counters % corner).all(-1)]
    on_counters = state.maze_map[margin + counters[:, 1], margin + counters[:, 0], 0]
    status = pot_status(env, state)
    onions = jnp.minimum(game.POT_EMPTY_STATUS - status, game.MAX_ONIONS_IN_POT)
    cooked = jnp.clip(1 - status / game.POT_FULL_STATUS, 0, 1)[:, None]
    soup = (1 - cooked) * np.array(YELLOW) + cooked * np.array(MAGENTA)
    cooks = np.array([BLUE if cook == agent else RED for cook in range(env.num_agents)])
    layers: list[tuple[str, Any, Any, Any]] = [
        ("box", np.tile(corner / 2, (2, 1)), np.array([COUNTER, FLOOR]), env.width / 2 - np.arange(2)),
        ("box", islands, np.array(COUNTER), 0.5),
        ("disc", counters, *_looks(on_counters)),
        ("disc", state.pot_pos, soup, ONION_IN_POT * onions),
        ("triangle", state.agent_pos, cooks, COOK_RADIUS),
        ("disc", state.agent_pos - 0.1 * state.agent_dir, *_looks(state.agent_inv)),
    ]
    heights = np.append(env.height / 2 - np.arange(2), [0.5] * len(islands))
    return tiled(layers, heights, state.agent_dir, agent, corner / 2, max(env.width, env.height))


def tiled(
    layers: list[tuple[str, Any, Any, Any]],
    heights: Float[np.ndarray, " boxes"],
    facing: Int[Array, "cooks 2"],
    agent: int,
    middle: Float[ArrayLike, " 2"],
    across: int,
) -> Scene:
    """A frame so many tiles across, of layers that each have a shape, cells, colours and radii in tiles.

    The boxes come first, with half their `heights`, and the triangles are the cooks.
    """
    cells = jnp.concatenate([jnp.asarray(where, jnp.float32) for _, where, _, _ in layers])
    colour = jnp.concatenate([jnp.broadcast_to(own, (len(where), 3)) for _, where, own, _ in layers])
    radius = jnp.concatenate([jnp.broadcast_to(own, len(where)) for _, where, _, own in layers])
    shapes = tuple(shape for shape, where, _, _ in layers for _ in range(len(where)))
    heading = jnp.zeros_like(cells).at[:, 0].set(1.0)
    heading = heading.at[np.array(shapes) == "triangle"].set(facing * np.array([1.0, -1.0]))
    tile, own = 2 / across, shapes.index("triangle") + agent
    position, width = (cells - middle) * np.array([tile, -tile]), radius.at[: len(heights)].set(heights)
    return Scene(position, tile * radius, colour, shapes, tile * width, heading, centre=position[own])


def _looks(objects: Int[Array, " n"]) -> tuple[Array, Array]:
    table = np.zeros((len(game.OBJECT_TO_INDEX), 4), np.float32)
    for name, (colour, radius) in LOOKS.items():
        table[game.OBJECT_TO_INDEX[name]] = *colour, radius
    rows = jnp.asarray(table)[objects]
    return rows[:, :3], rows[:, 3]
