import struct
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import ExifTags, Image

from marl_vad import UsageError
from marl_vad.discovery.clips import digest, read_clips
from marl_vad.discovery.config import VideoConfig
from marl_vad.discovery.foreground import foreground
from marl_vad.discovery.order import frames_among
from marl_vad.discovery.video import read_video, read_videos


def clip(count=20):
    """A black square that crosses a light grey picture, 128 by 64, by 4 pixels a frame."""
    frames = np.full((count, 64, 128), 200, np.uint8)
    for number, frame in enumerate(frames):
        frame[16:32, 4 * number : 4 * number + 16] = 0
    return frames


def folder_of(path, pictures, name="frame{}.png"):
    path.mkdir(exist_ok=True)
    for number, picture in enumerate(pictures):
        Image.fromarray(picture).save(path / name.format(number))
    return path


def gif(path, frames):
    Image.fromarray(frames[0]).save(path / "a.GIF", save_all=True, append_images=map(Image.fromarray, frames[1:]))
    return path / "a.GIF"


def movie(path, frames, codec="libx264", pixels="yuv420p", times=None, turn=0, sound=0, **options):
    """`times` are in milliseconds, and `sound` is the seconds of a silent track."""
    with av.open(path, "w", options={"movflags": "+faststart"} if path.suffix == ".mp4" else {}) as file:
        stream = file.add_stream(codec, 10, {"crf": "4"} | options, pix_fmt=pixels)
        stream.height, stream.width = frames[0].shape[:2]
        stream.codec_context.time_base = Fraction(1, 1000 if times else 10)
        if turn:
            stream.set_display_rotation(turn)
        audio = file.add_stream("aac", 8000, layout="mono") if sound else None
        for time, picture in zip(times or range(len(frames)), frames, strict=True):
            frame = av.VideoFrame.from_ndarray(picture, "gray" if picture.ndim == 2 else "rgba")
            frame.pts, frame.time_base = time, stream.codec_context.time_base
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
        if audio:
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 8000 * sound), np.float32), "fltp", "mono")
            silence.sample_rate, silence.pts = 8000, 0
            file.mux([*audio.encode(silence), *audio.encode()])
    return path


def mp4(path, frames):
    return movie(path / "a b.mp4", frames)


def lefts(video):
    """How many steps the square has taken in each frame."""
    return ((video.frames[:, 12, :, 0] < 64).argmax(-1) // 2).tolist()


def cut_out(frames):
    """The square alone, on transparent black."""
    return np.stack([0 * frames] * 3 + [np.uint8(255) * (frames == 0)], -1)


SAVED = {
    "gif": gif,
    "mp4": mp4,
    "grey": folder_of,
    "16 bits": lambda path, frames: folder_of(path, frames.astype(np.uint16) * 257, "{}.TIF"),
    "jpeg": lambda path, frames: folder_of(path, np.stack([frames] * 3, -1), "shot ({}).jpg"),
    "jfif": lambda path, frames: folder_of(path, frames, "{}.jfif"),
    "16-bit pgm": lambda path, frames: folder_of(path, frames.astype(np.uint16) * 257, "{}.pgm"),
    "subfolder": lambda path, frames: folder_of(path / "img1", frames).parent,
    "alpha": lambda path, frames: folder_of(path, np.stack([0 * frames, np.uint8(255) * (frames == 0)], -1)),
    "mov with alpha": lambda path, frames: movie(path / "a.mov", cut_out(frames), "png", "rgba"),
    "webm with alpha": lambda path, frames: movie(path / "a.webm", cut_out(frames), "libvpx-vp9", "yuva420p"),
    "10 bits": lambda path, frames: movie(path / "a.mkv", frames, "ffv1", "yuv420p10le"),
    "upright phone": lambda path, frames: movie(path / "a.mp4", np.rot90(frames, 1, (1, 2)).copy(), turn=-90),
    "longer sound": lambda path, frames: movie(path / "a.mp4", frames, sound=5),
}


@pytest.mark.parametrize("kind", SAVED)
def test_a_clip_gives_the_same_foreground_however_it_is_saved(kind, tmp_path):
    (tmp_path / "._frame0.png").write_text("what macOS leaves behind")
    (tmp_path / "notes.txt").write_text("not a frame")
    video = read_video(SAVED[kind](tmp_path, clip()))
    assert (video.size, video.expected) == ((128, 64), 20)
    expected = np.zeros((20, 64, 64), bool)
    expected[:, :32] = clip()[:, ::2, ::2] == 0
    assert ((foreground(video.frames, VideoConfig()).max(-1) > 128) == expected).all()


IN_ORDER = {
    "seconds": [str(n / 20) for n in range(40)],
    "unrounded": [f"t={n * 0.1}s" for n in range(40)],
    "whole seconds without a point": [f"frame_{n / 4:g}" for n in range(40)],
    "commas": [str(n / 20).replace(".", ",") for n in range(40)],
    "uneven": ["0.0", "0.04", "0.1", "0.13", "0.2", "1.0"],
    "within one second": [f"cam2_{1700000000 + n / 40}" for n in range(40)],
    "before an event": [f"t_{n / 4}" for n in range(-9, 9)],
    "negative counters": [f"frame{n}" for n in range(-12, 12)],
    "all negative": [str(n) for n in range(-20, 0)],
    "a dash is no sign": [f"frame-{n}" for n in range(20)],
    "a dot is no point": [f"frame.{n}" for n in range(20)],
    "exponents": [f"{n * 2e-5:g}" for n in range(20)],
    "second and frame": [f"{n // 12}.{n % 12}" for n in range(36)],
    "two counters": [f"ep{n // 12}_step{n % 12}" for n in range(36)],
    "labels": [f"step_{n}_{('up', 'left')[n % 2]}_{-n / 7:.2f}" for n in range(20)],
    "clock": ["2024-01-31 9.59.59", "2024-01-31 10.00.00", "2024-02-01 8.05.00"],
    "days of a month": [f"{n}-01-2024" for n in range(1, 20)],
    "copies": ["shot", *(f"shot ({n})" for n in range(2, 20))],
    "letters": ["aa", "AB", "ac"],
    "continued in subfolders": [f"{'ba'[n // 10]}/{n}" for n in range(20)],
}


@pytest.mark.parametrize("kind", IN_ORDER)
def test_frames_come_in_order_of_time(kind):
    files = [Path(f"{name}.png") for name in IN_ORDER[kind]]
    assert frames_among(Path(), sorted(files, reverse=True)) == files


@pytest.mark.parametrize(
    "names",
    [
        ["1.2", "1.11", "1.25", "2.3"],
        ["900ms", "950ms", "1s"],
        ["left_0", "left_1", "right_0", "right_1"],
        ["a/0", "a/1", "b/0", "b/1"],
        ["30-01-2024", "31-01-2024", "01-02-2024"],
        ["30 Jan 2024", "31 Jan 2024", "01 Feb 2024"],
        ["at 12.59.58 PM", "at 12.59.59 PM", "at 1.00.00 PM"],
        ["08", "09", "0a", "10"],
    ],
)
def test_names_that_can_be_read_in_two_orders_are_refused(names):
    with pytest.raises(UsageError, match="can be read in two orders"):
        frames_among(Path(), [Path(f"{name}.png") for name in names])


def test_what_lies_beside_the_frames_is_named_and_is_no_frame(tmp_path):
    preview, masks = gif(tmp_path, clip()), folder_of(tmp_path / "masks", clip(2))
    video = read_video(folder_of(tmp_path, clip()))
    assert lefts(video) == list(range(20))
    assert video.left_out == [preview, masks / "frame0.png", masks / "frame1.png"]


def test_a_stored_run_keeps_the_order_that_it_was_trained_on(tmp_path):
    for number, frame in enumerate(clip()):
        Image.fromarray(frame).save(tmp_path / f"{number / 20}.png")
    config = VideoConfig(files=[str(tmp_path)], tracker="slots")
    now = read_clips(config)
    assert lefts(now[0].video) == list(range(20))
    assert read_clips(config.model_copy(update={"digest": digest(now)})) is now
    [stored] = read_clips(config.model_copy(update={"digest": "3081e5952fe073cc"}))  # as release 0.1.0 gave it
    assert lefts(stored.video) == [0, 2, 4, 6, 8, 1, 10, 12, 14, 16, 18, 3, 5, 7, 9, 11, 13, 15, 17, 19]
    with pytest.raises(UsageError, match="the video has changed"):
        read_clips(config.model_copy(update={"digest": "0" * 16}))


def test_a_texture_is_background_and_a_plain_background_keeps_what_never_moves():
    texture = np.random.default_rng(0).integers(120, 255, (64, 128, 3), np.uint8)
    frames = np.where(clip()[..., None] == 0, 0, texture)[:, ::2, ::2]
    assert ((foreground(frames, VideoConfig())[:, :32].max(-1) > 0) == (frames.max(-1) == 0)).all()
    still = np.stack([clip()[0, ::2, ::2]] * 3, -1)[None]
    assert not foreground(still, VideoConfig()).any()
    assert (foreground(still, VideoConfig(background="plain")).max(-1) == 255).sum() == 8 * 8


def test_every_keeps_one_frame_in_so_many(tmp_path):
    frames = np.arange(0, 200, 5, np.uint8)[:, None, None] * np.ones((1, 8, 8), np.uint8)
    for path in (gif(tmp_path, frames), folder_of(tmp_path, frames)):
        assert read_video(path, every=2).frames[:, 0, 0, 0].tolist() == list(range(0, 200, 10))


@pytest.mark.parametrize("suffix", ["gif", "apng", "webp"])
def test_a_pause_that_is_stored_as_one_long_frame_lasts_as_long_as_it_plays(suffix, tmp_path):
    steps, path = [*range(8), *[8] * 11, *range(9, 14)], tmp_path / f"a.{suffix}"
    first, *rest = map(Image.fromarray, clip()[steps])
    first.save(path, save_all=True, append_images=rest, duration=50, lossless=True)
    assert Image.open(path).n_frames == 14
    video = read_video(path)
    assert lefts(video) == steps and video.times == pytest.approx(np.arange(24) / 20)


def test_a_gif_plays_at_a_players_pace(tmp_path):
    first, *rest = map(Image.fromarray, clip())
    # No delay is shown as 100 ms; 30 frames a second are stored as 30 and 40 ms; a last frame is often held.
    for delays, steps, end in (
        ([0] * 20, list(range(20)), 1.9),
        ([30, 30, 40] * 6 + [30, 30], list(range(20)), 0.63),
        ([100] * 19 + [300], [*range(20), 19, 19], 2.1),
    ):
        first.save(tmp_path / "a.gif", save_all=True, append_images=rest, duration=delays)
        video = read_video(tmp_path / "a.gif")
        assert lefts(video) == steps and video.times[-1] == pytest.approx(end)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_a_variable_frame_rate_gives_each_frame_once_with_its_time(name, tmp_path):
    times = np.cumsum([0] + [20] * 10 + [300] * 9).tolist()
    video = read_video(movie(tmp_path / name, clip(), times=times))
    assert lefts(video) == list(range(20)) and video.expected == 20
    assert video.times == pytest.approx(np.array(times) / 1000)


@pytest.mark.parametrize(("name", "codec"), [("a.mp4", "libx264"), ("a.mkv", "libx264"), ("a.avi", "ffv1")])
def test_a_movie_that_is_cut_short_says_how_much_was_read(name, codec, tmp_path):
    whole = movie(tmp_path / name, np.tile(clip(), (5, 1, 1)), codec, g="1").read_bytes()
    video = read_video(written(tmp_path / name, whole[: len(whole) * 7 // 10]))
    assert 40 < len(video.frames) < 90 and video.expected == pytest.approx(100, abs=2)
    assert lefts(video)[:-1] == [step % 20 for step in range(len(video.frames) - 1)]


@pytest.mark.parametrize("suffix", ["gif", "apng"])
def test_an_animation_that_is_cut_short_says_so(suffix, tmp_path):
    steps = [0] * 20 + list(range(28))
    first, *rest = map(Image.fromarray, clip(28)[steps])
    first.save(path := tmp_path / f"a.{suffix}", save_all=True, append_images=rest, duration=50)
    whole = path.read_bytes()
    for size in range(len(whole) - 260, len(whole) - 140, 11):  # within a frame's header, its pixels, or between two
        video = read_video(written(path, whole[:size]))
        assert lefts(video) == steps[: len(video.frames)] and len(video.frames) < video.expected <= 48


@pytest.mark.parametrize(
    ("mode", "suffix"), [("L", "jpg"), ("P", "png"), ("RGB", "webp"), ("L", "tif"), ("I;16", "png")]
)
def test_a_photo_is_turned_as_its_exif_says(mode, suffix, tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6  # to be shown a quarter turn clockwise
    for number, frame in enumerate(np.rot90(clip(), 1, (1, 2))):
        image = Image.fromarray(frame.astype(np.uint16) * 257 if mode == "I;16" else frame).convert(mode)
        image.save(tmp_path / f"{number}.{suffix}", exif=exif)
    video = read_video(tmp_path)
    assert video.size == (128, 64) and lefts(video) == list(range(20))


def packed_tiff(values):
    """12 bits to a pixel, which Pillow can read but not write."""
    data = np.packbits(values[..., None] >> np.arange(11, -1, -1) & 1).tobytes()
    tags = {256: 128, 257: 64, 258: 12, 259: 1, 262: 1, 273: 8, 278: 64, 279: len(data)}
    entries = b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in tags.items())
    return b"II*\0" + struct.pack("<I", 8 + len(data)) + data + struct.pack("<H", len(tags)) + entries + bytes(4)


@pytest.mark.parametrize("bits", ["packed", 10, 12, 14, 16])
def test_deep_grey_is_as_bright_as_its_camera_meant(bits, tmp_path):
    for number, frame in enumerate(clip().astype(np.uint16)):
        if bits == "packed":
            written(tmp_path / f"{number}.tif", packed_tiff(frame << 4))
        else:
            Image.fromarray(frame << bits - 8).save(tmp_path / f"{number}.tif")
    assert (read_video(tmp_path).frames[..., 0] == clip()[:, ::2, ::2]).all()


def written(path, data):
    path.write_bytes(data)
    return path


REFUSED = {
    "No such file": lambda path: path / "missing.mp4",
    "is not a video": lambda path: written(path / "a.txt", b"text"),
    "a.mp4: it is damaged": lambda path: written(path / "a.mp4", b"text"),
    "a.gif: it is damaged": lambda path: written(path / "a.gif", b""),
    "frame3.png: it is damaged": lambda path: written(folder_of(path, clip()) / "frame3.png", b"text").parent,
    "holds no images": lambda path: path,
    "it has 5 frames": lambda path: mp4(path, clip(5)),
    "it has 1 frames": lambda path: folder_of(path, clip(1)) / "frame0.png",
    "frame20.png is 64×64": lambda path: folder_of(path, [*clip(), clip()[0, :, :64]]),
    "is 5000×4000": lambda path: folder_of(path, np.zeros((1, 4000, 5000), bool)),
    "float32 pixels": lambda path: folder_of(path, clip().astype(np.float32), "{}.tif"),
    "stands out": lambda path: folder_of(path, [clip()[0]] * 20),
}


@pytest.mark.parametrize("message", REFUSED)
def test_what_cannot_be_watched_is_refused_with_its_cause(message, tmp_path):
    with pytest.raises(UsageError, match=message):
        read_clips(VideoConfig(files=[str(REFUSED[message](tmp_path))]))


@pytest.mark.parametrize("kind", ["gif", "mp4", "grey"])
def test_a_clip_may_fill_the_limit_but_not_pass_it(kind, tmp_path):
    path = SAVED[kind](tmp_path, clip())
    assert len(read_video(path, room=20).frames) == 20
    with pytest.raises(UsageError, match="past 19 frames"):
        read_video(path, room=19)


def test_the_limits_are_checked_for_all_clips_before_any_is_decoded(tmp_path, monkeypatch):
    (tmp_path / "large").mkdir()
    first, second = mp4(tmp_path, clip()), gif(tmp_path, clip())
    large = folder_of(tmp_path / "large", [*clip(), np.zeros((4000, 5000), bool)])
    monkeypatch.setattr("marl_vad.config.reading.source.Source.frames", lambda *_: pytest.fail("a clip was decoded"))
    with pytest.raises(UsageError, match="a.GIF takes the clips past"):
        read_videos([first, second], room=39)
    with pytest.raises(UsageError, match="frame20.png is 5000×4000"):
        read_videos([first, large])
    with pytest.raises(UsageError, match="No such file"):
        read_videos([first, tmp_path / "missing.mp4"])


@pytest.mark.parametrize(("side", "limit"), [(64, 20_000), (256, 5_000)])
def test_slots_take_fewer_frames_at_a_larger_side_and_say_so_before_decoding(side, limit, tmp_path):
    for number in range(limit + 1):
        (tmp_path / f"{number}.png").touch()
    with pytest.raises(UsageError, match=f"past {limit:,} frames"):
        read_clips(VideoConfig(files=[str(tmp_path)], tracker="slots", side=side))
