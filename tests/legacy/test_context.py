import jax
import jax.numpy as jnp
import numpy as np
import pytest

from marl_vad.encoders.tokens import Tokens
from marl_vad.legacy.video.context import SlotContext, shapes


def shape_of(points):
    points = jnp.array(points, float).T + 0.3
    return np.asarray(shapes(jnp.ones((1, points.shape[1])), Tokens(points, points, jnp.ones(points.shape[1]))))[0]


def test_shapes_tell_stretch_and_pointing():
    assert shape_of([[-1, 0], [1, 0]]) == pytest.approx([np.log(250), 2, 0, 0, 0], abs=1e-3)
    corners = [[np.cos(angle), np.sin(angle)] for angle in np.radians([90, 210, 330])]
    assert shape_of(corners)[1:] == pytest.approx([0, 0, 0, -2], abs=1e-3)  # z³ = -i at each corner


def test_context_ignores_absent_slots_and_where_the_scene_lies():
    key, context = jax.random.key(0), SlotContext(16)
    slots, looks = jax.random.normal(key, (4, 8)), jax.random.normal(key, (4, 5))
    present = jnp.array([True, True, True, False])
    params, apply = jax.jit(context.init)(key, slots, looks, present), jax.jit(context.apply)
    same = pytest.approx(np.asarray(apply(params, slots, looks, present)[:3]), abs=1e-4)
    assert np.asarray(apply(params, slots.at[3].add(5).at[:, :2].add(0.4), looks, present)[:3]) == same
    assert np.asarray(apply(params, slots.at[2, 0].add(0.4), looks, present)[:3]) != same


def test_in_a_summed_context_a_thing_fades_out_as_it_shrinks():
    key, context = jax.random.key(0), SlotContext(16, additive=True)
    slots, looks, present = jax.random.normal(key, (3, 8)), jnp.zeros((3, 5)), jnp.ones(3, bool)
    params, apply = jax.jit(context.init)(key, slots, looks, present), jax.jit(context.apply)
    without = pytest.approx(np.asarray(apply(params, slots, looks, present.at[2].set(False))[:2]), abs=1e-4)
    assert np.asarray(apply(params, slots, looks.at[2, 0].set(-40), present)[:2]) == without
    assert np.asarray(apply(params, slots, looks, present)[:2]) != without
