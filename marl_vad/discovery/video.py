"""The user's own clips, checked against the limits, read one frame at a time and shrunk. Imports no JAX."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from jaxtyping import Float, UInt8
from PIL import Image

from marl_vad.config.settings import UsageError
from marl_vad.discovery.reading.images import ANIMATIONS, open_animation, open_folder
from marl_vad.discovery.reading.movies import MOVIES, open_movie
from marl_vad.discovery.reading.source import MAX_FRAMES, Frames, Source, reading
from marl_vad.discovery.worlds.catalogue import LENGTH

SIDE, PREVIEW_SIDE, PREVIEW_FRAMES, SAMPLE = 64, 256, 160, 24
GREY = (128, 128, 128, 255)
"""Behind transparent pixels, so that both black and white things show."""

Picture = UInt8[np.ndarray, "H W 3"]


@dataclass(frozen=True)
class Video:
    source: Source
    every: int
    frames: UInt8[np.ndarray, "F h w 3"]
    """With the longer side at 64."""
    times: Float[np.ndarray, " F"]
    """In seconds; NaN for images, which have none."""
    preview: UInt8[np.ndarray, "P H W 3"]
    """The first frames, larger."""
    size: tuple[int, int]
    """The source's width and height."""

    def at(self, side: int) -> Iterator[Picture]:
        """The frames again, with the longer side at `side`."""
        return (_fit(_flatten(image), side) for image, _ in _frames(self.source, self.every))

    def sample(self, side: int) -> UInt8[np.ndarray, "S H W 3"]:
        """A few of them, evenly from the first to the last."""
        chosen = np.linspace(0, len(self.frames) - 1, SAMPLE).round()
        frames = enumerate(_frames(self.source, self.every))
        return np.stack([_fit(_flatten(image), side) for number, (image, _) in frames if number in chosen])

    @property
    def expected(self) -> int:
        """The frames that there should be. A clip that is cut short or damaged has fewer."""
        return max(len(self.frames), -(-self.source.whole() // self.every))


def read_videos(paths: Sequence[Path], every: int = 1, room: int = MAX_FRAMES) -> list[Video]:
    """Every `every`th frame of each clip, if there are at most `room` in all. Checks all before decoding any."""
    sources, left = [], room
    for path in paths:
        sources.append(_open(path, every, left * every))
        if (left := left - -(-sources[-1].count // every)) < 0:
            raise _too_long(path)
    videos: list[Video] = []
    for source in sources:
        videos.append(_read(source, every, room - sum(len(video.frames) for video in videos)))
    return videos


def read_video(path: Path, every: int = 1, room: int = MAX_FRAMES) -> Video:
    return read_videos([path], every, room)[0]


def _fit(image: Image.Image, side: int) -> Picture:
    """With the longer side at `side`."""
    width, height = (max(1, round(length * side / max(image.size))) for length in image.size)
    return np.asarray(image.resize((width, height), Image.Resampling.BOX))


def _open(path: Path, every: int, most: int) -> Source:
    with reading(path):
        path.stat()
        if path.is_dir():
            return open_folder(path, every, most)
        if path.suffix.lower() in ANIMATIONS and path.is_file():
            return open_animation(path)
        if path.suffix.lower() in MOVIES and path.is_file():
            return open_movie(path, most)
    raise UsageError(f"{path} is not a video; give a GIF, a folder of images or one of {', '.join(sorted(MOVIES))}")


def _read(source: Source, every: int, room: int) -> Video:
    frames, times, preview = [], [], []  # type: ignore[var-annotated]
    for image, time in _frames(source, every):
        if len(frames) == room:
            raise _too_long(source.path)
        image = _flatten(image)
        frames.append(_fit(image, SIDE))
        times.append(time)
        if len(preview) < PREVIEW_FRAMES:
            preview.append(_fit(image, PREVIEW_SIDE))
    if len(frames) < LENGTH:
        kept = f" at --video.every {every}" if every > 1 else ""
        fault = "is cut short or damaged" if len(frames) * every < source.whole() else "is too short"
        raise UsageError(f"{source.path} {fault}: it has {len(frames)} frames{kept}, and a clip needs {LENGTH}")
    return Video(source, every, np.stack(frames), np.array(times), np.stack(preview), image.size)


def _frames(source: Source, every: int) -> Frames:
    with reading(source.path):
        yield from source.frames(every)


def _flatten(image: Image.Image) -> Image.Image:
    if image.mode == "RGBA":
        image = Image.alpha_composite(Image.new("RGBA", image.size, GREY), image)
    return image.convert("RGB")


def _too_long(path: Path) -> UsageError:
    return UsageError(f"{path} takes the clips past {MAX_FRAMES:,} frames; cut it, or raise --video.every")
