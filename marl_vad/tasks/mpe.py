"""A JaxMARL MPE scenario as a task. The physics and rewards are JaxMARL's own."""

from collections.abc import Sequence
from typing import Annotated, Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, PRNGKeyArray
from pydantic import Field

from marl_vad.config.settings import Table, UsageError, merge
from marl_vad.config.world import RenderConfig, TaskConfig
from marl_vad.rendering.scene import Scene
from marl_vad.tasks.camera import Camera
from marl_vad.tasks.interface import Entities, Task, Whereabouts
from marl_vad.tasks.library import jaxmarl

UNSEEN = 1.0
"""The corner of the frame, where a thing out of view is put, with no colour."""


class MPE(Task):
    """An MPE scenario. Agents are numbered in JaxMARL's order."""

    settings_table = ""

    num_agents: Annotated[int, Field(ge=1, le=16)] = 3
    """How many agents play. Each scenario brings its own number."""
    continuous: bool = False
    """Continuous actions instead of discrete ones."""
    render: RenderConfig = RenderConfig()

    jaxmarl_id: ClassVar[str]
    hides_entities: ClassVar[bool] = False
    """Whether an agent's observation sometimes leaves out entities that a frame must then hide too."""
    state_in_view: ClassVar[bool] = False
    """Whether the `state` arm is told only of the things whose centres are in the frame."""
    episode_length, reward_shift, reward_scale = 26, 0.7, 0.3
    action_lag = 1
    """MPE integrates position before velocity."""

    def __init__(self, config: TaskConfig) -> None:
        super().__init__(config)
        env: Any = jaxmarl.make(self.jaxmarl_id, **self.options())
        if self.num_agents != len(env.agents):
            raise UsageError(f"num_agents must be {len(env.agents)} in {config.task}")
        self.env, self.num_things, self.shows_self = env, env.num_entities, self.render.own_colour

    def options(self) -> dict[str, Any]:
        """JaxMARL's arguments."""
        return {"action_type": "Continuous" if self.continuous else "Discrete"}

    def settings(self) -> Table:
        return merge(super().settings(), {"policy": {"past_actions": True}})

    def at_least(self, agents: int) -> None:
        if self.num_agents < agents:
            raise UsageError(f"num_agents must be at least {agents} in {self.config.task}")

    def check_discrete(self) -> None:
        if self.continuous:
            raise UsageError("fixed partners and the expert need discrete actions")

    @staticmethod
    def listeners(num_agents: int) -> range:
        """The agents that need messages or secrets, which no frame can show."""
        return range(0)

    @classmethod
    def camera_of(cls, env: Any, agent: int, config: RenderConfig, decoys: int = 0) -> Camera:
        if agent in cls.listeners(len(env.agents)):
            raise UsageError(
                f"frames can't serve agent {agent} of {cls.jaxmarl_id}: it needs messages that no picture shows"
            )
        return Camera(env, agent, config, cls.hides_entities, decoys)

    def camera(self, agent: int) -> Camera:
        return self.camera_of(self.env, agent, self.render)

    def num_actions(self, agent: int) -> int:
        space = self.env.action_space(self.env.agents[agent])
        return space.shape[0] if self.continuous else int(space.n)

    def reset(self, key: PRNGKeyArray) -> Any:
        return self.env.reset(key)[1]

    def step(self, key: PRNGKeyArray, state: Any, actions: Sequence[Array]) -> tuple[Any, Float[Array, " N"]]:
        """Its noise is multiplied by zero, and drawing that takes a third of a step. So the key is a constant."""
        return self.step_with(jax.random.key(0), state, actions)

    def step_with(self, key: PRNGKeyArray, state: Any, actions: Sequence[Array]) -> tuple[Any, Float[Array, " N"]]:
        """JaxMARL's step. Continuous actions run from -1 to 1."""
        if self.continuous:
            actions = [jnp.clip((action + 1) / 2, 0, 1) for action in actions]
        _, state, rewards, _, _ = self.env.step_env(key, state, dict(zip(self.env.agents, actions, strict=True)))
        return state, jnp.stack([jnp.squeeze(rewards[name]) for name in self.env.agents]).astype(jnp.float32)

    def observe(self, state: Any, agent: int) -> Float[Array, " F"]:
        return self.env.get_obs(state)[self.env.agents[agent]].astype(jnp.float32)

    def picture(self, state: Any, agent: int) -> Scene:
        return self.camera(agent).scene(state)

    def whereabouts(self, state: Any, agent: int) -> Whereabouts:
        reach = max(float(np.asarray(self.env.rad)[agent]), self.render.min_radius)
        return Whereabouts(state.p_pos / self.render.view, self.render.view, reach)

    def disc_radii(self, agent: int) -> Sequence[float]:
        return self.camera(agent).radius.tolist()

    def entities(self, state: Any, agent: int) -> Entities | None:
        if agent in self.listeners(self.num_agents):
            return None
        camera = self.camera(agent)
        scene = camera.scene(state)
        things = jnp.concatenate([scene.position, camera.velocity(state), scene.colour], -1)
        if self.state_in_view:
            origin = scene.origin(self.render.camera)
            away = jnp.zeros(things.shape[1]).at[:2].set(origin + UNSEEN)
            things = jnp.where((jnp.abs(scene.position - origin) < 1).all(-1, keepdims=True), things, away)
        real = camera.order < self.env.num_entities  # an agent that reads state is not fooled by decoys
        return things if real.all() else things[real], jnp.asarray(camera.order[real] == agent, jnp.float32)

    def metrics(self, states: Any, played: Bool[Array, " T"]) -> dict[str, Float[Array, ""]]:
        return {
            "landmarks_covered": self._landmarks_covered(jax.tree.map(lambda x: x[-1], states)),
            "collisions": jax.vmap(self._collisions)(states).sum(),
        }

    def _landmarks_covered(self, state: Any) -> Float[Array, ""]:
        """How many landmarks have their centre under an agent."""
        return self.covered(state, self.env.rad[: self.num_agents]).sum().astype(jnp.float32)

    def covered(self, state: Any, radius: Any) -> Bool[Array, " landmarks"]:
        offsets = state.p_pos[-self.env.num_landmarks :, None] - state.p_pos[: self.num_agents]
        return ((offsets**2).sum(-1) < radius**2).any(-1)

    def _collisions(self, state: Any) -> Float[Array, ""]:
        """How many pairs of solid agents overlap."""
        n = self.num_agents
        position, radius, solid = state.p_pos[:n], self.env.rad[:n], self.env.collide[:n]
        touching = ((position[:, None] - position) ** 2).sum(-1) < (radius[:, None] + radius) ** 2
        return jnp.triu(touching & solid[:, None] & solid, 1).sum().astype(jnp.float32)
