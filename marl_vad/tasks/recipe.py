"""OvercookedV2, beside a partner who alone sees the recipe."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray
from scipy import ndimage

from marl_vad.config.settings import Table, merge
from marl_vad.config.world import FrameConfig, TaskConfig
from marl_vad.rendering.scene import BLUE, CYAN, GREEN, MAGENTA, RED, YELLOW, Scene
from marl_vad.tasks.cooks import INTERACT, STAY, Routes
from marl_vad.tasks.interface import Whereabouts
from marl_vad.tasks.jaxmarl_task import GameRules, GameState, JaxMARLTask
from marl_vad.tasks.library import jaxmarl
from marl_vad.tasks.overcooked import COOK_RADIUS, COUNTER, DARK, FLOOR, tiled

game = jaxmarl.environments.overcooked_v2
Static, Dynamic = game.common.StaticObject, game.common.DynamicObject

KITCHEN = """
WW0W0WW
W  W  B
WA PA X
W  W  R
WW1W1WW
"""
"""The learner has the left room, from which it sees the near half of the other, and never the recipe at R."""
VIEW = 2
"""Tiles in each direction."""
PILES, POT, PLATES, HATCH = ((2, 0), (2, 4), (4, 0), (4, 4)), (3, 2), (6, 1), (6, 2)
PARTNERS = np.array([[0, 8, 0.0], [0, 12, 0.2], [1, 14, 0.1], [1, 9, 0.0]], np.float32)
"""The population. Each shows the recipe from one step until another, and stands still in a share of steps."""
MOVES = np.array([3, 1, 0, 2, STAY, INTERACT])
"""This game's actions, by the first Overcooked's."""
INGREDIENTS = np.array([YELLOW, GREEN, (1.0, 0.5, 0.0), (0.6, 0.3, 1.0)], np.float32)
STATIONS = {Static.PLATE_PILE: CYAN, Static.GOAL: (1.0, 1.0, 1.0), Static.POT: DARK}
STATION_RADIUS, ITEM_RADII = 0.42, np.array([0.0, 0.24, 0.32, 0.4], np.float32)
"""In tiles; the latter by a count of ingredients."""


class Recipe(JaxMARLTask):
    """Fill a pot with what a scripted partner points to, and then leaves. It serves the soup, and a wrong one costs."""

    informative: bool = True
    """The partner points to the recipe's ingredient. Otherwise it picks one at random, as a control."""
    render: FrameConfig = FrameConfig(size=32, camera="agent")
    rules: GameRules = GameRules(fade_shaping=False)

    settings_table = ""
    episode_length, num_things, reward_scale, partners = 50, 12, 0.1, (1,)
    ends_early, cooperative = False, True

    def __init__(self, config: TaskConfig) -> None:
        super().__init__(config)
        stations = np.array([*PILES, POT, PLATES, HATCH]) @ [1, self.env.width]
        with jax.ensure_compile_time_eval():
            self.routes = Routes(self.env.layout.static_objects != Static.EMPTY, jnp.asarray(stations))

    def make(self, **options: Any) -> Any:
        layout = game.layouts.Layout.from_string(KITCHEN, [[0] * 3, [1] * 3])
        rules = {"agent_view_size": VIEW, "negative_rewards": True}
        return jaxmarl.make("overcooked_v2", layout=layout, max_steps=self.config.episode_length, **rules)

    def settings(self) -> Table:
        sizes = {"total_steps": 400_000, "rollout_length": 25, "eval_episodes": 64, "ppo": {"learning_rate": 1.5e-3}}
        return merge(super().settings(), sizes, {"policy": {"memory": "gru", "past_actions": True}})

    def draw(self, state: Any, agent: int) -> Scene:
        return draw_kitchen(self.env, state, agent)

    def hidden_fact(self, state: GameState) -> Int[Array, ""]:
        """The recipe's ingredient."""
        return _counts(state.game.recipe).argmax()

    def whereabouts(self, state: GameState, agent: int) -> Whereabouts:
        cooks, tile = state.game.agents.pos.to_array(), 2 / (2 * VIEW + 1)
        return Whereabouts((cooks - cooks[agent]) * np.array([tile, -tile]), 1.0, tile / 2)

    def script_start(self, key: PRNGKeyArray, state: GameState, agent: int) -> tuple[Array, Array]:
        """Which partner it is, and the ingredient that it goes to. The expert is told the recipe."""
        which, guess = jax.random.randint(key, (2,), 0, np.array([len(PARTNERS), 2]))
        return which, self.hidden_fact(state) if self.informative or agent not in self.partners else guess

    def script_step(self, key: PRNGKeyArray, state: GameState, memory: Any, agent: int) -> tuple[Array, Any]:
        (which, ingredient), cooks = memory, state.game.agents
        pot, plates, hatch = range(len(PILES), len(PILES) + 3)
        held, soup = cooks.inventory[agent], state.game.grid[POT[1], POT[0], 1]
        pose = self.routes.poses(cooks.pos.to_array(), cooks.dir)[agent]
        if agent not in self.partners:
            return jnp.asarray(MOVES)[self.routes.action(pose, jnp.where(held > 0, pot, ingredient), True)], memory
        start, end, dawdling = jnp.asarray(PARTNERS)[which]
        cases = [state.steps < end, held & Dynamic.COOKED > 0, (held > 0) & (soup & Dynamic.COOKED > 0)]
        station = jnp.select(cases, [2 + ingredient, hatch, pot], plates)
        move = self.routes.action(pose, station, state.steps >= end)
        return jnp.where(
            (state.steps < start) | (jax.random.uniform(key) < dawdling), STAY, jnp.asarray(MOVES)[move]
        ), memory


def draw_kitchen(env: Any, state: Any, agent: int) -> Scene:
    """Any layout. With an `agent_view_size`, the frame holds just that view, whatever the camera."""
    static, cooks = env.layout.static_objects, state.agents
    floor, places = static == Static.EMPTY, cooks.pos.to_array()
    stations = np.argwhere(~floor & (static != Static.WALL))
    surfaces = np.argwhere(np.isin(static, [Static.WALL, Static.POT]) & ndimage.binary_dilation(floor))
    facing = game.common.DIR_TO_VEC[cooks.dir]
    colours = np.array([BLUE if cook == agent else RED for cook in range(env.num_agents)])
    boxes = np.array([(0, 0, *static.shape), *_rectangles(floor)])
    middles, halves = (boxes[:, :2] + boxes[:, 2:] - 1)[:, ::-1] / 2, (boxes[:, 2:] - boxes[:, :2]) / 2
    layers: list[tuple[str, Any, Any, Any]] = [
        ("box", middles, np.array([COUNTER, *[FLOOR] * (len(boxes) - 1)]), halves[:, 1]),
        ("disc", stations[:, ::-1], jnp.stack([_station(static, state, *at) for at in stations]), STATION_RADIUS),
        ("disc", surfaces[:, ::-1], *_looks(state.grid[surfaces[:, 0], surfaces[:, 1], 1])),
        ("triangle", places, colours, COOK_RADIUS),
        ("disc", places - 0.1 * facing, *_looks(cooks.inventory)),
    ]
    if env.agent_view_size is None:
        return tiled(layers, halves[:, 0], facing, agent, middles[0], max(static.shape))
    return tiled(layers, halves[:, 0], facing, agent, places[agent], 2 * env.agent_view_size + 1)


def _rectangles(floor: np.ndarray) -> list[tuple[int, int, int, int]]:
    """The top, left, bottom and right of some that make up the floor: a whole room if it can be, or else its rows."""
    found = []
    for rows, columns in ndimage.find_objects(ndimage.label(floor)[0]):
        if floor[rows, columns].all():
            found.append((rows.start, columns.start, rows.stop, columns.stop))
            continue
        runs = ndimage.label(floor[rows, columns], [[0, 0, 0], [1, 1, 1], [0, 0, 0]])[0]
        for row, run in ndimage.find_objects(runs):
            top, left = rows.start + row.start, columns.start + run.start
            found.append((top, left, top + 1, columns.start + run.stop))
    return found


def _station(static: np.ndarray, state: Any, row: int, column: int) -> Float[Array, " 3"]:
    if (kind := static[row, column]) >= Static.INGREDIENT_PILE_BASE:
        return jnp.asarray(INGREDIENTS[kind - Static.INGREDIENT_PILE_BASE])
    if kind in STATIONS:
        return jnp.asarray(STATIONS[kind])
    return _looks(state.recipe)[0] * ((kind == Static.RECIPE_INDICATOR) | (state.grid[row, column, 2] > 0))


def _counts(items: Int[Array, "*batch"]) -> Int[Array, "*batch ingredients"]:
    return items[..., None] >> 2 + 2 * np.arange(len(INGREDIENTS)) & 3


def _looks(items: Int[Array, "*batch"]) -> tuple[Float[Array, "*batch 3"], Float[Array, "*batch"]]:
    """Ingredients mix their colours, and cooking tints them. A bare plate has its pile's."""
    counts, is_plate = _counts(items), items == Dynamic.PLATE
    mix = (counts[..., None] * INGREDIENTS).sum(-2) / jnp.maximum(counts.sum(-1, keepdims=True), 1)
    colour = jnp.where(items[..., None] & Dynamic.COOKED > 0, (mix + np.array(MAGENTA, np.float32)) / 2, mix)
    return jnp.where(is_plate[..., None], np.array(CYAN, np.float32), colour), jnp.asarray(ITEM_RADII)[
        counts.sum(-1) + is_plate
    ]
