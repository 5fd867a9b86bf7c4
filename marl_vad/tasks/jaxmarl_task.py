"""Any JaxMARL environment as a task, given a function that draws it."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from marl_vad.config.settings import Settings, UsageError
from marl_vad.config.world import TaskConfig
from marl_vad.rendering.scene import Scene
from marl_vad.tasks.interface import Task

SHAPING_ENDS = 0.5
"""The share of training by which a shaped reward has faded to nothing, as in JaxMARL's recipe for Overcooked."""


class GameRules(Settings):
    """How a JaxMARL game is played."""

    action_masks: bool = True
    """Obey the game's masks of available actions, if it has any."""
    fade_shaping: bool = True
    """Fade the game's shaped reward, if it has one, to nothing by the middle of training."""


@struct.dataclass
class GameState:
    game: Any
    """JaxMARL's own."""
    observations: list[Float[Array, " F"]]
    steps: Int[Array, ""]
    done: Bool[Array, ""]
    bonus: Float[Array, " N"]


class JaxMARLTask(Task):
    """A subclass writes `make` and `draw`. Agents are numbered in JaxMARL's order.

    JaxMARL's `done` doesn't say why an episode ended. Before the time limit it counts as the game being over.
    """

    rules: GameRules = GameRules()
    ends_early = True

    def __init__(self, config: TaskConfig) -> None:
        super().__init__(config)
        self.env = self.make(**getattr(getattr(config, "task_options", None), "model_extra", {}))
        self.num_agents = len(self.env.agents)
        spaces = list(map(self._space, range(self.num_agents)))
        self.continuous = all(hasattr(space, "low") and len(space.shape) == 1 for space in spaces)
        if not (self.continuous or all(hasattr(space, "n") for space in spaces)):
            kinds = " and ".join(
                dict.fromkeys(f"{type(space).__name__}{getattr(space, 'shape', '')}" for space in spaces)
            )
            raise UsageError(f"all agents need a Discrete action space, or all a Box with one axis; these have {kinds}")
        if not hasattr(self, "episode_length"):
            if not hasattr(self.env, "max_steps"):
                raise UsageError(f"{type(self).__name__} needs an episode_length, as its environment has no max_steps")
            self.episode_length = int(self.env.max_steps)

    def make(self, **options: Any) -> Any:
        """The bare environment. `options` are the run's `task_options`."""
        raise NotImplementedError(f"{type(self).__name__} needs the method make")

    def draw(self, state: Any, agent: int) -> Scene | Array:
        """`picture`, from JaxMARL's own state."""
        raise NotImplementedError(f"{type(self).__name__} needs the method draw")

    def num_actions(self, agent: int) -> int:
        return int(self._space(agent).shape[0] if self.continuous else self._space(agent).n)

    def reset(self, key: PRNGKeyArray) -> GameState:
        observations, game = self.env.reset(key)
        return GameState(game, self._flat(observations), jnp.int32(0), jnp.array(False), jnp.zeros(self.num_agents))

    def step(
        self, key: PRNGKeyArray, state: GameState, actions: Sequence[Array]
    ) -> tuple[GameState, Float[Array, " N"]]:
        named = {name: self._action(agent, actions[agent]) for agent, name in enumerate(self.env.agents)}
        observations, game, rewards, dones, info = self.env.step_env(key, state.game, named)
        # Some environments change the types in their state as they step, which a loop can't carry.
        game = jax.tree.map(lambda new, old: jnp.asarray(new, jnp.result_type(old)), game, state.game)
        bonus = self._by_agent(info["shaped_reward"]) if "shaped_reward" in info else state.bonus
        done = jnp.asarray(dones["__all__"], bool).reshape(())
        return GameState(game, self._flat(observations), state.steps + 1, done, bonus), self._by_agent(rewards)

    def observe(self, state: GameState, agent: int) -> Float[Array, " F"]:
        return state.observations[agent]

    def picture(self, state: GameState, agent: int) -> Scene | Array:
        return self.draw(state.game, agent)

    def available(self, state: GameState, agent: int) -> Bool[Array, " A"] | None:
        for name in ("get_avail_actions", "get_legal_moves") if self.rules.action_masks and not self.continuous else ():
            with suppress(NotImplementedError):  # JaxMARL's base class has the first, and Hanabi the second
                if masks := getattr(self.env, name, None):
                    return masks(state.game)[self.env.agents[agent]] > 0
        return None

    def terminated(self, state: GameState) -> Bool[Array, ""]:
        return state.done & (state.steps < self.config.episode_length)

    def bonus(self, state: GameState, progress: Float[Array, ""]) -> Float[Array, " N"]:
        return state.bonus * jnp.maximum(1 - progress / SHAPING_ENDS, 0) if self.rules.fade_shaping else state.bonus

    def _space(self, agent: int) -> Any:
        return self.env.action_space(self.env.agents[agent])

    def _action(self, agent: int, action: Array) -> Array:
        if not self.continuous:
            return action
        low, high = np.broadcast_arrays(self._space(agent).low, self._space(agent).high)
        bounded = np.isfinite(low) & np.isfinite(high)  # only then do -1 and 1 stand for its ends
        start, end = np.where(bounded, low, -1), np.where(bounded, high, 1)
        return jnp.clip(start + (end - start) * (action + 1) / 2, low, high)

    def _flat(self, observations: dict[str, Array]) -> list[Float[Array, " F"]]:
        return [jnp.ravel(observations[name]).astype(jnp.float32) for name in self.env.agents]

    def _by_agent(self, values: dict[str, Array]) -> Float[Array, " N"]:
        return jnp.stack([jnp.squeeze(values[name]) for name in self.env.agents]).astype(jnp.float32)
