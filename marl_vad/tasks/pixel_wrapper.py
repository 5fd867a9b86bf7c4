"""Pixels for chosen agents of any JaxMARL MPE environment."""

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from marl_vad.config.world import RenderConfig
from marl_vad.rendering.frames import Frames
from marl_vad.tasks import scenarios, spread
from marl_vad.tasks.library import jaxmarl
from marl_vad.tasks.mpe import MPE

Observations = dict[str, Any]
SCENARIOS: dict[str, type[MPE]] = {
    name: kind for name, kind in (vars(scenarios) | vars(spread)).items() if hasattr(kind, "jaxmarl_id")
}
"""By the name of JaxMARL's class, without its MPE."""


class PixelWrapper:
    """An environment whose chosen agents observe uint8 frames, by default 64×64. Everything else passes through.

    Wrap the bare environment, and put JaxMARL's own wrappers around this one.
    """

    def __init__(
        self,
        env: Any,
        agents: Sequence[str | int] = (0,),
        config: RenderConfig = RenderConfig(),  # noqa: B008
        patches: bool = False,
    ) -> None:
        """With `patches`, frames come as their lit `Patches`, which is faster for the light encoder."""
        if not config.on_black:
            raise ValueError("PixelWrapper draws on black; other backgrounds come with --task and marl_vad.Trainer")
        if (scenario := SCENARIOS.get(type(env).__name__.replace("MPE", ""))) is None:
            raise ValueError(f"PixelWrapper needs a bare JaxMARL MPE environment, not {type(env).__name__}")
        agents = [agents] if isinstance(agents, str | int) else agents
        numbers = {key: number for number, name in enumerate(env.agents) for key in (number, name)}
        if unknown := [agent for agent in agents if agent not in numbers]:
            raise ValueError(f"no agent {unknown[0]!r}; choose from {', '.join(env.agents)}")
        self._env, self._patches = env, patches
        self._cameras = {env.agents[numbers[a]]: scenario.camera_of(env, numbers[a], config) for a in agents}
        pixels = jaxmarl.environments.spaces.Box(0, 255, (config.size, config.size, 3), jnp.uint8)
        self.observation_spaces = env.observation_spaces | dict.fromkeys(self._cameras, pixels)

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_env"), name)

    def observation_space(self, agent: str) -> Any:
        return self.observation_spaces[agent]

    def get_obs(self, state: Any) -> Observations:
        return self._env.get_obs(state) | {agent: self.frame(state, agent) for agent in self._cameras}

    def frame(self, state: Any, agent: str) -> Frames:
        """What a pixel agent sees. A replay buffer can store states, and draw frames when it samples."""
        camera = self._cameras[agent]
        return camera.patches(state) if self._patches else camera.frame(state)

    def reset(self, key: PRNGKeyArray) -> tuple[Observations, Any]:
        _, state = self._env.reset(key)
        return self.get_obs(state), state

    def step(self, key: PRNGKeyArray, state: Any, actions: dict[str, Array], reset_state: Any = None) -> tuple:
        _, state, *rest = self._env.step(key, state, actions, reset_state)
        return self.get_obs(state), state, *rest

    def step_env(self, key: PRNGKeyArray, state: Any, actions: dict[str, Array]) -> tuple:
        _, state, *rest = self._env.step_env(key, state, actions)
        return self.get_obs(state), state, *rest
