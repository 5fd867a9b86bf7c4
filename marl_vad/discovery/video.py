"""The user's own clips, checked against the limits, read one frame at a time and shrunk. Imports no JAX."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from jaxtyping import Float, UInt8
from PIL import Image

from marl_vad.config.reading.images import open_stills
from marl_vad.config.reading.opening import files_in, open_file
from marl_vad.config.reading.source import Source
from marl_vad.config.settings import UsageError
from marl_vad.discovery.config import SIDE
from marl_vad.discovery.order import frames_among, frames_as_released
from marl_vad.discovery.worlds.catalogue import LENGTH

PREVIEW_SIDE, PREVIEW_FRAMES, SAMPLE = 256, 160, 24
MAX_FRAMES, MAX_PIXELS = 20_000, 4096 * 4096
"""Frames that are kept, over all clips; and pixels in a frame."""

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
        return (_fit(image, side) for image, _ in self.source.frames(self.every))

    def sample(self, side: int) -> UInt8[np.ndarray, "S H W 3"]:
        """A few of them, evenly from the first to the last."""
        chosen = np.linspace(0, len(self.frames) - 1, SAMPLE).round()
        frames = enumerate(self.source.frames(self.every))
        return np.stack([_fit(image, side) for number, (image, _) in frames if number in chosen])

    @property
    def left_out(self) -> list[Path]:
        """The pictures and movies in its folder that are none of its frames."""
        return sorted(set(files_in(self.source.path)) - self.source.sizes.keys())

    @property
    def expected(self) -> int:
        """The frames that there should be. A clip that is cut short or damaged has fewer."""
        return max(len(self.frames), -(-self.source.whole() // self.every))


def read_videos(
    paths: Sequence[Path], every: int = 1, room: int = MAX_FRAMES, as_released: bool = False
) -> list[Video]:
    """Every `every`th frame of each clip, if there are at most `room` in all. Checks all before decoding any."""
    sources, left = [], room
    for path in paths:
        sources.append(_open(path, left * every, as_released, room))
        if (left := left - -(-sources[-1].count // every)) < 0:
            raise _too_long(path, room)
    videos: list[Video] = []
    for source in sources:
        videos.append(_read(source, every, room - sum(len(video.frames) for video in videos), room))
    return videos


def read_video(path: Path, every: int = 1, room: int = MAX_FRAMES) -> Video:
    return read_videos([path], every, room)[0]


def _fit(image: Image.Image, side: int) -> Picture:
    """With the longer side at `side`."""
    width, height = (max(1, round(length * side / max(image.size))) for length in image.size)
    return np.asarray(image.resize((width, height), Image.Resampling.BOX))


def _open(path: Path, most: int, as_released: bool, room: int) -> Source:
    if path.is_dir():
        files = frames_as_released(path) if as_released else frames_among(path, files_in(path))
        if len(files) > most:
            raise _too_long(path, room)
        source = open_stills(path, files)
    else:
        source = open_file(path, most)
    for file, (width, height) in source.sizes.items():
        if width * height > MAX_PIXELS:
            raise UsageError(f"{file} is {width}×{height}; a frame may have as many pixels as 4096×4096")
    return source


def _read(source: Source, every: int, left: int, room: int) -> Video:
    frames, times, preview = [], [], []  # type: ignore[var-annotated]
    for image, time in source.frames(every):
        if len(frames) == left:
            raise _too_long(source.path, room)
        frames.append(_fit(image, SIDE))
        times.append(time)
        if len(preview) < PREVIEW_FRAMES:
            preview.append(_fit(image, PREVIEW_SIDE))
    if len(frames) < LENGTH:
        kept = f" at --video.every {every}" if every > 1 else ""
        fault = "is cut short or damaged" if len(frames) * every < source.whole() else "is too short"
        raise UsageError(f"{source.path} {fault}: it has {len(frames)} frames{kept}, and a clip needs {LENGTH}")
    return Video(source, every, np.stack(frames), np.array(times), np.stack(preview), image.size)


def _too_long(path: Path, room: int) -> UsageError:
    return UsageError(f"{path} takes the clips past {room:,} frames; cut it, or raise --video.every")
