import jax
import numpy as np
import pytest
from scipy.special import softmax

from marl_vad import SlotAttention

MAPS = np.random.default_rng(0).normal(size=(4, 2, 3, 5, 6)).astype(np.float32)
ATTENTION = SlotAttention(num_slots=3, width=4)


@pytest.fixture(scope="module")
def params():
    return jax.jit(ATTENTION.init)(jax.random.key(0), MAPS)


def test_a_slot_moves_to_the_mean_place_of_what_it_wins_by_look_and_nearness(params):
    own, before = params["params"], np.random.default_rng(1).uniform(-1, 1, (2, 3, 8)).astype(np.float32)
    cells = MAPS[0].reshape(2, 15, 6) @ own["embed"]["kernel"] + own["embed"]["bias"]
    centres = np.array([[x, y] for y in (2 / 3, 0, -2 / 3) for x in (-0.8, -0.4, 0, 0.4, 0.8)])
    places, weights = centres + np.tanh(cells[..., 5:]) / [5, 3], np.logaddexp(0, 4 * cells[..., 4] - 2)
    query = before[..., 4:] @ own["query"]["kernel"] + own["query"]["bias"]
    distances = ((before[:, :, None, :2] - places[:, None]) ** 2).sum(-1)
    logits = query[..., :4] @ cells[..., :4].mT / 2 - 8 * np.logaddexp(0, query[..., 4:] + 1) * distances
    won = softmax(logits, 1) * weights[:, None] + 1e-6
    expected = won @ places / won.sum(-1, keepdims=True)
    (after,) = jax.jit(ATTENTION.apply)(params, MAPS[:1], None, before)
    np.testing.assert_allclose(
        after[..., :4], np.concatenate([expected, 16 * (expected - before[..., :2])], -1), atol=2e-3
    )


def test_a_gradient_crosses_frames_but_not_the_start_of_an_episode(params):
    first = np.array([[True, True], [False, False], [False, True], [False, False]])
    reached = jax.jit(jax.grad(lambda maps: ATTENTION.apply(params, maps, first)[-1].sum()))(MAPS)
    assert (np.abs(reached).max((2, 3, 4)) > 0).tolist() == [[True, False], [True, False], [True, True], [True, True]]


def test_a_share_of_it_goes_back_through_each_iteration(params):
    def reached(share):
        attention = ATTENTION.clone(backward_share=share)
        return jax.jit(jax.grad(lambda maps: attention.apply(params, maps)[-1].sum()))(MAPS)[1:]

    np.testing.assert_allclose(reached(0.5), reached(1.0) * np.reshape([0.25, 0.5, 1], (3, 1, 1, 1, 1)), atol=1e-5)


def test_maps_without_time_are_refused(params):
    with pytest.raises(ValueError, match="T B H W C"):
        ATTENTION.apply(params, MAPS[0])
