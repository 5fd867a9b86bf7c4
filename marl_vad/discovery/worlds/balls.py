"""Agents among objects that move too, all drawn alike: two agents, or three in novel scenes.

One ball lies in the first agent's way and is pushed, by JaxMARL's physics. One drifts and bounces off the edges.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from marl_vad.discovery.worlds.catalogue import LENGTH
from marl_vad.discovery.worlds.mpe import VIEW, revealed, steer
from marl_vad.discovery.worlds.recording import Recording, record
from marl_vad.rendering.scene import BLUE, CYAN, GREEN, MAGENTA, RED, YELLOW
from marl_vad.tasks.library import jaxmarl

RADIUS = 0.13
PATIENCE = 4
"""Steps after which an agent makes for a new place."""
DRIFT = (0.06, 0.16)
"""The range of the drifting ball's speed, per step. It spans the agents' mean speed."""


def play(key: PRNGKeyArray, novel: bool) -> Recording:
    """A goal is the quadrant of the place that the agent makes for."""
    count = 3 if novel else 2
    with jax.ensure_compile_time_eval():
        everything = jnp.ones(count + 1, bool)
        options = {
            "rad": RADIUS * everything,
            "moveable": everything,
            "collide": everything,
            "max_speed": -1.0 * everything,
        }
        env = jaxmarl.environments.SimpleMPE(num_agents=count, num_landmarks=1, **options)
    start_key, place_key, side_key, drift_key, speed_key, colour_key = jax.random.split(key, 6)
    state = env.reset(start_key)[1]
    starts = 0.9 * state.p_pos[:count]
    ball = starts[0] + 0.4 * _unit(0.5 * jax.random.normal(side_key, (2,)) - starts[0])
    state = state.replace(p_pos=jnp.concatenate([starts, ball[None]]))
    places = jax.random.uniform(place_key, (LENGTH // PATIENCE, count, 2), minval=-0.9, maxval=0.9)
    places = jnp.repeat(places.at[0, 0].set(2 * ball - starts[0]), PATIENCE, 0)

    def step(state: Any, targets: Array) -> tuple[Any, tuple]:
        actions = steer(state.p_pos[:count], state.p_vel[:count], targets)
        return env.step_env(key, state, dict(zip(env.agents, actions, strict=True)))[1], (state.p_pos, actions)

    _, (position, actions) = jax.lax.scan(step, state, places)
    origin, direction = jax.random.uniform(drift_key, (2, 2), minval=-1)
    speed = jax.random.uniform(speed_key, minval=DRIFT[0], maxval=DRIFT[1])
    unfolded = origin + speed * _unit(direction) * jnp.arange(LENGTH)[:, None]
    drifter = jnp.abs((unfolded - 1) % 4 - 2) - 1  # folded back at -1 and 1
    position = jnp.concatenate([position, drifter[:, None]], 1) / VIEW
    colour = jax.random.permutation(colour_key, jnp.array([RED, GREEN, BLUE, YELLOW, MAGENTA, CYAN]))[: count + 2]
    goals = 2 * (places[..., 1] < 0) + (places[..., 0] > 0)
    return record(("disc",) * (count + 2), position, jnp.array(RADIUS / VIEW), colour, revealed(actions), goals)


def _unit(vector: Array) -> Array:
    return vector / (jnp.linalg.norm(vector) + 1e-9)
