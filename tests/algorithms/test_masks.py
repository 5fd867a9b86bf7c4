import distrax
import jax.numpy as jnp
import numpy as np
import pytest

import marl_vad
from marl_vad.algorithms.assembly import make_algorithm

TEAM = {"pixel_agents": [0, 1], "share_parameters": True, "policy": {"memory": "none"}}


class Careless(marl_vad.IPPO):
    """It explores with no thought for the mask."""

    uses_states = True

    @staticmethod
    def behaviour(policy, exploration):
        return distrax.Categorical(logits=jnp.zeros_like(policy.logits))


def recording(trainer):
    """The episodes that it learns from."""
    seen, learn = [], trainer.learn
    trainer.uses_states, trainer.learn = True, lambda *given: seen.append(given[1]) or learn(*given)
    return seen


@pytest.mark.parametrize("algorithm", ["ippo", "mappo", "vdn", "qmix"])
def test_no_action_is_taken_or_valued_that_is_ruled_out(game, algorithm):
    """Each agent sees the state only in its mask. By the rules, a step is worth 1, and an endless episode 2."""
    config = game("Forbidden", "blind", algorithm=algorithm, ppo={"gamma": 0.5}, total_steps=3200, **TEAM)
    trainer = make_algorithm(config)
    seen, state = recording(trainer), trainer.init(0)
    for _ in range(config.num_updates):
        state, _ = trainer.update(state)
    last = trainer.play(state, jnp.arange(16))
    assert all((own != episodes.states).all() for episodes in [*seen, last] for own in episodes.actions)
    assert 3.8 < trainer.evaluate(state)["return_mean"].mean() <= 4
    if algorithm in ("vdn", "qmix"):
        sides = last.sides | {
            name: last.central(trainer.task) for name in trainer.learners.keys() - trainer.team.keys()
        }
        outputs = {
            name: own.replay(state.params[name], sides[name])[1].outputs for name, own in trainer.learners.items()
        }
        value = trainer.replay.team_value(outputs, {"agent_0": outputs["agent_0"].q.argmax(-1)})
        assert np.mean(value[0]) == pytest.approx(2, abs=0.25)  # exploring costs the traces a little


def test_nor_by_an_algorithm_that_ignores_the_mask(game):
    trainer = make_algorithm(game("Forbidden", "blind", algorithm=f"{__file__}:Careless", **TEAM))
    episodes = trainer.play(trainer.init(0), jnp.arange(16))
    assert set(np.ravel((episodes.actions[0] - episodes.states) % 3).tolist()) == {1, 2}
    np.testing.assert_allclose(episodes.sides["agent_0"].log_probs, np.log(0.5), rtol=1e-6)


def test_a_script_keeps_its_own_state_for_an_episode(game):
    trainer = make_algorithm(game("Stubborn", "blind", rollout_length=3))
    seen, state = recording(trainer), trainer.init(0)
    for _ in range(2):
        state, _ = trainer.update(state)
    actions = np.concatenate([seen[0].actions[1][:-1], seen[1].actions[1]])  # an episode's five rows, and two more
    assert (np.diff(actions[:5], axis=0) != 0).all() and (actions[5] != actions[6]).all()
    assert 0 < actions[0].mean() < 1 and 0 < (actions[5] == actions[0]).mean() < 1
