"""JaxMARL's Simple Spread: two agents and landmarks, or three of each in novel scenes."""

import itertools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from marl_vad.config.run import task_config
from marl_vad.discovery.worlds.catalogue import LENGTH
from marl_vad.discovery.worlds.recording import Recording, record
from marl_vad.rendering.scene import GREEN, RED
from marl_vad.tasks.interface import make_task
from marl_vad.tasks.mpe import MPE

VIEW = 1.2
LANDMARK_RADIUS = 0.08
PUSHES = np.array([[0, 0], [-1, 0], [1, 0], [0, -1], [0, 1]])
COAST, PUSH = 0.27, 0.11
"""How far, in the next four steps, a unit of speed carries an agent, and how far one push does."""


def steer(
    position: Float[Array, "N 2"], velocity: Float[Array, "N 2"], target: Float[Array, "N 2"]
) -> Int[Array, " N"]:
    """The action that leaves each agent nearest to its target a few steps on."""
    miss = (position + COAST * velocity - target)[:, None] + PUSH * PUSHES
    return (miss**2).sum(-1).argmin(-1)


def revealed(actions: Int[Array, "T N"]) -> Int[Array, "T N"]:
    """For each frame, the action that it and the next one show."""
    return jnp.pad(actions[: -MPE.action_lag], ((MPE.action_lag, 0), (0, 0)))


def play(key: PRNGKeyArray, novel: bool) -> Recording:
    """A goal is the place of the agent's landmark among all, from left to right."""
    count = 3 if novel else 2
    with jax.ensure_compile_time_eval():
        world: Any = make_task(task_config({"task": "simple_spread", "num_agents": count}))
    assignments = jnp.array(list(itertools.permutations(range(count))))

    def step(state: Any, _: None) -> tuple[Any, tuple]:
        agents, landmarks = jnp.split(state.p_pos, 2)
        landmarks = landmarks[landmarks[:, 0].argsort()]
        goals = assignments[jnp.linalg.norm(agents - landmarks[assignments], axis=-1).sum(-1).argmin()]
        actions = steer(agents, state.p_vel[:count], landmarks[goals])
        return world.step(key, state, list(actions))[0], (state.p_pos, actions, goals)

    _, (position, actions, goals) = jax.lax.scan(step, world.reset(key), length=LENGTH)
    size = jnp.maximum(world.env.rad, LANDMARK_RADIUS)[:, None] / VIEW
    colour = jnp.array([RED] * count + [GREEN] * count)
    return record(("disc",) * 2 * count, position / VIEW, size, colour, revealed(actions), goals)
