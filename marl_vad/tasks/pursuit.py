"""Simple Tag, as a team of chasers with a limited view against a scripted prey."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from marl_vad.config.settings import Table, merge
from marl_vad.config.world import RenderConfig, TaskConfig
from marl_vad.tasks.partners import BRAKING, PUSHES, push_toward
from marl_vad.tasks.scenarios import SimpleTag

PREY = np.array([[0.0, 0.0, 0.1], [0.4, 0.0, 0.3], [0.2, 0.6, 0.1], [0.2, -0.6, 0.1]], np.float32)
"""The population. Each looks so many seconds ahead at the chasers, likes circling to its left, and has some whim."""
FENCE, FENCE_COST = 0.9, 100.0
"""There are no walls, so the prey shuns any move after which it would coast past this."""
CLOSING = 15.0
"""The weight of a chaser's distance from the prey, in the shaping that the first MPE offered and JaxMARL left out."""
LEAD = 0.3
"""Seconds ahead of the prey that the expert aims."""


class Pursuit(SimpleTag):
    """Chasers with a limited view, and one network, catch a faster, scripted prey."""

    render = RenderConfig(camera="agent", size=32, view=1.2, min_radius=0.09)

    episode_length, state_in_view, reward_scale = 40, True, 0.04

    def __init__(self, config: TaskConfig) -> None:
        super().__init__(config)
        self.check_discrete()
        self.prey = self.num_agents - 1
        self.partners = (self.prey,)

    def settings(self) -> Table:
        together = {"pixel_agents": list(range(self.prey)), "share_parameters": True, "policy": {"memory": "gru"}}
        return merge(super().settings(), together, {"total_steps": 204_800})

    def bonus(self, state: Any, progress: Float[Array, ""]) -> Float[Array, " N"]:
        distances = jnp.linalg.norm(state.p_pos[: self.num_agents] - state.p_pos[self.prey], axis=-1)
        return CLOSING * (1 - distances)

    def script_start(self, key: PRNGKeyArray, state: Any, agent: int) -> Int[Array, ""]:
        return jax.random.randint(key, (), 0, len(PREY))

    def script_step(self, key: PRNGKeyArray, state: Any, memory: Array, agent: int) -> tuple[Array, Array]:
        if agent == self.prey:
            return self._flee(key, state, *jnp.asarray(PREY)[memory]), memory
        aim = state.p_pos[self.prey] + LEAD * state.p_vel[self.prey]
        return push_toward(aim, state.p_pos[agent], state.p_vel[agent] / 2), memory

    def _flee(self, key: PRNGKeyArray, state: Any, foresight: Array, circling: Array, whim: Array) -> Int[Array, ""]:
        """The move that would coast to the place that is least near the chasers."""
        env, position, velocity = self.env, state.p_pos[self.prey], state.p_vel[self.prey]
        velocities = (1 - env.damping) * velocity + env.dt * env.accel[self.prey] * PUSHES
        places = position + env.dt * velocity + BRAKING * velocities
        chasers = state.p_pos[: self.prey] + foresight * state.p_vel[: self.prey]
        danger = (1 / jnp.sqrt(((places[:, None] - chasers) ** 2).sum(-1) + 0.01)).sum(-1)
        turning = position[0] * velocities[:, 1] - position[1] * velocities[:, 0]
        outside = jnp.maximum(jnp.abs(places) - FENCE, 0).sum(-1)
        return jnp.argmax(
            circling * turning + whim * jax.random.uniform(key, danger.shape) - danger - FENCE_COST * outside
        )
