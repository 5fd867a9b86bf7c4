import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import zscore

from marl_vad import EncoderConfig, SlotEncoder, SlotReadout
from marl_vad.encoders.slot_attention import PlainAttention
from marl_vad.encoders.tokens import Tokens
from marl_vad.rendering.render import render
from marl_vad.rendering.scene import Scene

KEY = jax.random.key(0)


def video(path):
    """A blue disc on this path, beside a red one and a green one that stay put: `T 1 64 64 3`."""
    position = jnp.array([[[where, [0.61, 0.52], [-0.57, -0.68]]] for where in path])
    colour = jnp.broadcast_to(jnp.eye(3)[::-1], (len(path), 1, 3, 3))
    return jax.jit(render)(Scene(position, jnp.full((len(path), 1, 3), 0.1), colour))


FRAMES = video([[-0.5 + 0.05 * step, 0.3] for step in range(6)])


@pytest.fixture(scope="module", params=["light", "plain"])
def encoder(request):
    encoder = SlotEncoder(EncoderConfig(attention=request.param, num_slots=3))
    return encoder, jax.jit(encoder.init)(KEY, FRAMES)


def test_acting_and_learning_see_the_same_slots(encoder):
    encoder, params = encoder
    step = jax.jit(lambda frame, first, previous: encoder.apply(params, frame, first, previous, method="step"))
    previous, acted = encoder.empty(1), []
    for time, frame in enumerate(FRAMES):
        acted.append(previous := step(frame, jnp.array([time == 0]), previous))
    np.testing.assert_allclose(jax.jit(encoder.apply)(params, FRAMES), np.stack(acted), atol=1e-4)


def test_slots_start_afresh_after_a_reset(encoder):
    encoder, params = encoder
    before, first = video([[0.5, -0.5]] * 6), jnp.arange(12)[:, None] == 6
    crossed = jax.jit(encoder.apply)(params, jnp.concatenate([before, FRAMES]), first)
    np.testing.assert_allclose(crossed[6:], jax.jit(encoder.apply)(params, FRAMES), atol=1e-4)


def test_slots_and_gradients_stay_finite_out_of_view_and_in_the_dark(encoder):
    encoder, params = encoder
    frames = video([[0.8 + 0.1 * step, 0.0] for step in range(6)])
    total = jax.jit(jax.value_and_grad(lambda params, frames: encoder.apply(params, frames).sum()))
    for clip in (frames, 0 * frames):
        assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(total(params, clip)))


def test_a_light_slot_tracks_a_disc_before_any_training():
    encoder = SlotEncoder(EncoderConfig(num_slots=3))
    slots, params = jax.jit(encoder.init_with_output)(KEY, FRAMES)
    own = np.linalg.norm(slots[0, 0, :, :2] - np.array([-0.5, 0.3]), axis=-1).argmin()
    np.testing.assert_allclose(slots[-1, 0, own, :4], [-0.25, 0.3, 16 * 0.05, 0], atol=0.02)
    masks = jax.jit(lambda: encoder.apply(params, FRAMES[-1], slots[-1], method="masks"))()
    assert masks[0, 22, 24, own] > 0.99 and masks[0, 0, 0].sum() == 0


def test_plain_attention_is_the_textbook_s_with_keys_and_values_for_every_token():
    rng, attention = np.random.default_rng(0), PlainAttention(3, 4)
    slots, hidden, weight = rng.normal(size=(3, 8)), rng.normal(size=(9, 5)), rng.random(5)
    tokens = Tokens(jnp.asarray(hidden), jnp.zeros((2, 5)), jnp.asarray(weight))
    (after, shares), variables = attention.init_with_output(jax.random.key(0), slots, tokens, method="attend")
    keys, values = np.split(hidden.T @ variables["params"]["key_value"]["kernel"], 2, -1)
    features = slots[:, 4:]
    expected = softmax(zscore(features, -1) @ keys.T / 2, 0)
    means = (expected * weight) @ values / (expected @ weight)[:, None]
    updated, _ = nn.GRUCell(4).apply({"params": variables["params"]["update"]}, features, means)
    np.testing.assert_allclose(shares, expected, atol=1e-4)
    np.testing.assert_allclose(after[:, 4:], updated, atol=1e-4)


def test_plain_slots_pass_a_gradient_to_their_start_and_to_earlier_frames():
    encoder, frames = SlotEncoder(EncoderConfig(attention="plain", num_slots=3)), FRAMES / 255
    params = jax.jit(encoder.init)(KEY, frames)
    to_params, to_frames = jax.jit(jax.grad(lambda *given: encoder.apply(*given)[2].sum(), (0, 1)))(params, frames)
    assert np.abs(to_params["params"]["attention"]["initial"]).max() > 0
    assert [bool(np.abs(frame).max() > 0) for frame in to_frames] == [True] * 3 + [False] * 3


def test_the_readout_ignores_the_order_and_number_of_slots():
    slots, readout = jax.random.normal(KEY, (2, 7, 8)), SlotReadout()
    features, params = jax.jit(readout.init_with_output)(KEY, slots)
    np.testing.assert_allclose(jax.jit(readout.apply)(params, slots[:, ::-1]), features, atol=1e-4)
    assert jax.eval_shape(readout.apply, params, slots[:, :4]).shape == features.shape


@pytest.mark.parametrize(
    ("arguments", "axes"),
    [
        ((FRAMES[0],), "T B H W 3"),
        ((FRAMES.transpose(0, 1, 4, 2, 3),), "H W 3"),
        ((FRAMES, jnp.zeros(6, bool)), "leading axes"),
        ((FRAMES, None, jnp.zeros((1, 2, 8))), "B K D"),
    ],
)
def test_a_wrong_shape_names_the_axes(arguments, axes):
    with pytest.raises(ValueError, match=axes):
        jax.eval_shape(SlotEncoder().init, KEY, *arguments)


@pytest.mark.parametrize("grain", [1, 2])
def test_with_a_reach_each_thing_has_one_slot_while_it_is_there(grain):
    away, path = [5.0, 5.0], [[-0.5 + 0.05 * step, 0.3] for step in range(3)]
    frames = video([away, away, *path, away])
    encoder = SlotEncoder(EncoderConfig(num_slots=6, reach=0.18, grain=grain))
    slots = np.asarray(jax.jit(lambda frames: encoder.init_with_output(KEY, frames)[0])(frames))[:, 0]
    used = slots[..., 0] < 1
    assert used.sum(-1).tolist() == [2, 2, 3, 3, 3, 2]
    (newcomer,) = np.flatnonzero(used[2] & ~used[1])
    assert slots[2:5, newcomer, :2] == pytest.approx(np.array(path), abs=0.005)
    assert slots[2:5, newcomer, 2] == pytest.approx([0, 0.8, 0.8], abs=0.1)


def test_flattened_plain_slots_are_the_policy_s_features():
    encoder = SlotEncoder(EncoderConfig(kind="plain", flatten=True, num_slots=2, slot_width=3, num_patches=4))
    frames = jax.random.uniform(jax.random.key(0), (2, 1, 16, 16, 3))
    seen, _ = jax.jit(functools.partial(encoder.init_with_output, method="represent"))(jax.random.key(0), frames)
    np.testing.assert_array_equal(seen.features, np.concatenate([seen.slots[:, :, 0, 4:], seen.slots[:, :, 1, 4:]], -1))
    with pytest.raises(ValueError, match="plain slots only"):
        EncoderConfig(flatten=True)
