import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import homogeneity_score

from marl_vad import VAD, Clip, VADConfig, slot_elbo
from marl_vad.losses.vad import ContextVAD

KEY = jax.random.key(0)
SLOTS = jax.random.normal(KEY, (6, 2, 3, 5))
FRAMES = jax.random.uniform(KEY, (6, 2, 8, 8, 3))


def prepared(clip, **settings):
    vad = VAD(VADConfig(**settings))
    return vad, jax.jit(vad.init)(KEY, clip, KEY)


def test_the_loss_is_equation_3_8():
    """With zero weights the forward model predicts no change, and both distributions are uniform."""
    settings = {
        "elbo_weight": 0.5,
        "recon_weight": 2,
        "entropy_weight": 0.25,
        "kl_weight": 1,
        "robust": False,
    }
    vad, params = prepared(Clip(SLOTS, FRAMES), scale=0.7, **settings)
    params = jax.tree.map(jnp.zeros_like, params)
    bias = jnp.array([1.0, 0, 0, 0, -1])
    params["params"]["inverse_model"]["MLP_0"]["Dense_2"]["bias"] = bias
    loss, terms = jax.jit(vad.apply)(params, Clip(SLOTS, FRAMES), KEY)
    logits = jnp.zeros((5, 2, 3, 5))
    elbo = slot_elbo(SLOTS[1:], SLOTS[:-1], logits + bias, logits, scale=0.7)
    assert loss == pytest.approx(float(2 * terms["recon"] - 0.5 * (elbo + 0.25 * np.log(5)).sum(-1).mean()), rel=1e-5)


def test_the_decoder_is_scored_against_the_next_frame():
    vad, params = prepared(Clip(SLOTS, FRAMES))
    grads = jax.jit(jax.grad(lambda frames: vad.apply(params, Clip(SLOTS, frames), KEY)[0]))(FRAMES)
    assert [bool(np.abs(frame).max() > 0) for frame in grads] == [False] + [True] * 5


def test_elbo_share_damps_only_the_elbos_gradient_into_the_slots():
    _, params = prepared(Clip(SLOTS, FRAMES))

    def gradients(**settings):
        loss = lambda params, slots: VAD(VADConfig(**settings)).apply(params, Clip(slots, FRAMES), KEY)[0]  # noqa: E731
        return jax.jit(jax.grad(loss, (0, 1)))(params, SLOTS)

    (own, whole), (damped_own, damped), (_, recon) = gradients(), gradients(elbo_share=0.25), gradients(elbo_weight=0)
    np.testing.assert_allclose(damped, recon + 0.25 * (whole - recon), rtol=1e-3, atol=1e-4)
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-3, atol=1e-3), damped_own, own)


def test_free_nats_are_the_least_that_the_kl_costs():
    vad, params = prepared(Clip(SLOTS), kl_weight=0.5)
    params = jax.tree.map(jnp.zeros_like, params)  # the posterior is the prior
    free = VAD(VADConfig(kl_weight=0.5, free_nats=3))
    usual, floored = (jax.jit(loss.apply)(params, Clip(SLOTS), KEY)[1]["elbo"] for loss in (vad, free))
    assert usual - floored == pytest.approx(1.5, abs=1e-4)


def test_no_pair_spans_two_episodes():
    first = jnp.zeros((6, 2), bool).at[1, 0].set(True)  # frame 0 of column 0 is an episode's last
    vad, params = prepared(Clip(SLOTS, FRAMES, first))
    loss = jax.jit(lambda slots: vad.apply(params, Clip(slots, FRAMES, first), KEY))
    jax.tree.map(np.testing.assert_array_equal, loss(SLOTS), loss(SLOTS.at[0, 0].add(5)))
    assert loss(SLOTS)[0] != loss(SLOTS.at[0, 1].add(5))[0]


@pytest.mark.parametrize("layers", [0, 1])
def test_padded_slots_change_nothing(layers):
    present = jnp.ones((6, 2, 3), bool).at[:, :, 2].set(False).at[4:, 1].set(False)
    vad, params = prepared(Clip(SLOTS, FRAMES), transformer_layers=layers)
    run = jax.jit(jax.value_and_grad(lambda slots: vad.apply(params, Clip(slots, FRAMES, None, present), KEY)[0]))
    (loss, grads), (spoiled, _) = run(SLOTS), run(jnp.where(present[..., None], SLOTS, jnp.nan))
    assert loss == spoiled and np.isfinite(grads).all()
    np.testing.assert_array_equal(np.abs(grads).sum(-1) > 0, present)


def test_a_clip_of_resets_alone_costs_nothing():
    clip = Clip(SLOTS, first=jnp.ones((6, 2), bool))
    vad, params = prepared(clip)
    assert jax.jit(vad.apply)(params, clip, KEY)[0] == 0


def test_it_works_under_vmap_without_a_decoder():
    vad, params = prepared(Clip(SLOTS), latent="gaussian")
    assert set(params["params"]) == {"inverse_model", "forward_model", "policy_prior"}
    loss = jax.jit(lambda slots: vad.apply(params, Clip(slots), KEY, 0.5)[0])
    np.testing.assert_allclose(jax.vmap(loss)(jnp.stack([SLOTS, -SLOTS])), [loss(SLOTS), loss(-SLOTS)], rtol=1e-5)


def test_the_temperature_falls_from_one_to_a_tenth():
    temperatures = [float(VAD(VADConfig(anneal_fraction=0.5)).temperature(p)) for p in (0, 0.25, 0.5, 1)]
    assert temperatures == pytest.approx([1, 0.1**0.5, 0.1, 0.1])


@pytest.mark.parametrize("latent", ["discrete", "gaussian"])
def test_latent_actions_recover_the_moves_of_a_random_walk(latent):
    moves = np.random.default_rng(0).integers(0, 2, (20, 8, 1))
    walk = np.concatenate([np.zeros((1, 8, 1)), np.cumsum(moves - 0.5, 0)])
    clip = Clip(jnp.asarray(walk[..., None], jnp.float32))
    vad, params = prepared(clip, latent=latent)
    adam = optax.flatten(optax.adam(3e-3))

    def descend(carry, key):
        changes, moments = adam.update(
            jax.grad(lambda params: vad.apply(params, clip, key, 0.0)[0])(carry[0]), carry[1]
        )
        return (optax.apply_updates(carry[0], changes), moments), None

    def recovered(params):
        """How much of the moves a sample of the codes explains. Which code or axis stands for what is arbitrary."""
        codes = np.asarray(vad.apply(params, clip.slots, method="posterior").sample(seed=KEY)).reshape(moves.size, -1)
        if latent == "discrete":
            return homogeneity_score(moves.ravel(), codes.ravel())
        return LogisticRegression().fit(codes, moves.ravel()).score(codes, moves.ravel())

    (trained, _), _ = jax.lax.scan(descend, (params, adam.init(params)), jax.random.split(KEY, 400))
    assert recovered(params) < 0.8 and recovered(trained) > 0.9


@pytest.mark.parametrize(
    ("clip", "axes"),
    [
        (Clip(SLOTS[0]), "T B K D"),
        (Clip(SLOTS[:1]), "T at least 2"),
        (Clip(SLOTS, FRAMES[1:]), "T B H W 3"),
        (Clip(SLOTS, first=jnp.zeros((2, 6), bool)), "T B"),
        (Clip(SLOTS, present=jnp.zeros((6, 2), bool)), "T B K"),
    ],
)
def test_a_wrong_shape_names_the_axes(clip, axes):
    with pytest.raises(ValueError, match=axes):
        VAD().init(KEY, clip, KEY)


@pytest.mark.parametrize(("kind", "reads"), [(VAD, False), (ContextVAD, True)])
def test_only_on_video_does_the_forward_model_read_the_context(kind, reads):
    clip = Clip(SLOTS, context=jnp.ones((6, 2, 3, 4)))
    vad = kind(VADConfig(recon_weight=0, conditional_prior=False, latent="gaussian"))
    params = jax.jit(vad.init)(KEY, clip, KEY)
    params = jax.tree.map(lambda x: x + 0.1, params)
    predict = jax.jit(lambda context: vad.apply(params, SLOTS, context, None, method="predict"))
    assert np.array_equal(predict(clip.context), predict(-clip.context)) != reads
