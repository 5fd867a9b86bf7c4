import distrax
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from marl_vad.algorithms.ppo import Targets, minibatches, normalised, ppo_loss
from marl_vad.algorithms.settings import PPOConfig


@pytest.mark.parametrize(("clip_value", "value_loss"), [(False, 0.0), (True, 0.5 * 0.8**2)])
def test_the_loss_by_hand(clip_value, value_loss):
    """A fair coin, whose outcomes had the chances 1/4, 1/4 and 1: the ratios are 2, 2 and 1/2."""
    config = PPOConfig(clip=0.2, clip_value=clip_value, value_weight=0.5, entropy_weight=0.1)
    ones, old = jnp.ones((1, 3)), jnp.log(jnp.array([[0.25, 0.25, 1]] * 2))
    targets = Targets(jnp.zeros((2, 3), int), old, 0 * ones, jnp.array([[1, -1, -1.0]]), ones, None)
    loss, terms = ppo_loss(config, (distrax.Categorical(jnp.zeros((2, 3, 2))), jnp.ones((2, 3))), targets)
    assert terms["policy_loss"] == pytest.approx(-(1.2 - 2 - 0.8) / 3)
    assert loss == pytest.approx(1.6 / 3 + 0.5 * value_loss - 0.1 * np.log(2))


def test_a_row_that_was_not_played_leaves_the_advantages_alone():
    targets = Targets(None, None, None, jnp.array([[1.0, 3, 50]]), None, jnp.array([[1.0, 1, 0]]))
    np.testing.assert_allclose(normalised(targets).advantages[0, :2], [-1, 1], atol=1e-6)


def test_every_epoch_uses_every_episode_once_in_another_order():
    first, second = minibatches(jax.random.key(0), 24, PPOConfig(epochs=2, minibatches=3)).reshape(2, 24).tolist()
    assert sorted(first) == sorted(second) == list(range(24)) and first != second
