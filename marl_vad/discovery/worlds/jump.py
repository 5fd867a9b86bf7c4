"""A ball arcs over a wall to its goal (thesis, section 4.1.5). Novel scenes have no wall, and it goes straight."""

import jax
import jax.numpy as jnp
from jaxtyping import PRNGKeyArray

from marl_vad.discovery.worlds.catalogue import LENGTH
from marl_vad.discovery.worlds.recording import Recording, record
from marl_vad.rendering.scene import BLUE, GREEN, RED

GROUND, RADIUS = -0.6, 0.09
WAIT, FLIGHT = 1, 12
"""Steps before the ball sets off, and steps on its way."""
HEIGHTS, CLEARANCE = (0.04, 0.65), 0.3
"""The range of the wall's height, from about one pixel; and the share of it by which the ball clears it."""
TALL, MARGIN = 0.15, 0.2
"""With a fixed margin: the lowest wall, and that margin."""


def play(key: PRNGKeyArray, novel: bool, fixed_margin: bool = False) -> Recording:
    """Actions are 0 level, 1 down and 2 up. Goals are 0 left and 1 right."""
    side_key, place_key = jax.random.split(key)
    rightward = jax.random.bernoulli(side_key)
    lowest, highest = jnp.array([-0.85, 0.5, TALL if fixed_margin else HEIGHTS[0]]), jnp.array([-0.5, 0.85, HEIGHTS[1]])
    start, goal, wall = jax.random.uniform(place_key, (3,), minval=lowest, maxval=highest)
    end, wall = goal - 2 * RADIUS, wall * (not novel)
    way = jnp.clip((jnp.arange(LENGTH + 1) - WAIT) / FLIGHT, 0, 1)
    height = (wall + (MARGIN if fixed_margin else CLEARANCE * wall)) * (not novel) * 4 * way * (1 - way)
    ball = jnp.stack([start + (end - start) * way, GROUND + RADIUS + height], -1)[:-1]
    still = jnp.array([[goal, GROUND + RADIUS], [(start + end) / 2, GROUND + wall / 2]])
    position = jnp.concatenate([ball[:, None], jnp.broadcast_to(still, (LENGTH, 2, 2))], 1)
    position = position.at[..., 0].multiply(jnp.where(rightward, 1, -1))
    size = jnp.array([[RADIUS, RADIUS], [RADIUS, RADIUS], [0.04 * (not novel), wall / 2]])
    rise = jnp.diff(height)[:, None]
    actions = (rise < 0) + 2 * (rise > 0)
    return record(("disc", "box", "box"), position, size, jnp.array([RED, GREEN, BLUE]), actions, rightward.astype(int))
