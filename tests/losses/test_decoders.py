import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.signal import correlate

from marl_vad import DecoderConfig
from marl_vad.encoders.cells import Cells
from marl_vad.losses.decoders import BlobDecoder, BroadcastDecoder, cells_error, convolve_enlarged
from marl_vad.losses.latent_actions import gumbel_softmax
from marl_vad.losses.paint import FinePaintDecoder, PaintDecoder

KEY = jax.random.key(0)


def test_a_blob_scores_one_pixel_as_a_gaussian_would():
    frame = jnp.zeros((8, 8, 3)).at[1, 6].set(1.0)  # white, at (0.625, 0.625)
    slots, decoder = jnp.array([[0.5, 0.625, 0.0]]), BlobDecoder(DecoderConfig())
    blank = jax.tree.map(jnp.zeros_like, jax.eval_shape(decoder.init, KEY, slots, frame))  # grey, spread 0.14
    expected = np.log(2 * np.pi * 0.14**2) + 0.125**2 / (2 * 0.14**2)
    assert jax.jit(decoder.apply)(blank, slots, frame) == pytest.approx(expected, abs=1e-4)


def test_broadcast_masks_sum_to_one_and_skip_padding():
    slots, decoder = jax.random.normal(KEY, (3, 6)), BroadcastDecoder(DecoderConfig(width=4))
    present, frame = jnp.array([True, False, True]), jnp.full((16, 24, 3), 0.5)
    error, params = jax.jit(decoder.init_with_output)(KEY, slots, frame, present)
    colours, masks = jax.jit(lambda: decoder.apply(params, slots, (16, 24), present, method="draw"))()
    np.testing.assert_allclose(masks[0] + masks[2], 1, atol=1e-6)
    drawn = masks[0] * colours[0] + masks[2] * colours[2]
    assert error == pytest.approx(float(((drawn - 0.5) ** 2).mean()), rel=1e-4)


@pytest.mark.parametrize("times", [1, 2, 3])
def test_convolving_an_enlarged_image_agrees_with_scipy(times):
    rng = np.random.default_rng(0)
    image, kernel = rng.normal(size=(3, 4, 2)), rng.normal(size=(5, 5, 2, 3))
    padded = np.pad(image.repeat(times, 0).repeat(times, 1), ((2, 2), (2, 2), (0, 0)))
    expected = np.concatenate([correlate(padded, kernel[..., f], "valid") for f in range(3)], -1)
    arrays, layout = map(jnp.asarray, (image[None], kernel)), ("NHWC", "HWIO", "NHWC")
    drawn = convolve_enlarged([3 * times, 4 * times], *arrays, (1, 1), "SAME", dimension_numbers=layout)
    np.testing.assert_allclose(drawn[0], expected, atol=1e-4)


def test_cold_gumbel_samples_follow_the_softmax():
    samples = gumbel_softmax(KEY, jnp.broadcast_to(jnp.log(jnp.array([0.2, 0.8])), (4000, 2)), 0.01)
    np.testing.assert_allclose(samples.mean(0), [0.2, 0.8], atol=0.02)
    assert samples.max(-1).mean() > 0.99


def test_the_cells_term_on_a_flat_frame_by_hand():
    """With no contrast, a cell has the background's peak density, and a thing that is drawn in its colour no error."""
    one, logit = jnp.ones((1, 4)), 0.5
    cells = Cells(
        jnp.full((4, 4), logit), jnp.full((3, 4, 4), 0.5), jnp.arange(4), *[one] * 3, jnp.zeros((3, 4)), (8, 8)
    )
    presence = 1 / (1 + np.exp(-logit))
    expected = -np.log(presence * np.exp(-2) + (1 - presence) * (2 * np.pi * 0.05**2) ** -1.5)
    assert cells_error(cells, presence_cost=2.0) == pytest.approx(expected, rel=1e-4)


def test_scenery_that_matches_a_frame_leaves_the_cells_term_nothing_to_explain():
    one, wall = jnp.ones((1, 4)), jnp.zeros((3, 4, 4)).at[:, 0, 0].set(0.4)
    walled = Cells(jnp.full((4, 4), -20.0), wall, jnp.arange(4), *[one] * 3, jnp.zeros((3, 4)), (8, 8))
    peak = 1.5 * np.log(2 * np.pi * 0.05**2)
    assert cells_error(walled, 2.0, wall) == pytest.approx(peak, rel=1e-4) and cells_error(walled, 2.0) > peak + 1


@pytest.mark.parametrize("ground", [0.0, 0.7])
def test_paint_scores_the_share_of_a_picture_that_its_blobs_leave_unexplained_on_any_ground(ground):
    x, y = np.meshgrid((np.arange(8) - 3.5) / 4, (3.5 - np.arange(8)) / 4)
    blob = np.exp(-20 * np.logaddexp(0, 1) * ((x - 0.3) ** 2 + (y + 0.5) ** 2))
    frame = ground + np.kron(blob, np.ones((8, 8)))[..., None] * [0.25, 0, 0]
    slots = np.array([[[0.3, -0.5, 0, 0, strength]] for strength in (1.0, 0.5, 0.0)])
    params = {"params": {"Dense_0": {"kernel": np.eye(1, 4), "bias": np.zeros(4)}}}
    errors = PaintDecoder().apply(params, slots, np.stack([frame] * 3))
    variance = (0.25 * blob).var() / 3
    np.testing.assert_allclose(errors, np.array([0, 0.25, 1]) * variance / (variance + 1e-4), atol=1e-4)


def fine_paint(*slots):
    """Slots whose three features are a colour, with a decoder that takes them as that."""
    params = {"params": {"brush": {"kernel": 4 * np.eye(3, 4), "bias": np.zeros(4)}}}
    return FinePaintDecoder().bind(params), jnp.array([[x, y, 0, 0, *colour] for x, y, colour in slots])


def test_fine_paint_charges_for_the_overlap_of_like_colours_alone():
    red, green, frame = (1.0, 0, 0), (0, 1.0, 0), np.zeros((64, 64, 3), np.float32)
    x, y = np.meshgrid(*[(np.arange(16) - 7.5) / 8] * 2)
    first, second = (np.exp(-20 * np.logaddexp(0, 1) * ((x - centre) ** 2 + y**2)) for centre in (0, 0.2))
    for colour, expected in ((red, 0.2 * 2 * (first * second).mean() / 3), (green, 0)):
        decoder, slots = fine_paint((0, 0, red), (0.2, 0, colour))
        assert decoder.penalty(decoder.blobs(slots, 16, 16)) == pytest.approx(expected, rel=1e-4)
    halves, whole = fine_paint(*[(0, 0, (0.5, 0, 0))] * 2), fine_paint((0, 0, red), (0, 0, (0, 0, 0)))
    assert halves[0](halves[1], frame) > whole[0](whole[1], frame)


@pytest.mark.parametrize("ground", [0.0, 0.4])
def test_fine_paint_gains_nothing_by_darkening_an_empty_place(ground):
    frame = np.full((64, 64, 3), ground, np.float32)
    frame[24:40, 24:40] += 0.5
    blank, dark = (
        decoder(slots, frame) for decoder, slots in (fine_paint((0.7, 0.7, [own] * 3)) for own in (0, -0.01))
    )
    assert dark > blank == pytest.approx(1, abs=0.01)


def test_fine_paint_gives_a_pixel_to_the_slot_of_its_colour_and_none_to_the_ground():
    frame, expected = np.zeros((32, 32, 3), np.float32), np.full((32, 32), -1)
    frame[13:19, 13:19], expected[13:19, 13:19] = (1, 0, 0), 0
    frame[15:17, 15:17], expected[15:17, 15:17] = (0, 1, 0), 1
    frame[1:3, 1:3] = (1, 0, 0)  # a thing that no slot paints
    decoder, slots = fine_paint((0, 0, (1.0, 0, 0)), (0.05, 0, (0, 0.3, 0)), (0.8, -0.8, (0, 0, 0)))
    np.testing.assert_array_equal(decoder.labels(slots, frame), expected)
    np.testing.assert_allclose(decoder.amounts(slots), [1 / 1.3, 0.3 / 1.3, 0], atol=1e-5)
