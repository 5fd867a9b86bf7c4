import jax
import jax.numpy as jnp
import numpy as np
import pytest

from marl_vad.encoders.slot_attention import LightAttention, join
from marl_vad.encoders.tokens import Tokens
from marl_vad.legacy.video.grouping import grouping_error

# Two things of two tokens each, a red and a green one, and a token of no weight far away.
POSITION = jnp.array([[-0.6, -0.4, 0.4, 0.6, 5.0], [0.0] * 5])
COLOUR = jnp.array([[1.0, 1, 0, 0, 0], [0, 0, 1, 1, 0], [0, 0, 0, 0, 1]])
TOKENS = Tokens(COLOUR, POSITION, jnp.array([2.0, 2, 2, 2, 0]), COLOUR)
APART = np.log(2) + np.log(0.1**2 / 2 + 0.04**2) + 1.5 * np.log(0.2**2)
TOGETHER = np.log((0.6**2 + 0.4**2) / 4 + 0.04**2) + 1.5 * np.log(0.5 / 3 + 0.2**2)


@pytest.mark.parametrize(
    ("attention", "expected"),
    [
        ([[1, 1, 0, 0, 1], [0, 0, 1, 1, 0], [0] * 5], APART),
        ([[1] * 5, [0] * 5], TOGETHER),
        ([[0.5] * 5] * 2, TOGETHER),  # slots that blur into one cost what one does
    ],
)
def test_it_is_the_length_of_a_code_that_names_a_slot_and_then_a_place_and_colour(attention, expected):
    assert grouping_error(jnp.array(attention, float), TOKENS) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("log_gains", [0.0, -0.01, -2.0])
def test_a_learned_scale_never_falls_to_where_slots_could_not_part_again(log_gains):
    attention = LightAttention(2, learns_grouping=True)
    slots = join(jnp.array([[-0.5, 0], [0.5, 0]]), jnp.zeros((2, 3)))

    @jax.jit
    def share(log_gains):
        """Of the token at -0.6, for the slot beside it."""
        return attention.apply({"params": {"log_gains": jnp.full(2, log_gains)}}, slots, TOKENS, method="attend")[1][
            0, 0
        ]

    assert share(log_gains) > 1 / (1 + np.exp(0.1**2 - 1.1**2)) - 1e-5
    assert jax.grad(share)(0.0) > 0
