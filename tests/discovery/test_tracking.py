import numpy as np
import pytest
from PIL import Image, ImageDraw
from scipy import ndimage

from marl_vad import UsageError
from marl_vad.discovery.clips import places, read_clips
from marl_vad.discovery.config import VideoConfig, load_discovery
from marl_vad.discovery.tracking.background import Background
from marl_vad.discovery.tracking.regions import find_regions
from marl_vad.discovery.training import make_video_trainer

NOISE = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(400, 400, 3)), (3, 3, 0))
TEXTURE = Image.fromarray((170 + 200 * NOISE).clip(0, 255).astype(np.uint8))


def drawn(folder, scene, count=40, size=(256, 256), ground=None):
    """`scene(t)` lists discs as x, y, radius and colour."""
    for t in range(count):
        image = ground(t) if ground else Image.new("RGB", size, (235, 235, 235))
        for x, y, radius, colour in scene(t):
            ImageDraw.Draw(image).circle((x, y), radius, colour)
        image.save(folder / f"{t}.bmp")
    return str(folder)


def prepared(folder, scene, config=None, **options):
    return read_clips(VideoConfig(files=[drawn(folder, scene, **options)], **config or {}))[0]


def assert_follows(clip, scene, within=1.0):
    """Each disc has one track in every frame, and there is no other."""
    true = np.array([[disc[:2] for disc in scene(t)] for t in range(len(clip.lit))]).swapaxes(0, 1) + 0.5
    zoom = max(clip.video.size) / clip.things.side
    found = [zoom * track[["x", "y"]].to_numpy() for _, track in clip.tracks.groupby("slot")]
    assert [len(track) for track in found] == [len(clip.lit)] * len(true)
    assert np.abs(true[:, None] - found).max((2, 3)).min(1).max() <= within


def parking(start=16, radius=6, speed=7, stops=(12, 22, 32)):
    return lambda t: [(start + speed * min(t, stop), 100 + 22 * n, radius, "green") for n, stop in enumerate(stops)]


SCENES = {
    "side by side": lambda t: [(30 + 5 * t, y, 5, "red") for y in (116, 140)],
    "three pixels apart": lambda t: [(30 + 5 * t, y, 10, "red") for y in (116, 140)],
    "comes to rest": lambda t: [(40 + 8 * min(t, 15), 128, 10, "blue")],
    "starts late": lambda t: [(40 + 8 * max(0, t - 32), 128, 10, "blue"), (200, 20 + 5 * t, 10, "blue")],
    "park in turn": parking(),
    "park in turn, at three radii a frame": parking(radius=3, speed=9, stops=(8, 16, 24)),
    "creeps and rests": lambda t: [(40 + 2 * min(t, 12), 128, 10, "blue")],
    "touch at first": lambda t: [(118 - 2 * t, 128, 10, "red"), (138 + 2 * t, 128, 10, "red")],
    "meet and go back": lambda t: [(128 + side * (9 + 4 * abs(t - 20)), 128, 10, "red") for side in (-1, 1)],
    "cross": lambda t: [(28 + 5 * t, 28 + 5 * t, 10, "red"), (28 + 5 * t, 228 - 5 * t, 10, "red")],
    "one covers another": lambda t: [(28 + 5 * t, 128, 6, "green"), (228 - 5 * t, 128, 12, "red")],
    "changes colour and rests": lambda t: [(40 + 8 * min(t, 15), 128, 10, "blue" if t < 15 else "orange")],
    "flashes in a touch": lambda t: [
        (128 + side * (9 + 4 * max(0, abs(t - 20) - 5)), 40 + 4 * t, 10, colour)
        for side, colour in ((-1, "red" if abs(t - 20) > 3 else "cyan"), (1, "blue"))
    ],
}


@pytest.mark.parametrize("name", SCENES)
def test_each_thing_has_one_track_throughout(name, tmp_path):
    assert_follows(prepared(tmp_path, SCENES[name]), SCENES[name], within=2)


def test_things_that_start_in_a_clump_and_leave_for_another_are_told_apart(tmp_path):
    def scene(t):
        return [
            (30 + 5 * t, 40, 10, "green"),  # which shows what one thing looks like
            (60 + 4 * t, 150, 10, "red"),
            (60 + 4 * t, 169 + 4 * np.clip(t - 10, 0, 7), 10, "red"),
            (60 + 4 * t, 216, 10, "red"),
            (79 + 4 * t, 150, 10, "red"),
        ]

    assert_follows(prepared(tmp_path, scene), scene, within=2.01)  # a clump keeps every other pixel


@pytest.mark.parametrize("leaves_at", [15, 40])
def test_a_thing_that_looks_like_a_clump_of_others_is_one(leaves_at, tmp_path):
    def scene(t):
        corner = [(30 + 5 * t + x, 150 + y, 10, "red") for x, y in ((0, 0), (19, 0), (0, 19))]
        return [(30 + 5 * t, 40, 10, "red"), *corner * (t < leaves_at)]

    assert sorted(prepared(tmp_path, scene).tracks.groupby("slot").size()) == [leaves_at, 40]


def test_a_thing_that_rests_on_a_texture_leaves_no_ghost(tmp_path):
    scene = SCENES["comes to rest"]
    assert_follows(prepared(tmp_path, scene, ground=lambda t: TEXTURE.crop((0, 0, 256, 256))), scene)


def test_things_that_park_on_a_ground_sharper_than_they_are_leave_no_ghost(tmp_path):
    checks = Image.fromarray(np.uint8(60 + 120 * ((np.indices((256, 256)) // 4).sum(0) % 2)))
    assert_follows(prepared(tmp_path, parking(), count=48, ground=lambda t: checks.convert("RGB")), parking(), within=2)


@pytest.mark.parametrize("start", [35, 36])
def test_a_thing_that_parks_almost_out_of_view_keeps_its_one_track(start, tmp_path):
    scene = parking(start)

    def in_view(t):  # the last parks 3 or 4 pixels past the edge, and shows from 253 or 254 on
        return [(min(x, 254), y) for x, y, *_ in scene(t)]

    assert_follows(prepared(tmp_path, scene, count=48), in_view, within=2)


def test_a_stored_run_keeps_the_tracks_that_it_was_trained_on(tmp_path):
    stored = {"digest": "fc6c4ca97cad7fcf"}  # as release 0.1.0 gave it, which lost these discs until they parked
    clip = prepared(tmp_path, SCENES["park in turn, at three radii a frame"], stored)
    assert clip.tracks.groupby("slot").frame.min().tolist() == [8, 16, 24]


def test_a_head_and_its_body_are_one_thing_and_a_clock_is_none(tmp_path):
    def ground(t):
        image = Image.new("RGB", (256, 256), "white")
        ImageDraw.Draw(image).text((4, 4), str(t), "black")
        return image

    clip = prepared(tmp_path, lambda t: [(30 + 5 * t, 128, 14, "black"), (30 + 5 * t, 104, 7, "black")], ground=ground)
    assert clip.tracks.frame.tolist() == list(range(40))


def test_a_head_stays_with_its_body_beside_a_larger_thing():
    image = Image.new("RGB", (64, 96), "white")
    draw = ImageDraw.Draw(image)
    draw.circle((32, 26), 12, "black")
    draw.rectangle((24, 42, 40, 50), "black")
    draw.rectangle((20, 53, 44, 68), "black")
    regions = find_regions(np.asarray(image), Background(np.full((96, 64, 3), 255, np.uint8), 0.1))
    person = (17 * 9 * 46.5 + 25 * 16 * 61) / (17 * 9 + 25 * 16)
    assert [region.centre[1] for region in regions] == pytest.approx([26.5, person])


def test_a_body_with_its_head_is_no_part_of_a_neighbour_of_their_size():
    image = Image.new("RGB", (64, 96), "white")
    draw = ImageDraw.Draw(image)
    draw.rectangle((26, 10, 37, 21), "black")
    draw.rectangle((22, 24, 41, 38), "black")
    draw.rectangle((21, 41, 42, 62), "red")  # 484 pixels: the body alone has under two thirds of that
    regions = find_regions(np.asarray(image), Background(np.full((96, 64, 3), 255, np.uint8), 0.1))
    assert [region.area for region in regions] == [12 * 12 + 20 * 15, 22 * 22]


@pytest.mark.parametrize("dimmed", [0, 30])
def test_things_that_differ_only_in_a_mark_are_followed_when_they_change_places(dimmed, tmp_path):
    def scene(t):
        sides = (-1, 1) if t < 20 else (1, -1)
        red = (255 - dimmed * (t >= 20), 0, 0)  # so that neither looks as it did
        return [(128 + 16 * side, 48 + 32 * abs(t % 10 - 5), 12, red) for side in sides]

    def marked(t):  # the same dot, at the top of one and at the bottom of the other
        return scene(t) + [(x, y + shift, 3, "black") for (x, y, *_), shift in zip(scene(t), (-5, 5), strict=True)]

    assert_follows(prepared(tmp_path, marked), scene, within=2)


def test_the_scale_follows_the_size_of_things_and_the_stride_their_speed(tmp_path_factory):
    def chosen(radius, speed, **config):
        def scene(t):
            return [(60 + speed * t, 50, radius, "navy")]

        clip = prepared(tmp_path_factory.mktemp("clip"), scene, config, count=64, size=(640, 100))
        assert_follows(clip, scene, within=radius / 4 + 0.1)
        return clip.things.side, clip.stride

    # Things are to be 12 pixels across, and to move by 640 / 64 = 10 pixels of the source.
    assert chosen(radius=2, speed=4) == (640, 3)
    assert chosen(radius=40, speed=7) == (128, 2)
    assert chosen(radius=40, speed=7, side=320, stride=4) == (320, 4)
    with pytest.raises(UsageError, match="stride may be at most 4"):
        chosen(radius=40, speed=7, stride=5)


def test_things_that_come_and_go_keep_their_numbers_and_share_seats(tmp_path):
    def scene(t):
        return [(20 + 10 * (t % 20), 60 + 60 * (t // 20), 8, ("red", "green", "blue")[t // 20])]

    clip = prepared(tmp_path, scene, count=60)
    assert clip.tracks.groupby("slot").frame.agg(list).tolist() == np.arange(60).reshape(3, 20).tolist()
    assert clip.tracks.groupby("slot").seat.first().tolist() == [0, 1, 0]
    assert places([clip])[0][20].ravel() == pytest.approx([np.nan] * 2 + [20.5 / 128 - 1, 1 - 120.5 / 128], nan_ok=True)


CAMERAS = {
    "pans": lambda t: TEXTURE.crop((3 * t, 0, 3 * t + 256, 256)),
    "drifts": lambda t: TEXTURE.crop((0, t // 4, 256, t // 4 + 256)),
    "shakes": lambda t: TEXTURE.crop((t % 2 * 3, 0, t % 2 * 3 + 256, 256)),
    "zooms": lambda t: TEXTURE.resize((256, 256), box=(2 * t, 2 * t, 400 - 2 * t, 400 - 2 * t)),
    "turns": lambda t: TEXTURE.rotate(t / 2).crop((72, 72, 328, 328)),
}


@pytest.mark.parametrize("name", CAMERAS)
def test_a_moving_camera_is_named(name, tmp_path):
    with pytest.raises(UsageError, match="the camera moves in .*--video.moving-camera"):
        prepared(tmp_path, SCENES["cross"], count=20, ground=CAMERAS[name])
    assert read_clips(VideoConfig(files=[str(tmp_path)], moving_camera=True, tracker="slots"))[0].lit.any()


def test_a_crowd_is_no_camera(tmp_path):
    def scene(t):
        cells = np.ndindex(5, 5)
        return [(25 + 51 * i + (t - 8) * (-1) ** j, 25 + 51 * j + (t - 8) * (-1) ** i, 5, "red") for i, j in cells]

    assert_follows(prepared(tmp_path, scene, count=16), scene)


@pytest.mark.parametrize(("count", "stride", "trained_on"), [(100, 1, 80), (40, 2, 32), (16, 1, 13)])
def test_the_end_of_each_clip_is_held_out(count, stride, trained_on, tmp_path):
    files = [drawn(tmp_path, lambda t: [(10 + t // 3, 32, 3, "red")], count, (64, 64))] * 2
    config = load_discovery(settings={"video": {"files": files, "stride": stride}}).runs[0]
    footage = make_video_trainer(config).footage
    training, held_out = (set(part[part >= 0].tolist()) for part in np.split(footage.clips, [footage.trained_on]))
    assert training == {frame for frame in range(2 * count) if frame % count < trained_on}
    assert held_out == set(range(2 * count)) - training
    assert set(np.diff(footage.clips)[footage.clips[:, 1:] >= 0].tolist()) == {stride}
