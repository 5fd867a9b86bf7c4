"""Movies, by PyAV: each stored frame once, at its own time."""

import contextlib
import functools
import itertools
import math
from collections.abc import Iterator
from pathlib import Path

import av
from PIL import Image

from marl_vad.config.reading.source import Frames, Source, reading
from marl_vad.config.settings import UsageError

ALPHA_DECODERS = {"vp8": "libvpx", "vp9": "libvpx-vp9"}
"""WebM keeps alpha beside the picture, where FFmpeg's own decoders don't look."""
SLACK = 2
"""Frames by which a whole movie may fall short of the length in its header."""


def open_movie(path: Path, most: int) -> Source:
    """Counts packets, without decoding them, and stops once they are more than `most`."""
    with _opened(path) as movie:
        if (stream := movie.streams.best("video")) is None:
            raise UsageError(f"{path} holds no video")
        sizes = {path: (stream.width, stream.height)}  # type: ignore[attr-defined]
        count, end = 0, 0.0
        for packet in movie.demux():  # the header's length covers the sound too
            count += packet.stream is stream and packet.size > 0 and not packet.is_discard
            end = max(end, float(((packet.pts or packet.dts or 0) + (packet.duration or 0)) * (packet.time_base or 0)))
            if count > most:
                break
        length = (movie.duration or 0) / av.time_base
        if movie.format.name == "avi":  # FFmpeg shortens a cut AVI's duration to fit
            length = float(stream.frames * (stream.time_base or 0))
        stated = round(count * length / end) if end else 0
    whole = stated if stated > count + SLACK else count
    return Source(path, count, functools.partial(_frames, path), lambda: whole, sizes)


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[av.container.InputContainer]:
    with reading(path, (av.FFmpegError,)), av.open(path.resolve(), metadata_errors="ignore") as movie:
        yield movie


def _frames(path: Path, every: int) -> Frames:
    first = None
    for frame in itertools.islice(_decoded(path), 0, None, every):
        first = first or frame
        # A stream may change its size on the way; a player scales it to the window.
        image = Image.fromarray(frame.to_ndarray(width=first.width, height=first.height, format=_format(frame)))
        time = math.nan if frame.pts is None or first.pts is None else frame.time - first.time
        yield image.rotate(frame.rotation, expand=True), time


def _format(frame: av.VideoFrame) -> str:
    return "rgba" if frame.format.has_palette or any(part.is_alpha for part in frame.format.components) else "rgb24"


def _decoded(path: Path) -> Iterator[av.VideoFrame]:
    """Leaves out what is damaged, as a player does."""
    with _opened(path) as movie:
        stream = movie.streams.best("video")
        assert isinstance(stream, av.VideoStream)
        decoder = stream.codec_context
        if "alpha_mode" in map(str.lower, stream.metadata) and decoder.name in ALPHA_DECODERS:
            decoder = av.CodecContext.create(ALPHA_DECODERS[decoder.name], "r")  # type: ignore[assignment]
        for packet in movie.demux(stream):
            with contextlib.suppress(av.InvalidDataError):
                for frame in decoder.decode(packet):
                    frame.time_base = stream.time_base  # type: ignore[assignment]
                    yield frame
