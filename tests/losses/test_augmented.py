import distrax
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from marl_vad import Clip, Contrastive, Representation, ShiftInvariance
from marl_vad.losses.augmented import shifted
from marl_vad.rendering.frames import PatchGrid, as_images

KEY = jax.random.key(0)
SLOTS = jnp.zeros((2, 1, 1, 2))


def test_each_environment_has_one_shift_of_up_to_four_pixels_for_all_its_frames():
    frames = jnp.zeros((2, 200, 16, 16, 3)).at[:, :, 8, 8].set(1)
    shifts = np.stack(np.divmod(shifted(frames, KEY, 4)[..., 0].reshape(2, 200, -1).argmax(-1), 16), -1) - 8
    assert (shifts[0] == shifts[1]).all() and set(shifts.ravel()) == set(range(-4, 5))


def test_a_grid_stays_a_grid_and_is_cropped_from_its_edge_padded_picture_as_an_image_is():
    grid = PatchGrid(jax.random.bits(KEY, (2, 5, 16, 6)) >> 8, (8, 12))
    moved, images = shifted(grid, KEY, 4), as_images(grid)
    assert isinstance(moved, PatchGrid) and (as_images(moved) == shifted(images, KEY, 4)).all()
    padded = np.pad(images, [(0, 0), (0, 0), (4, 4), (4, 4), (0, 0)], "edge")
    crops = np.stack([padded[:, :, top : top + 8, left : left + 12] for top, left in np.ndindex(9, 9)])
    assert (crops == np.asarray(as_images(moved))).all((1, 3, 4, 5)).sum(0).tolist() == [1] * 5


@pytest.mark.parametrize(("neighbours", "wrong_answers"), [(False, 3), (True, 5)])
def test_curl_is_the_cross_entropy_of_finding_each_frame_s_own_key_among_other_episodes(neighbours, wrong_answers):
    def encode(scale):
        return lambda frames: Representation(features=scale * jnp.eye(6).reshape(3, 2, 6))

    clip = Clip(jnp.zeros((3, 2, 1, 2)), jnp.zeros((3, 2, 8, 8, 3)), encode=encode(2), encode_target=encode(0.5))
    loss, terms = Contrastive(neighbours=neighbours).apply({"params": {"Dense_0": {"kernel": jnp.eye(6)}}}, clip, KEY)
    assert (loss, terms["accuracy"]) == (pytest.approx(np.log(1 + wrong_answers / np.e)), 1)


def test_a_shift_is_a_sixteenth_of_the_frame(smoke):
    assert [smoke("curl", task=task).curl.shift for task in ("partners", "centred")] == [4, 2]


def test_drq_pulls_the_shifted_outputs_toward_the_true_ones_and_not_back():
    def loss(true, altered):
        def policy(seen):
            return distrax.Categorical(probs=jnp.stack([seen.features, 1 - seen.features])), seen.features

        given = {"representation": Representation(true), "encode": lambda _: Representation(altered), "policy": policy}
        clip = Clip(SLOTS, jnp.zeros((2, 1, 8, 8, 3)), **given)
        return ShiftInvariance(weight=1).apply({}, clip, KEY)[0]

    value, (to_true, to_altered) = jax.value_and_grad(loss, (0, 1))(0.5, 0.25)
    assert value == pytest.approx(0.5 * np.log(2) + 0.5 * np.log(2 / 3) + 0.5 * 0.25**2)
    assert to_true == 0 and to_altered < 0
