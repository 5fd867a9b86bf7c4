"""Whole teams on pixels, with shared weights and a memory."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from marl_vad.algorithms.assembly import make_algorithm

TEAM = {"pixel_agents": [0, 1], "share_parameters": True}


@pytest.mark.parametrize("algorithm", ["ippo", "qmix"])
@pytest.mark.parametrize("memory", ["gru", "none"])
def test_two_agents_on_pixels_recall_a_cue_only_with_a_memory(game, trained, algorithm, memory):
    config = game("Recall", "cnn", algorithm=algorithm, policy={"memory": memory}, total_steps=4800, **TEAM)
    trainer, _, state = trained(config)
    assert trainer.team["agent_0"].agents == (0, 1) and len(trainer.team) == 1
    earned = trainer.evaluate(state)["return_mean"].mean()
    assert earned > 0.95 if memory == "gru" else earned == pytest.approx(0.5, abs=0.19)  # 3 standard errors


def test_a_team_learns_on_what_it_acted_on_across_rollouts_and_resets(game):
    """The second rollout begins in the middle of an episode, with a memory that isn't blank."""
    config = game("Recall", "cnn", policy={"memory": "gru"}, rollout_length=3, ppo={"encoder_share": 1.0}, **TEAM)
    trainer, seen = make_algorithm(config), []
    trainer.learn = lambda state, episodes, keys, progress: (seen.append(episodes) or state, {})
    state = trainer.update(trainer.update(trainer.init(0))[0])[0]
    own = seen[1].sides["agent_0"]
    assert own.first[:, 0, 0].tolist() == [False, False, False, True] and np.abs(own.carries.memory[0]).min() > 0
    learner = trainer.learners["agent_0"]
    values = jax.jit(lambda own: learner.replay(state.params["agent_0"], own)[1].outputs.value)(own)
    np.testing.assert_allclose(values, own.values, atol=1e-5)
    first = seen[0].sides["agent_0"]
    for side in (0, 1):  # a new episode is valued as the very first was: nothing of the last is left
        before, now = (
            np.asarray(x.records.content.position[row, :, 0, 0, 0] == side - 0.5) for x, row in ((first, 0), (own, 3))
        )
        np.testing.assert_allclose(own.values[3][now], first.values[0][before][0, 0], atol=1e-5)


def test_more_agents_add_no_copy_of_the_network_to_the_program(smoke):
    def products(count):
        config = smoke("recon", num_agents=count, pixel_agents=list(range(count)), share_parameters=True)
        trainer = make_algorithm(config)
        return str(jax.make_jaxpr(trainer.update)(jax.eval_shape(trainer.init, jnp.uint32(0)))).count("dot_general")

    assert products(2) == products(4)
