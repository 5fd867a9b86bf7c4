import jax
import numpy as np
import pytest

from marl_vad.algorithms.qmix import HyperNetworks


def wave(shape, start=0):
    return np.sin(start + np.arange(np.prod(shape), dtype=np.float32) * 1.7).reshape(shape)


def test_the_mixer_gives_the_values_of_jaxmarl_s():
    """The numbers are from `MixingNetwork(4, 5)` in JaxMARL's qmix_rnn.py, at c793d09, with these weights."""
    network, values, states = HyperNetworks(3, 4, 5), wave((1, 2, 3), 1), wave((1, 2, 6), 2)
    params = jax.tree.map(lambda x: wave(x.shape), jax.eval_shape(network.init, jax.random.key(0), states))
    mixer = network.apply(params, states)
    np.testing.assert_allclose(mixer(values)[0], [20.334454, 2.3532748], rtol=1e-5)
    assert (jax.grad(lambda values: mixer(values).sum())(values) > 0).all()


@pytest.mark.parametrize("width", [8, 32, 64])
def test_a_new_mixer_passes_an_agent_s_error_on_at_about_its_size(width):
    network, states = HyperNetworks(3, width, 64), wave((50, 18))
    mixer = network.apply(network.init(jax.random.key(0), states), states)
    slopes = jax.grad(lambda values: mixer(values).sum())(np.zeros((50, 3), np.float32))
    np.testing.assert_allclose(slopes, 1, atol=0.4)


@pytest.mark.parametrize(("algorithm", "earned"), [("vdn", 7), ("qmix", 8)])
def test_the_two_step_game_of_its_paper(game, trained, algorithm, earned):
    """As there, every action is explored alike, and a target looks one step ahead."""
    learning = {algorithm: {"final_epsilon": 1.0, "td_lambda": 0.0, "batch_episodes": 64}, "ppo": {"gamma": 0.99}}
    config = game("TwoStep", "state", algorithm=algorithm, policy={"memory": "none"}, total_steps=3200, **learning)
    trainer, _, state = trained(config)
    assert set(trainer.evaluate(state)["return_mean"].tolist()) == {earned}
