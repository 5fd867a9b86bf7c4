import jax
import jax.numpy as jnp
import numpy as np
import pytest

from marl_vad.discovery.context import Context
from marl_vad.discovery.least_cost import GoalDirectedVAD, LeastCost, move_error
from marl_vad.losses.interface import Clip
from marl_vad.losses.vad import VADConfig

KEY = jax.random.key(0)
SLOTS = 0.5 * np.random.default_rng(0).normal(size=(4, 2, 3, 7)).astype(np.float32)
EVEN = np.full(SLOTS.shape[:-1], 1 / 3, np.float32)


def unsettled(module):
    """With no weight left at 0."""
    params = jax.tree.map(lambda x: x + 0.1 * jax.random.normal(KEY, x.shape), jax.jit(module.init)(KEY, SLOTS, EVEN))
    return jax.jit(lambda slots, amounts=EVEN: module.apply(params, slots, amounts))


@pytest.fixture(scope="module", params=[Context, LeastCost])
def context(request):
    return unsettled(request.param(8))


def test_a_context_reads_no_later_frame_and_no_other_episode(context):
    changed = SLOTS.copy()
    changed[2, 0, 1] += 0.3
    differs = np.abs(context(changed) - context(SLOTS)).max(-1) > 1e-6
    assert differs[2, 0].all() and not differs[:2].any() and not differs[:, 1].any()


def test_it_is_the_same_wherever_the_scene_lies_and_whichever_slot_a_thing_has(context):
    shifted = SLOTS + np.float32([0.3, -0.2, 0, 0, 0, 0, 0])
    np.testing.assert_allclose(context(shifted[:, :, [2, 0, 1]]), context(SLOTS)[:, :, [2, 0, 1]], atol=1e-4)


def test_an_absent_slot_changes_nothing_for_the_rest(context):
    changed, amounts = SLOTS.copy(), EVEN * [1, 1, 0]
    changed[:, :, 2] += 0.5
    np.testing.assert_allclose(context(changed, amounts)[:, :, :2], context(SLOTS, amounts)[:, :, :2], atol=1e-5)


def test_the_cheapest_move_is_along_the_line_to_the_only_other_thing_until_a_third_is_there():
    cost, way = unsettled(LeastCost(8)), SLOTS[:, :, 1, :2] - SLOTS[:, :, 0, :2]
    free, walled = (cost(SLOTS, amounts)[:, :, 0] for amounts in (EVEN * [1, 1, 0], EVEN))
    aside = [np.abs(move[..., 0] * way[..., 1] - move[..., 1] * way[..., 0]) for move in (free, walled)]
    assert aside[0].max() < 1e-5 < aside[1].min() and np.abs(free).sum(-1).min() > 1e-3


def test_a_goal_directed_prior_takes_a_slot_by_the_move_in_its_context():
    vad, moves = GoalDirectedVAD(VADConfig(latent="gaussian", num_actions=2)), SLOTS[..., 4:6]
    params = jax.jit(vad.init)(KEY, Clip(SLOTS, context=moves), KEY)
    after = vad.apply(params, SLOTS, moves, None, method="predict")
    np.testing.assert_allclose(after[..., :4], np.concatenate([SLOTS[..., :2] + moves / 16, moves], -1), atol=1e-5)


def test_the_error_of_a_move_by_hand():
    slots, moves = jnp.zeros((2, 1, 1, 4)).at[1, ..., 2:].set(jnp.array([3.0, 1.0])), jnp.ones((2, 1, 1, 2))
    assert move_error(Clip(slots, context=moves)) == pytest.approx(np.log(5))
