import jax
import jax.numpy as jnp
import numpy as np
import pytest

from marl_vad import VAD, Clip, SelfVAD, VADConfig
from marl_vad.losses.own_actions import own_action_error
from marl_vad.losses.rivals import InverseDynamics

KEY = jax.random.key(0)
ACTIONS = jax.nn.one_hot(jnp.array([[0], [1], [0], [0]]), 2)
CLIP = Clip(jax.random.normal(KEY, (4, 1, 2, 5)), actions=ACTIONS, action_lag=1)
GUESSES = jnp.zeros((3, 1, 2, 2)).at[:, 0, 0].set(50 * ACTIONS[jnp.array([1, 0, 1]), 0])
"""Slot 0 shows the action of the step before; slot 1 shows nothing."""


def test_the_self_term_trusts_the_slot_that_has_been_right():
    right, chance = 0.99, 0.5
    me = right**0.8 / (right**0.8 + chance**0.8)
    first, second = (right + chance) / 2, me * right + (1 - me) * chance
    assert own_action_error(GUESSES, CLIP) == pytest.approx(-np.log([first, second]).mean(), rel=1e-5)


def test_the_self_term_forgets_at_a_reset():
    twice = jax.tree.map(lambda x: jnp.concatenate([x, x]), CLIP).replace(first=jnp.arange(8)[:, None] == 4)
    guesses = jnp.concatenate([GUESSES, GUESSES[:1], GUESSES[:, :, ::-1]])
    assert own_action_error(guesses, twice) == pytest.approx(float(own_action_error(GUESSES, CLIP)), rel=1e-5)


def test_self_vad_is_vad_plus_the_self_term():
    config = VADConfig(num_actions=2)
    params = jax.jit(SelfVAD(config).init)(KEY, CLIP, KEY)
    (loss, terms), (plain, _) = (
        jax.jit(own.apply)(params, CLIP, KEY) for own in (SelfVAD(config, self_weight=3), VAD(config))
    )
    assert loss == pytest.approx(float(plain + 3 * terms["action_error"]), rel=1e-5) and terms["action_error"] > 0.1


@pytest.mark.parametrize("loss", [SelfVAD(VADConfig(num_actions=2)), InverseDynamics()])
def test_the_agents_own_inverse_model_is_open_to_both_losses(loss):
    (_, terms), _ = jax.jit(loss.init_with_output)(KEY, CLIP.replace(guesses=GUESSES), KEY)
    assert terms["action_error"] == pytest.approx(float(own_action_error(GUESSES, CLIP)), rel=1e-5)


def test_codes_must_be_as_many_as_actions():
    with pytest.raises(ValueError, match="T B A, A = 5"):
        jax.eval_shape(SelfVAD().init, KEY, CLIP, KEY)
