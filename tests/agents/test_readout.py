import jax
import jax.numpy as jnp
import numpy as np

from marl_vad import SlotReadout
from marl_vad.config.agent import ReadoutConfig

KEY = jax.random.key(0)


def test_it_reports_where_the_other_thing_lies_and_its_own_motion():
    slots = jnp.array([[0.1, 0.2, 0.3, 0.4, 0], [0.6, -0.2, 9, 9, 0]])
    readout = SlotReadout(ReadoutConfig(readout_views=1, readout_heads=1))
    features, _ = readout.init_with_output(KEY, slots, jnp.array([1.0, 0]))
    np.testing.assert_allclose(features, [2 * 0.5, 2 * -0.4, 0.1, 0.2, 0.3, 0.4], atol=1e-3)


def test_the_order_of_the_slots_makes_no_difference():
    slots = jax.random.normal(KEY, (2, 5, 8))
    features, params = jax.jit(SlotReadout().init_with_output)(KEY, slots)
    np.testing.assert_allclose(jax.jit(SlotReadout().apply)(params, slots[:, ::-1]), features, atol=1e-5)
