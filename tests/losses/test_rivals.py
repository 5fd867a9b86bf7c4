import jax
import jax.numpy as jnp
import numpy as np
import pytest

from marl_vad import Clip
from marl_vad.losses.rivals import InverseDynamics, NextFrame, Reconstruction, RewardPrediction, SelfPredictive

KEY = jax.random.key(0)
SLOTS = jax.random.normal(KEY, (6, 1, 3, 5))
FRAMES = jax.random.uniform(KEY, (6, 1, 8, 8, 3))
ACTIONS = jax.nn.one_hot(jnp.array([[0], [1], [2], [3], [4], [0]]), 5)
CLIP = Clip(SLOTS, FRAMES, actions=ACTIONS, action_lag=1)


def steps_that_matter(loss, field, clip=CLIP):
    params = jax.jit(loss.init)(KEY, clip, KEY)
    grads = jax.jit(jax.grad(lambda x: loss.apply(params, clip.replace(**{field: x}), KEY)[0]))(getattr(clip, field))
    return [step for step, grad in enumerate(grads) if np.abs(grad).max() > 0]


def test_causes_allow_for_the_lag_and_stop_at_resets():
    actions, known = CLIP.replace(first=jnp.arange(6)[:, None] == 3).causes()
    assert known[:, 0].tolist() == [False, True, True, False, True]
    assert actions[known].argmax(-1).tolist() == [0, 1, 3]


def test_recon_explains_each_frame_by_its_own_slots():
    assert steps_that_matter(Reconstruction(), "frames") == steps_that_matter(Reconstruction(), "slots") == [*range(6)]


def test_savi_explains_the_next_frame_without_seeing_the_next_slots():
    assert steps_that_matter(NextFrame(), "frames") == [1, 2, 3, 4, 5]
    assert steps_that_matter(NextFrame(), "slots") == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("loss", [InverseDynamics(), SelfPredictive()])
def test_only_actions_that_show_in_the_frames_are_used(loss):
    assert steps_that_matter(loss, "actions") == [0, 1, 2, 3]


def test_spr_sums_cosine_distances_to_the_targets_over_its_horizon():
    loss, clip = (
        SelfPredictive(steps=2),
        CLIP.replace(targets=jnp.ones((6, 1, 3, 32))),
    )
    params = jax.tree.map(jnp.zeros_like, jax.eval_shape(loss.init, KEY, clip, KEY))
    params["params"]["prediction"]["Dense_0"]["bias"] = -jnp.ones(32)
    assert jax.jit(loss.apply)(params, clip, KEY)[0] == pytest.approx(2 + 2, abs=1e-4)
    assert steps_that_matter(loss, "targets", clip) == []


def test_spr_drops_half_of_flat_features_and_compares_them_with_no_projection_of_its_own():
    ones = jnp.ones((2, 1, 1, 1000))
    loss, clip = SelfPredictive(), Clip(ones, actions=ACTIONS[:2], targets=ones)
    params = jax.tree.map(jnp.zeros_like, jax.eval_shape(loss.init, KEY, clip, KEY))
    params["params"]["prediction"]["Dense_0"]["kernel"] = jnp.eye(1000)
    assert "projection" not in params["params"]
    assert loss.apply(params, clip, KEY)[0] == pytest.approx(1 - 0.5**0.5, abs=0.04)


@pytest.mark.parametrize(("discrete", "expected"), [(True, np.log(5)), (False, 0.5)])
def test_an_untrained_inverse_model_guesses_at_chance(discrete, expected):
    loss, clip = InverseDynamics(), CLIP.replace(discrete=discrete)
    params = jax.tree.map(jnp.zeros_like, jax.eval_shape(loss.init, KEY, clip, KEY))
    assert jax.jit(loss.apply)(params, clip, KEY)[1]["action_error"] == pytest.approx(expected)


def test_reward_prediction_squashes_rewards_and_skips_an_episode_s_last_row():
    rewards = jnp.array([np.e - 1, 1 - np.e, 99, np.e**3 - 1, 0, 99])[:, None]
    loss, clip = RewardPrediction(), CLIP.replace(rewards=rewards, first=jnp.arange(6)[:, None] == 3)
    params = jax.tree.map(jnp.zeros_like, jax.eval_shape(loss.init, KEY, clip, KEY))
    assert jax.jit(loss.apply)(params, clip, KEY)[0] == pytest.approx(0.5 * (1 + 1 + 9 + 0) / 4)
