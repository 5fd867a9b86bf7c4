"""Pixels for chosen agents of any JaxMARL environment."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, PRNGKeyArray

from marl_vad.config.world import FrameConfig, RenderConfig
from marl_vad.rendering.backgrounds import Backdrop, make_background
from marl_vad.rendering.frames import Frames
from marl_vad.rendering.render import render
from marl_vad.rendering.scene import Scene
from marl_vad.tasks import overcooked, recipe, scenarios, smax, spread
from marl_vad.tasks.library import JaxMARLWrapper, jaxmarl
from marl_vad.tasks.mpe import MPE

Observations = dict[str, Any]
SCENARIOS: dict[str, type[MPE]] = {
    name: kind for name, kind in (vars(scenarios) | vars(spread)).items() if hasattr(kind, "jaxmarl_id")
}
"""By the name of JaxMARL's class, without its MPE."""
GAMES = {"Overcooked": overcooked.draw_room, "OvercookedV2": recipe.draw_kitchen}
GAMES |= dict.fromkeys(("SMAX", "HeuristicEnemySMAX", "LearnedPolicyEnemySMAX"), smax.draw_battle)
BACKDROP = 2**31
"""The stream of a key that chooses a background, so that the game goes as it would without."""


@struct.dataclass
class Staged:
    """The state of a game on a background that varies. The game's own fields can be read from it."""

    game: Any
    backdrop: Backdrop

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "game"), name)


class PixelWrapper:
    """An environment whose chosen agents observe uint8 frames, by default 64×64. Everything else passes through.

    JaxMARL's own wrappers go around it. One that reads the vectors, as for a central critic, goes inside it.
    """

    def __init__(
        self,
        env: Any,
        agents: Sequence[str | int] = (0,),
        config: RenderConfig = RenderConfig(),  # noqa: B008
        patches: bool = False,
        draw: Callable[[Any, int], Scene | Array] | None = None,
    ) -> None:
        """MPE, Overcooked and SMAX are built in. For another game, `draw(state, agent)` gives a `Scene` or pixels.

        With `patches`, MPE's frames on black come as their lit `Patches`, which is faster for the light encoder.
        """
        agents = [agents] if isinstance(agents, str | int) else agents
        numbers = {key: number for number, name in enumerate(env.agents) for key in (number, name)}
        if unknown := [agent for agent in agents if agent not in numbers]:
            raise ValueError(f"no agent {unknown[0]!r}; choose from {', '.join(env.agents)}")
        self._env, self._config, self._patches = env, config, patches
        self._background, bare = make_background(config.narrowed(FrameConfig)), _innermost(env)
        game = type(bare).__name__
        scenario = None if draw else SCENARIOS.get(game.replace("MPE", ""))
        if patches and not (scenario and config.on_black):
            raise ValueError("patches are for MPE on a black background")
        if not (draw or scenario or game in GAMES):
            raise ValueError(f"PixelWrapper can't draw a {game}; give it draw=")

        def drawing(agent: int) -> Callable[[Any], Any]:
            if scenario:
                camera = scenario.camera_of(bare, agent, config)
                return camera.patches if patches else camera.scene
            return lambda state: (draw or functools.partial(GAMES[game], bare))(state, agent)

        self._drawings = {env.agents[numbers[agent]]: drawing(numbers[agent]) for agent in agents}
        first = jax.eval_shape(self.reset, jax.random.key(0))[0]
        sides = {agent: (*first[agent].shape[:2], 3) for agent in self._drawings}
        self._spaces = {agent: jaxmarl.environments.spaces.Box(0, 255, own, jnp.uint8) for agent, own in sides.items()}
        self.observation_spaces = env.observation_spaces | self._spaces

    def __getattr__(self, name: str) -> Any:
        """The game's own methods, such as `get_avail_actions`, are given its own state."""
        own = getattr(object.__getattribute__(self, "_env"), name)
        if self._config.is_plain or not callable(own):
            return own
        return lambda *arguments, **named: own(*map(_game, arguments), **named)

    def observation_space(self, agent: str = "") -> Any:
        return self._spaces.get(agent or self._env.agents[0]) or self._env.observation_space(agent)

    def get_obs(self, state: Any) -> Observations:
        return self._env.get_obs(_game(state)) | self._frames(state)

    def frame(self, state: Any, agent: str) -> Frames:
        """What a pixel agent sees. A replay buffer can store states, and draw frames when it samples."""
        config, picture = self._config, self._drawings[agent](getattr(_game(state), "env_state", _game(state)))
        if isinstance(picture, Scene):
            backdrop = state.backdrop if isinstance(state, Staged) else None
            return render(picture.through(config.camera), config.size, self._background, backdrop)
        if self._patches:
            return picture
        if getattr(picture, "shape", ())[2:] != (3,) or picture.dtype != jnp.uint8:
            raise ValueError(f"draw must return a marl_vad.Scene, or H W 3 pixels as uint8; got {picture}")
        if config.narrowed(FrameConfig) != FrameConfig():
            raise ValueError("draw makes its own pixels, so their size, camera and background can't be set")
        return picture

    def reset(self, key: PRNGKeyArray) -> tuple[Observations, Any]:
        observations, game = self._env.reset(key)
        state = game if self._config.is_plain else Staged(game, self._first_backdrop(key))
        return observations | self._frames(state), state

    def step(self, key: PRNGKeyArray, state: Any, actions: dict[str, Array], reset_state: Any = None) -> tuple:
        given = [] if reset_state is None else [_game(reset_state)]
        return self._after(key, state, self._env.step(key, _game(state), actions, *given), restarts=True)

    def step_env(self, key: PRNGKeyArray, state: Any, actions: dict[str, Array]) -> tuple:
        return self._after(key, state, self._env.step_env(key, _game(state), actions), restarts=False)

    def _after(self, key: PRNGKeyArray, before: Any, stepped: tuple, restarts: bool) -> tuple:
        observations, state, rewards, dones, info = stepped
        if isinstance(before, Staged):
            later, anew = Backdrop(before.backdrop.pattern, before.backdrop.time + 1), dones["__all__"] & restarts
            state = Staged(state, jax.tree.map(functools.partial(jnp.where, anew), self._first_backdrop(key), later))
        return observations | self._frames(state), state, rewards, dones, info

    def _first_backdrop(self, key: PRNGKeyArray) -> Any:
        return self._background.first_backdrop(jax.random.fold_in(key, BACKDROP))

    def _frames(self, state: Any) -> Observations:
        return {agent: self.frame(state, agent) for agent in self._drawings}


def _game(state: Any) -> Any:
    return state.game if isinstance(state, Staged) else state


def _innermost(env: Any) -> Any:
    return _innermost(env._env) if isinstance(env, JaxMARLWrapper) else env
