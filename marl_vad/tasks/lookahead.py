"""The expert of Simple Spread: it tries its plans in the simulator, and begins the best."""

import itertools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from marl_vad.tasks.partners import MOVES, push_toward

HORIZON = 12
"""Steps. An agent crosses the field in about as many."""

Model = Callable[[Any, Int[Array, ""]], tuple[Any, Float[Array, ""]]]
"""A state and the planner's action, to the next state and how good it is."""


def best_action(model: Model, state: Any, agent: int, landmarks: Float[Array, "L 2"]) -> Int[Array, ""]:
    """A plan is any two moves, and from then on a push toward one landmark."""
    *moves, goals = np.array(list(itertools.product(range(MOVES), range(MOVES), range(len(landmarks))))).T
    openings = np.stack(moves, -1)

    def worth(opening: Int[Array, " 2"], goal: Float[Array, " 2"]) -> Float[Array, ""]:
        def advance(state: Any, time: Array) -> tuple[Any, Array]:
            later = push_toward(goal, state.p_pos[agent], state.p_vel[agent])
            return model(state, jnp.where(time < len(opening), opening.at[time].get(mode="clip"), later))

        return jax.lax.scan(advance, state, jnp.arange(HORIZON))[1].sum()

    return jnp.asarray(openings)[jax.vmap(worth)(jnp.asarray(openings), landmarks[goals]).argmax(), 0]
