"""Tests that fail if learning breaks."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from marl_vad.algorithms.assembly import make_algorithm
from marl_vad.algorithms.mappo import valued
from marl_vad.algorithms.ppo import ppo_targets


def central(trainer, state, episodes):
    return valued(trainer.task, trainer.learners["critic"], state.params["critic"], episodes)


@pytest.mark.parametrize(
    ("algorithm", "arm", "encoder"),
    [("ippo", "vad", "slots"), ("mappo", "pixel", "cnn"), ("vdn", "pixel", "keypoints")],
)
def test_a_pixel_agent_and_its_teammate_learn_to_read_a_cue(game, trained, algorithm, arm, encoder):
    trainer, start, state = trained(game("Cue", arm, algorithm=algorithm, encoder={"kind": encoder}, total_steps=3200))
    assert trainer.evaluate(state)["return_mean"].mean() > 3.8  # with a blind agent, 3 at best
    moved = jax.tree.map(lambda old, new: np.abs(new - old).max(), start.params, state.params)
    assert max(jax.tree.leaves(moved["agent_0"]["encoder"])) > 1e-3


def test_an_algorithm_from_outside_learns_beside_a_partner_that_does_not(game, trained, root):
    trainer, start, state = trained(game("Led", "state", algorithm=f"{root}/baselines/a2c.py:A2C", total_steps=3200))
    assert list(state.learners) == ["agent_0"]
    before, after = (trainer.evaluate(each)["return_mean"].mean() for each in (start, state))
    assert before == pytest.approx(3, abs=0.25) and after > 3.8


@pytest.mark.parametrize(("algorithm", "cut"), [("ippo", {"rollout_length": 3}), ("mappo", {}), ("vdn", {})])
def test_values_are_learned_where_episodes_end_at_different_times(game, trained, algorithm, cut):
    trainer, _, state = trained(game("Fuse", "state", algorithm=algorithm, ppo={"gamma": 0.5}, total_steps=6400, **cut))
    episodes = trainer.play(state, jnp.arange(16))
    values = trainer.side(episodes, 0).values
    if algorithm == "mappo":
        values = central(trainer, state, episodes).values[..., 1]
    if algorithm == "vdn":
        steps = (own.replay(state.params[name], episodes.sides[name])[1] for name, own in trainer.learners.items())
        values = sum(step.outputs.q.max(-1)[..., 0] for step in steps)
    starts = np.asarray(episodes.states[0])
    assert set(starts) == {0, 1, 2}
    np.testing.assert_allclose(values[0], 1 + starts / 2, atol=0.05)
    scores = trainer.evaluate(state)
    np.testing.assert_array_equal(scores["return_mean"][:16], np.array([1, 2, 4])[starts])
    np.testing.assert_array_equal(scores["episode_length"], scores["return_mean"])


def test_mappo_gives_each_actor_the_advantages_of_its_own_column_of_the_central_critic(game, monkeypatch):
    config = game("Dice", "state", algorithm="mappo", ppo={"gamma": 0.5, "gae_lambda": 1.0})
    trainer, given = make_algorithm(config), []

    def record(objective, learner, state, experience, values, key, progress):
        given.append(ppo_targets(experience, values, learner).advantages)
        return state, {}

    monkeypatch.setattr(trainer, "compiled", lambda *_: record)
    state = trainer.init(0)
    episodes = trainer.play(state, jnp.arange(16))
    trainer.learn(state, episodes, dict.fromkeys(trainer.learners), 0.0)
    values, rewards = np.array(central(trainer, state, episodes).values), np.array(episodes.rewards)
    assert np.abs(values[..., 0] - values[..., 1]).min() > 1e-4
    for agent in (0, 1):  # at λ = 1: the discounted rewards and last value, less the first value
        expected = [1, 0.5, 0.25, 0.125] @ rewards[..., agent] + values[4, :, agent] / 16 - values[0, :, agent]
        np.testing.assert_allclose(given[agent][0], expected, atol=1e-5)
