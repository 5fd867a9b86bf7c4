from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from PIL import Image

from marl_vad import RenderConfig, Scene, UsageError, as_images
from marl_vad.rendering.backgrounds import make_background
from marl_vad.rendering.render import render, render_grid

DISC = Scene(jnp.array([[0.5, 0.5]]), jnp.array([0.25]), jnp.array([[1.0, 0, 0]]))
NOTHING = replace(DISC, position=jnp.array([[9.0, 9.0]]))


def frame(config, scene=NOTHING, seed=0, time=0, draw=render):
    background = make_background(config)
    backdrop = background.first_backdrop(jax.random.key(seed))
    backdrop = backdrop and replace(backdrop, time=jnp.int32(time))
    return np.asarray(jax.jit(lambda: as_images(draw(scene, config.size, background, backdrop)))())


@pytest.mark.parametrize("size", [16, 84])
def test_a_disc_on_a_colour_has_its_place_and_area_at_any_size(size):
    image = frame(RenderConfig(background="#0000FF", size=size), DISC)
    rows, columns = np.indices((size, size)) + 0.5
    assert image.shape == (size, size, 3) and image[-1, 0].tolist() == [0, 0, 1]
    assert image[..., 0].sum() == pytest.approx(np.pi * (size / 8) ** 2, rel=0.03)
    assert [np.average(x, weights=image[..., 0]) / size for x in (rows, columns)] == pytest.approx([0.25, 0.75], 1e-3)


def test_the_grid_that_trains_holds_the_pixels_that_are_watched():
    config = RenderConfig(background="texture", size=20, drift=1)
    np.testing.assert_allclose(
        frame(config, DISC, time=3, draw=render_grid), frame(config, DISC, time=3), atol=1.1 / 255
    )


def test_a_texture_is_new_each_episode_and_moves_only_if_it_drifts():
    still, moving = RenderConfig(background="texture"), RenderConfig(background="texture", drift=2)
    first = frame(still)
    assert first.std((0, 1)).min() > 0.02 and np.abs(frame(still, seed=1) - first).mean() > 0.05
    np.testing.assert_array_equal(frame(still, time=5), first)
    # The speed that best explains the change from one step to the next (Lucas and Kanade, 1981).
    slopes = np.stack(np.gradient((first + frame(moving, time=1)) / 2, axis=(0, 1)), -1).reshape(-1, 2)
    velocity = np.linalg.lstsq(slopes, (frame(moving, time=1) - first).ravel())[0]
    assert np.linalg.norm(velocity) == pytest.approx(2, rel=0.1)


def test_a_background_of_the_users_is_a_window_onto_their_image(tmp_path):
    rows, columns = np.indices((32, 32))
    Image.fromarray(np.uint8(np.stack([8 * rows, 8 * columns, 0 * rows], -1))).save(tmp_path / "Ramp.PNG")
    (tmp_path / "notes.txt").write_text("not an image")
    windows = [(255 * frame(RenderConfig(images=str(tmp_path), size=16), seed=seed)).round() for seed in (0, 1)]
    for window in windows:
        np.testing.assert_array_equal((window - window[0, 0])[..., :2], 8 * np.stack([rows, columns], -1)[:16, :16])
    assert (windows[0] != windows[1]).any()


@pytest.mark.parametrize(("name", "cause"), [(None, "holds 0"), ("cut.png", "can't read the image .*cut.png")])
def test_images_that_cannot_be_used_are_refused(smoke, tmp_path, name, cause):
    if name:
        (tmp_path / name).write_bytes(b"\x89PNG")
    with pytest.raises(UsageError, match=cause):
        smoke("pixel", task="partners", render={"images": str(tmp_path)})
