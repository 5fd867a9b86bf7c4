"""JaxMARL's SMAX: three marines against three scripted ones."""

import colorsys
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from marl_vad.config.settings import Table, merge
from marl_vad.config.world import FrameConfig
from marl_vad.rendering.scene import BLUE, RED, Scene
from marl_vad.tasks.camera import OUT_OF_SIGHT
from marl_vad.tasks.interface import Whereabouts
from marl_vad.tasks.jaxmarl_task import GameState, JaxMARLTask
from marl_vad.tasks.library import jaxmarl

DYING, HEALTHY = 0.05, 0.11
"""A unit's radius in a frame, by its health."""
ENEMY_HUES = 1 / 6, 1 / 2
"""From yellow to cyan, by the index that an attack names."""
MOVES, BACK, STOP = np.array([[0, 1], [1, 0], [0, -1], [-1, 0]], np.float32), 3, 4
"""After those come the attacks. The enemies number theirs from our last unit."""
IN_LINE = 0.8
"""Half of a step's walk."""


class Marines(JaxMARLTask):
    """SMAX 3m: three marines, with one network and masks of actions, fight three scripted ones."""

    render: FrameConfig = FrameConfig(size=32, camera="agent")

    settings_table = ""
    episode_length, num_things, cooperative = 40, 6, True

    def make(self, **options: Any) -> Any:
        scenario = jaxmarl.environments.smax.map_name_to_scenario("3m")
        return jaxmarl.make("HeuristicEnemySMAX", scenario=scenario, max_steps=self.config.episode_length)

    def settings(self) -> Table:
        together = {"pixel_agents": list(range(self.num_agents)), "share_parameters": True}
        sizes = {"total_steps": 104_000, "rollout_length": 26, "ppo": {"gamma": 0.97, "gae_lambda": 0.9}}
        return merge(super().settings(), together, sizes, {"policy": {"memory": "gru", "past_actions": True}})

    def draw(self, state: Any, agent: int) -> Scene:
        return draw_battle(self.env, state, agent)

    def observe(self, state: GameState, agent: int) -> Float[Array, " F"]:
        """What its frame shows: each unit's place and health, its own first. JaxMARL's vector tells more."""
        offsets, health, seen = _in_sight(self.env, state.game.state, agent)
        units = jnp.column_stack([offsets, health, jnp.ones_like(health)]) * seen[:, None]
        return jnp.concatenate([jnp.roll(units[: self.num_agents], -agent, 0), units[self.num_agents :]]).ravel()

    def whereabouts(self, state: GameState, agent: int) -> Whereabouts:
        return Whereabouts(_places(self.env, state.game.state, agent), 1.0, HEALTHY)

    def expert_action(self, key: PRNGKeyArray, state: GameState, agent: int) -> Int[Array, ""]:
        """The team lines up and waits, closes in, and shoots whom most can reach. One that two aim at backs off."""
        env, battle, allies = self.env, state.game.state, self.num_agents
        own, theirs, alive = battle.unit_positions[:allies], battle.unit_positions[allies:], battle.unit_alive
        distances = jnp.where(
            alive[allies:, None] & alive[:allies], jnp.linalg.norm(theirs[:, None] - own, axis=-1), jnp.inf
        )
        in_range = distances < env.unit_type_attack_ranges[0]
        priority = in_range.sum(1) - battle.unit_health[allies:] / env.unit_type_health[0]
        target = jnp.where(in_range[:, agent], priority, -jnp.inf).argmax()
        toward, behind = MOVES @ (theirs[distances[:, agent].argmin()] - own[agent]), own[agent, 0] - own[:, 0].min()
        aimed_at = in_range[:, agent] & (battle.prev_attack_actions[allies:] == STOP + allies - agent)
        cases = [
            ((aimed_at.sum() > 1) & (alive[:allies].sum() > 1), toward.argmin()),
            (in_range[:, agent].any(), STOP + 1 + target),
            (distances.min() < env.unit_type_sight_ranges[0], toward.argmax()),
            (behind > IN_LINE, BACK),
        ]
        return jnp.select([case for case, _ in cases], [action for _, action in cases], STOP)

    def metrics(self, states: GameState, played: Bool[Array, " T"]) -> dict[str, Float[Array, ""]]:
        alive = states.game.state.unit_alive[played.sum() - 1]
        return {"won": (alive[: self.num_agents].any() & ~alive[self.num_agents :].any()).astype(jnp.float32)}


def draw_battle(env: Any, state: Any, agent: int) -> Scene:
    """The units within the agent's sight, which spans the frame. Size shows health, and an enemy's hue its index."""
    battle, allies = getattr(state, "state", state), env.num_allies
    places, health = _places(env, battle, agent), _in_sight(env, battle, agent)[1]
    is_foe = (np.arange(len(places)) < allies) != (agent < allies)
    colour = np.tile(np.array(RED, np.float32), (len(places), 1))
    colour[is_foe] = [colorsys.hsv_to_rgb(hue, 1, 1) for hue in np.linspace(*ENEMY_HUES, is_foe.sum())]
    colour[agent] = BLUE
    return Scene(places, DYING + (HEALTHY - DYING) * health, jnp.asarray(colour), centre=jnp.zeros(2))


def _places(env: Any, battle: Any, agent: int) -> Float[Array, "E 2"]:
    offsets, _, seen = _in_sight(env, battle, agent)
    return jnp.where(seen[:, None], offsets, OUT_OF_SIGHT)


def _in_sight(env: Any, battle: Any, agent: int) -> tuple[Float[Array, "E 2"], Float[Array, " E"], Bool[Array, " E"]]:
    """Each unit's offset, in ranges of sight; its share of full health; and whether the agent sees it."""
    sight = env.unit_type_sight_ranges[battle.unit_types[agent]]
    offsets = (battle.unit_positions - battle.unit_positions[agent]) / sight
    seen = ((offsets**2).sum(-1) < 1) & battle.unit_alive & battle.unit_alive[agent]
    return offsets, battle.unit_health / env.unit_type_health[battle.unit_types], seen
