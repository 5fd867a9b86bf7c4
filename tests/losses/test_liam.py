import jax
import numpy as np
import pytest

from marl_vad import Clip
from marl_vad.algorithms.assembly import make_algorithm
from marl_vad.losses.liam import OthersModel


def test_a_model_that_knows_nothing_pays_chance_for_the_actions_and_their_size_for_the_observations():
    actions, observations = np.eye(5)[np.zeros((3, 2, 2), int)], np.full((3, 2, 2, 4), 2.0)
    known = {"belief": np.ones((3, 2, 6)), "others_actions": actions, "others_observations": observations}
    clip, key, loss = Clip(np.ones((3, 2, 1, 6)), **known), jax.random.key(0), OthersModel(weight=0.5)
    total, terms = loss.apply(jax.tree.map(np.zeros_like, loss.init(key, clip, key)), clip, key)
    assert (
        terms == pytest.approx({"action_error": np.log(5), "observation_error": 8}) and total == sum(terms.values()) / 2
    )


def test_it_is_privileged_and_given_what_the_others_observe(smoke):
    trainer = make_algorithm(smoke("liam-cnn", task="centred"))
    episodes = trainer.play(trainer.init(0), np.arange(trainer.play_size))
    velocities = trainer.side(episodes, 0).others_observations[..., :2]
    np.testing.assert_array_equal(velocities, episodes.states.p_vel[:, :, 1:3])
    assert trainer.facts["privileged"]
