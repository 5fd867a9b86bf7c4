import jax
import jax.numpy as jnp
import numpy as np

from marl_vad import SlotPooling, SlotReadout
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


def test_pooling_reports_the_slot_that_a_head_picks_in_any_order():
    slots = np.array([[0.5, -0.25, 1, 2, 3], [-0.1, 0.1, 0, 0, -3]], np.float32)
    params = {"params": {"heads": np.ones((1, 1)), "nearness": np.zeros((1, 1, 1)), "looks": np.array([[1.0, -2.0]])}}
    for order in ([0, 1], [1, 0]):
        found = SlotPooling(ReadoutConfig(readout_views=1, readout_heads=1)).apply(params, slots[order])
        np.testing.assert_allclose(found, [1, -0.5, 0.5, 1, 3, -6], atol=1e-5)
