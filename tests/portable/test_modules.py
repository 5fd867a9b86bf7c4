"""The modules that a user's trainer has, on tiny frames."""

import distrax
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from marl_vad import Loss, ScannedCNN, ScannedSlots, UsageError, clip_apart, load_study
from marl_vad.portable.inputs import check_values

KEY = jax.random.key(0)
FRAMES = np.random.default_rng(0).integers(0, 256, (5, 2, 8, 8, 3), np.uint8)
FIRST = np.array([[0, 0], [0, 0], [1, 0], [0, 0], [0, 1]], bool)
MAPS, SLOTS = jnp.zeros((5, 2, 2, 2, 4)), jnp.zeros((5, 2, 3, 6))


def traced(loss, *arguments, **more):
    return jax.eval_shape(lambda: loss.init_with_output(KEY, *arguments, **more))


def test_slots_are_the_same_a_frame_at_a_time_and_start_afresh_where_an_episode_does():
    encoder, zeros = ScannedSlots(3), ScannedSlots.initialize_carry(2, 3)
    params, apply = jax.jit(encoder.init)(KEY, zeros, (FRAMES[:1], FIRST[:1])), jax.jit(encoder.apply)
    carry, whole = zeros, apply(params, zeros, (FRAMES, FIRST))[1]
    for t in range(5):
        carry, seen = apply(params, carry, (FRAMES[t : t + 1], FIRST[t : t + 1]))
        np.testing.assert_allclose(seen.features[0], whole.features[t], atol=1e-4)
    alone = apply(params, zeros, (FRAMES[2:3], FIRST[:1]))[1].slots[0]
    assert [np.allclose(*pair, atol=1e-4) for pair in zip(alone, whole.slots[2], strict=True)] == [True, False]


def test_bytes_floats_and_flattened_frames_are_the_same_to_an_encoder():
    forms = FRAMES, FRAMES / np.float32(255), FRAMES.reshape(5, 2, -1)
    features = jax.jit(lambda: [ScannedCNN().init_with_output(KEY, 0, (own, FIRST))[0][1].features for own in forms])()
    np.testing.assert_allclose(features[1:], [features[0]] * 2, atol=1e-5)


def test_vad_made_on_one_frame_trains_a_user_s_layers_and_is_nothing_when_acting():
    class Network(nn.Module):
        @nn.compact
        def __call__(self, frames, first):
            return Loss()(nn.Conv(4, (4, 4), 4)(frames / 255), frames, first)[0]

    params = jax.jit(Network().init)(KEY, FRAMES[:1], FIRST[:1])
    assert Network().apply(params, FRAMES[:1], FIRST[:1]) == 0
    assert np.abs(jax.jit(jax.grad(Network().apply))(params, FRAMES, FIRST)["params"]["Conv_0"]["kernel"]).min() > 0


@pytest.mark.parametrize(
    ("kind", "term"), [("recon", "recon"), ("savi", "recon"), ("inverse", "action_error"), ("spr", "cosine_distance")]
)
@pytest.mark.parametrize("seen", [MAPS, SLOTS], ids=["maps", "slots"])
def test_a_rival_takes_its_place_by_name(kind, term, seen):
    (_, terms), _ = traced(Loss(kind), seen, FRAMES, FIRST, actions=jnp.zeros((5, 2, 4)))
    assert term in terms


@pytest.mark.parametrize(
    ("kind", "term"), [("curl", "contrastive"), ("drq", "policy_kl"), ("vad-mirror", "trust"), ("vad-self", "kl")]
)
def test_so_does_one_that_needs_the_encoder_or_the_policy(kind, term):
    class Network(nn.Module):
        @nn.compact
        def __call__(self, frames, first):
            encoder, actor = ScannedSlots(3), nn.Dense(4)

            def encode(frames, first):
                return encoder(encoder.initialize_carry(2, 3), (frames, first))[1]

            def policy(seen):
                return distrax.Categorical(logits=actor(seen.slots.mean(-2))), jnp.zeros(first.shape[1])

            actions = jnp.zeros((*first.shape, 4))
            return Loss(kind)(encode(frames, first), frames, first, encode=encode, policy=policy, actions=actions)

    assert term in traced(Network(), FRAMES[:1], FIRST[:1])[0][1]


@pytest.mark.parametrize(("arm", "seen"), [("recon", SLOTS), ("recon-cnn", MAPS)])
def test_the_default_weight_is_the_one_that_the_suite_s_runs_had(root, arm, seen):
    published = load_study(config=root / "results/suite/study.toml", settings={"task": "centred", "arms": [arm]}).runs[
        0
    ]
    value, terms = jax.jit(Loss("recon", check=False).init_with_output)(KEY, seen, FRAMES, FIRST)[0]
    assert value == pytest.approx(published.ppo.loss_weight * published.recon.weight * terms["recon"])


def test_settings_have_a_study_file_s_names():
    _, variables = traced(Loss(settings={"vad.num_actions": 7}), SLOTS, FRAMES, FIRST)
    assert variables["params"]["marl_vad_loss"]["VAD_0"]["policy_prior"]["Dense_0"]["bias"].shape == (7,)
    with pytest.raises(UsageError, match="num_action"):
        traced(Loss(settings={"vad.num_action": 7}), SLOTS, FRAMES, FIRST)


@pytest.mark.parametrize(
    ("kind", "arguments", "cause"),
    [
        ("vad", (jnp.zeros((5, 2, 16)), FRAMES, FIRST), "before any flattening"),
        ("vad", (jnp.zeros((10, 2, 2, 4)), FRAMES, FIRST), r"T B is \(5, 2\)"),
        ("vad", (jnp.zeros((5, 2, 4, 2, 2)), FRAMES, FIRST), "T B H W C"),
        ("vad", (MAPS, FRAMES[0], FIRST), "T = 1 to act"),
        ("vad", (MAPS, jnp.zeros((5, 2, 195)), FIRST), "nothing added to it"),
        ("vad", (MAPS, FRAMES.astype(int), FIRST), "uint8, or floats"),
        ("vad", (MAPS, FRAMES, FIRST.T), "flags"),
        ("inverse", (MAPS, FRAMES, FIRST), "needs actions="),
    ],
)
def test_a_mistake_is_named_as_it_is_traced(kind, arguments, cause):
    with pytest.raises(ValueError, match=cause):
        traced(Loss(kind), *arguments)


@pytest.mark.parametrize(
    ("frames", "first", "cause"), [(FRAMES * 1.0, FIRST, "0 to 1"), (FRAMES, FIRST * 2, "true or false")]
)
def test_and_wrong_values_as_it_runs(frames, first, cause):
    with pytest.raises(Exception, match=cause):
        jax.jit(check_values)(frames, first)
        jax.effects_barrier()


@pytest.mark.filterwarnings("error")
def test_done_in_place_of_last_done_is_noticed():
    frames = np.zeros((6, 4, 4, 4, 3), np.uint8)
    frames[3:] = 200
    starts = np.arange(6)[:, None].repeat(4, 1) == 3
    check_values(frames, starts)
    with pytest.warns(UserWarning, match="last_done"):
        check_values(frames, np.roll(starts, -1, 0))


def test_the_encoder_the_loss_and_the_rest_are_clipped_apart():
    grads = {"CNN_0": 3.0, "a": {"marl_vad_encoder": 4.0}, "Loss_0": {"marl_vad_loss": 100.0}, "Dense_0": 0.5}
    grads, clip = {"params": jax.tree.map(jnp.float32, grads)}, clip_apart(1.0, "CNN_0")
    assert jax.tree.leaves(clip.update(grads, clip.init(grads))[0]) == pytest.approx([0.6, 0.5, 1, 0.8])
    with pytest.raises(ValueError, match="called 'Cnn_0'"):
        clip_apart(1.0, "Cnn_0").init(grads)
