from dataclasses import replace

import av
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from PIL import ExifTags, Image

from marl_vad import RenderConfig, Scene, UsageError, as_images
from marl_vad.config.photographs import photographs_digest, read_photographs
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


def grey(level, side=32):
    return Image.new("RGB", (side, side), (level,) * 3)


def animation(path, levels, **options):
    first, *rest = map(grey, levels)
    first.save(path, save_all=True, append_images=rest, **options)


def levels_shown(source, episodes=64, steps=1, **config):
    """The grey level of the first pixel, by episode and step."""
    background = make_background(RenderConfig(images=str(source), size=16, **config))

    def corner(key, time):
        return render(NOTHING, 16, background, replace(background.first_backdrop(key), time=time))[0, 0, 0]

    keys = jax.random.split(jax.random.key(0), episodes)
    return np.asarray(jax.jit(jax.vmap(jax.vmap(corner, (None, 0)), (0, None)))(keys, jnp.arange(steps)), int)


def mixed_folder(path):
    for level, name in enumerate(["a.png", "b.jfif", "c.avif", "more/d.PNG", "more/e.tga", ".hidden/f.png"], 1):
        (path / name).parent.mkdir(exist_ok=True)
        grey(40 * level).save(path / name)
    (path / "results.h5").write_text("not a picture")
    return path


def test_every_picture_under_a_folder_is_used(tmp_path):
    assert np.unique(levels_shown(mixed_folder(tmp_path))) == pytest.approx([40, 80, 120, 160, 200], abs=1)


@pytest.mark.parametrize("name", ["a.gif", "a.webp", "a.mp4"])
def test_a_video_plays_in_a_loop_from_any_frame_beside_a_still(name, tmp_path):
    grey(240).save(tmp_path / "0.png")
    if name == "a.mp4":
        with av.open(tmp_path / name, "w") as movie:
            stream = movie.add_stream("libx264", 10, {"crf": "0"}, width=32, height=32)
            for level in (40, 80, 120):
                movie.mux(stream.encode(av.VideoFrame.from_image(grey(level))))
            movie.mux(stream.encode())
    else:
        animation(tmp_path / name, (40, 80, 120), duration=50, lossless=True)
    episodes = set(map(tuple, (levels_shown(tmp_path, steps=4) / 40).round()))
    assert episodes == {(1, 2, 3, 1), (2, 3, 1, 2), (3, 1, 2, 3), (6, 6, 6, 6)}


def turned(path):
    """Stored with its dark half on the left, and shown with it on top."""
    exif, image = Image.Exif(), grey(200)
    exif[ExifTags.Base.Orientation] = 6
    image.paste(0, (0, 0, 16, 32))
    image.save(path, exif=exif)


SHOWN = {
    "turned.png": (turned, [0, 200]),
    "clear.png": (lambda path: Image.new("RGBA", (32, 32), (255, 255, 255, 0)).save(path), [128, 128]),
    "deep.png": (lambda path: Image.new("I;16", (32, 32), 100 * 257).save(path), [100, 100]),
    "phone.jpg": (lambda path: animation(path, (80, 160), format="MPO"), [80, 80]),
    "large.png": (lambda path: Image.new("1", (6000, 4000), 1).save(path), [255, 255]),
}


@pytest.mark.parametrize("name", SHOWN)
def test_a_picture_is_what_a_viewer_shows(name, tmp_path):
    save, top_and_bottom = SHOWN[name]
    save(tmp_path / name)
    assert read_photographs(str(tmp_path / name), 16).pixels[:, [0, -1], 0, 0].tolist() == [top_and_bottom]


def test_pictures_have_the_digests_that_release_0_1_0_stored(tmp_path):
    for level, name in enumerate(["a10.png", "a2.bmp", "B.gif"]):
        grey(40 * level, 50).save(tmp_path / name)
    turned(tmp_path / "c.png")
    assert photographs_digest(str(tmp_path), 16) == "4ea17459bb7b800e"


def test_a_stored_run_keeps_the_pictures_that_it_was_trained_on(smoke, tmp_path):
    animation(mixed_folder(tmp_path) / "g.gif", (10, 20))
    stored = {"images": str(tmp_path), "size": 16, "images_digest": "fd5e300ab8f61d63"}  # as release 0.1.0 gave it
    assert smoke("pixel", task="partners", render=stored).render.images_digest == "fd5e300ab8f61d63"
    assert np.unique(levels_shown(tmp_path, steps=2, images_digest="fd5e300ab8f61d63")).tolist() == [10, 40]
    with pytest.raises(UsageError, match="have changed"):
        make_background(RenderConfig(**stored | {"images_digest": "0" * 16}))


REFUSED = {
    "holds none": lambda path: None,
    "holds more": lambda path: [(path / f"{number}.png").touch() for number in range(257)],
    "can't read .*cut.png": lambda path: (path / "cut.png").write_bytes(b"\x89PNG"),
    "can't read .*cut.mp4": lambda path: (path / "cut.mp4").write_bytes(b"text"),
    "a.HEIC is not .* convert it": lambda path: (grey(0).save(path / "b.png"), (path / "a.HEIC").touch()),
    "may have 2,048 frames": lambda path: animation(path / "a.gif", (0, 9), duration=[20, 20 * 2048]),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_images_that_cannot_be_used_are_refused(smoke, tmp_path, cause):
    REFUSED[cause](tmp_path)
    with pytest.raises(UsageError, match=cause):
        smoke("pixel", task="partners", render={"images": str(tmp_path)})
