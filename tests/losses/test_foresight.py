import jax.numpy as jnp
import numpy as np
import pytest

from marl_vad import Clip
from marl_vad.losses.foresight import Foresight


def test_each_step_of_the_horizon_costs_the_log_of_its_miss():
    """One slot moves 0.1 to the right a step, and the guess is always 0.1. The other is padding."""
    slots = jnp.zeros((4, 1, 2, 5)).at[..., 0].set(jnp.arange(4)[:, None, None] * jnp.array([0.1, 7]))
    clip = Clip(slots, present=jnp.ones((4, 1, 2), bool).at[..., 1].set(False), context=jnp.ones((4, 1, 2, 1)))
    guess = {"kernel": jnp.zeros((1, 5, 2)), "bias": jnp.zeros((5, 2)).at[:, 0].set(0.1)}
    assert Foresight(5).apply({"params": {"DenseGeneral_0": guess}}, clip) == pytest.approx(np.log(1 * 2 * 5), 1e-4)
