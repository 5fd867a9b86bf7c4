import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special, stats

from marl_vad import slot_elbo
from marl_vad.losses.elbo import transition_log_likelihood


@pytest.mark.parametrize(("batch", "scale"), [((), 1.0), ((4, 2), 0.3)])
def test_it_matches_scipy(batch, scale):
    rng = np.random.default_rng(0)
    target, predicted = rng.normal(size=(2, *batch, 3, 6)).astype(np.float32)
    posterior, prior = rng.normal(size=(2, *batch, 3, 5)).astype(np.float32)
    kl = stats.entropy(special.softmax(posterior, -1), special.softmax(prior, -1), axis=-1)
    expected = stats.norm.logpdf(target, predicted, scale).sum(-1) - kl
    np.testing.assert_allclose(slot_elbo(target, predicted, posterior, prior, scale=scale), expected, rtol=1e-4)


def test_no_gradient_reaches_the_target():
    slots, logits = jnp.ones((2, 3)), jnp.zeros((2, 4))
    grads = jax.grad(lambda *pair: slot_elbo(*pair, logits, logits).sum(), (0, 1))(3 * slots, slots)
    np.testing.assert_array_equal(grads, [0 * slots, 2 * slots])


def test_a_ruled_out_action_is_finite():
    slots = jnp.zeros((1, 1))
    elbo = slot_elbo(slots, slots, jnp.array([[0.0, -jnp.inf]]), jnp.zeros((1, 2)))
    assert elbo[0] == pytest.approx(-0.5 * np.log(2 * np.pi) - np.log(2))


def test_the_robust_error_grows_as_a_logarithm():
    value = transition_log_likelihood(jnp.array([[4.0]]), jnp.zeros((1, 1)), 1.0, robust=True)
    assert value[0] == pytest.approx(-np.log(9) - 0.5 * np.log(2 * np.pi))


@pytest.mark.parametrize(
    ("shapes", "axes"), [([(3, 6), (1, 6), (3, 5), (3, 5)], "K D"), ([(3, 6), (3, 6), (2, 5), (2, 5)], "K A")]
)
def test_a_wrong_shape_names_the_axes(shapes, axes):
    with pytest.raises(ValueError, match=axes):
        slot_elbo(*map(jnp.zeros, shapes))
