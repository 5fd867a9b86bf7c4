import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from marl_vad import Clip, DecoderConfig, EncoderConfig, Reconstruction, Scene, SlotEncoder, Tracker, as_images
from marl_vad.evaluation.slot_tracking import tracking
from marl_vad.rendering.backgrounds import Background, Texture
from marl_vad.rendering.render import render, render_grid

KEY, SIZE, ORDER = jax.random.key(0), 32, [2, 0, 1]
ENCODER = Tracker(num_slots=4, num_patches=16)
COLOURS = np.array([[1, 0.15, 0.15], [0.1, 1, 0.2], [0.1, 0.3, 1]], np.float32)


def scenes(key, colours=COLOURS):
    """2 frames of 8 scenes, each with a disc in three of its quarters."""
    position = jnp.array([[-0.5, 0.5], [0.5, 0.5], [0.5, -0.5]]) + 0.25 * jax.random.uniform(key, (8, 3, 2), minval=-1)
    position = jnp.stack([position, position + 0.02])
    return Scene(position, jnp.full((2, 8, 3), 0.15), jnp.broadcast_to(colours, (2, 8, 3, 3)))


def test_only_learned_weights_depend_on_the_background_and_the_colours():
    """On white, with the channels turned round and in another order, the same change of weights gives the same slots.

    Those weights start from a symmetric distribution, so neither scene is favoured.
    """
    black = as_images(render(scenes(KEY), SIZE))
    white = 1 - black[..., ORDER]
    assert (white[..., 0, 0, :] == 1).all()
    params, encode = jax.jit(ENCODER.init)(KEY, black), jax.jit(ENCODER.apply)
    params["params"]["cnn"]["cells"]["presence"]["bias"] += 1  # so that an untrained CNN passes something on
    changed = jax.tree.map(jnp.array, params)
    layers = changed["params"]["cnn"]["cells"]
    layers["contrast"]["kernel"] = -layers["contrast"]["kernel"][:, ORDER]
    layers["colour"]["kernel"] = -layers["colour"]["kernel"][:, [*ORDER, *np.add(ORDER, 3)]]
    np.testing.assert_allclose(encode(changed, white), encode(params, black), atol=1e-3)
    assert np.abs(encode(params, white) - encode(params, black)).max() > 0.1


@pytest.mark.parametrize(
    ("size", "background", "colours"), [(SIZE, Background((1, 1, 1)), COLOURS[:, ORDER]), (64, Texture(), COLOURS)]
)
def test_the_cells_term_teaches_random_weights_to_find_things(size, background, colours):
    encoder = Tracker(num_slots=4, num_patches=size // 2)
    loss, optimiser = Reconstruction(decoder_config=DecoderConfig(kind="cells")), optax.adam(1e-2)

    def clip(params, key):
        backdrop = jax.vmap(jax.vmap(background.first_backdrop))(jnp.stack([jax.random.split(key, 8)] * 2))
        frames = render_grid(scenes(key, colours), size, background, backdrop)
        seen = encoder.bind(params).represent(frames)
        return Clip(seen.slots, frames, representation=seen)

    def step(carry, key):
        params, moments = carry
        objective = lambda both: (loss.apply(both[1], seen := clip(both[0], key), key)[0], seen.slots)  # noqa: E731
        grads, slots = jax.grad(objective, has_aux=True)(params)
        changes, moments = optimiser.update(grads, moments)
        return (optax.apply_updates(params, changes), moments), (slots[..., :2], scenes(key).position)

    @jax.jit
    def train():
        own = encoder.init(KEY, jnp.zeros((2, 1, size, size, 3)))
        params = own, loss.init(KEY, clip(own, KEY), KEY)
        return jax.lax.scan(step, (params, optimiser.init(params)), jax.random.split(KEY, 200))[1]

    slots, things = jax.device_get(train())
    before, after = (tracking(slots[rows], things[rows], 1, 0.04)["things_tracked"] for rows in ([0], slice(-5, None)))
    assert before < 0.6 and after > 0.9


@pytest.mark.parametrize("grain", [1, 2])
def test_a_fine_token_lies_where_its_square_of_the_frame_does(grain):
    frame = np.random.default_rng(0).random((1, 8, 12, 3), np.float32)
    encoder = SlotEncoder(EncoderConfig(kind="slots", num_patches=6).model_copy(update={"grain": grain}))

    @jax.jit
    def read(key):
        return encoder.init_with_output(key, frame, encoder.empty(1), method="claims")[0][1]

    tokens = jax.tree.map(np.asarray, read(jax.random.key(0)))
    column, row = np.round((1 + tokens.position[0] * np.c_[[1, -1]]) * np.c_[[6, 4]] / grain - 0.5).astype(int)
    assert sorted(zip(row, column, strict=True)) == list(np.ndindex(8 // grain, 12 // grain))
    if grain == 2:
        means = frame[0].reshape(4, 2, 6, 2, 3).mean((1, 3))
        np.testing.assert_allclose(tokens.colour[0].T, means[row, column], atol=5e-3)
