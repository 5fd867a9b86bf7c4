"""The fixed partners of Simple Spread."""

import itertools

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

LEARNER_WEIGHT = 100
"""Agent 0's distance counts this many times, so that the partners leave it its nearest landmark."""
BRAKING = 0.4
"""Seconds ahead that a partner looks, at its present velocity."""
CLOSE_ENOUGH = 0.1
MOVES, STAY = 5, 0
"""An agent stays, or pushes in one of four directions."""
PUSHES = np.array([[0, 0], [-1, 0], [1, 0], [0, -1], [0, 1]], np.float32)


def competent_actions(
    position: Float[Array, "N 2"],
    velocity: Float[Array, "N 2"],
    landmarks: Float[Array, "N 2"],
    learner_weight: float = LEARNER_WEIGHT,
) -> Int[Array, " N"]:
    """Share out the landmarks at the least total distance, and make for them."""
    count = len(position)
    assignments = np.eye(count, dtype=np.float32)[list(itertools.permutations(range(count)))]  # P agent landmark
    distances = jnp.sqrt(((position[:, None] - landmarks) ** 2).sum(-1)).at[0].multiply(learner_weight)
    best = jnp.asarray(assignments)[(assignments * distances).sum((1, 2)).argmin()]
    return push_toward((best[..., None] * landmarks).sum(1), position, velocity)


def push_toward(
    goal: Float[Array, "*batch 2"], position: Float[Array, "*batch 2"], velocity: Float[Array, "*batch 2"]
) -> Int[Array, "*batch"]:
    """Push along the axis with the further to go."""
    x, y = jnp.unstack(goal - position - BRAKING * velocity, axis=-1)
    push = jnp.where(jnp.abs(x) > jnp.abs(y), 1 + (x > 0), 3 + (y > 0))  # 1 is -x, 2 is +x, 3 is -y, 4 is +y
    return jnp.where(jnp.maximum(jnp.abs(x), jnp.abs(y)) < CLOSE_ENOUGH, STAY, push)
