"""The user's own pictures and videos, as backgrounds."""

import contextlib
import functools
import hashlib
import itertools
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import UInt8
from natsort import natsorted
from PIL import Image, ImageOps

from marl_vad.config.reading.opening import files_in, open_file
from marl_vad.config.reading.source import reading
from marl_vad.config.settings import UsageError

MAX_FILES, MAX_PIXELS = 256, 2**25
"""The pixels are those of all frames once they are scaled. They are compiled into the renderer."""
SIDE_IN_FRAMES = 2
"""A picture is scaled to a square this many frames across, for a frame to drift over."""
RELEASED_SUFFIXES = {".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp", ".gif"}


class Reel(NamedTuple):
    """The frames of all backgrounds, end to end."""

    pixels: UInt8[np.ndarray, "frames side side 3"]
    lengths: tuple[int, ...]
    """Of each background; 1 for a still."""

    @property
    def digest(self) -> str:
        plays = str(self.lengths).encode() if max(self.lengths) > 1 else b""
        return hashlib.sha256(self.pixels.tobytes() + plays).hexdigest()[:16]


@functools.lru_cache(maxsize=2)
def read_photographs(source: str, size: int, digest: str | None = None) -> Reel:
    """A file, or those under a folder, cropped to their middle. Given a stored run's digest, what it trained on."""
    path, side = Path(source), SIDE_IN_FRAMES * size
    if digest is None:
        return _read(path, side)
    with contextlib.suppress(UsageError):
        if (reel := _read_as_released(path, side)).digest == digest:
            return reel
    if (reel := read_photographs(source, size)).digest != digest:
        raise UsageError(f"the images in {source} have changed since these settings were stored")
    return reel


def photographs_digest(source: str, size: int, stored: str | None = None) -> str:
    """Refuses pictures other than those of a `stored` digest."""
    return read_photographs(source, size, stored).digest


def _read(path: Path, side: int) -> Reel:
    files = natsorted(itertools.islice(files_in(path), MAX_FILES + 1)) if path.is_dir() else [path]
    if not 0 < len(files) <= MAX_FILES:
        raise UsageError(f"render.images needs 1 to {MAX_FILES} files, and {path} holds {'more' if files else 'none'}")
    most = max(MAX_FILES, MAX_PIXELS // side**2)
    too_long = UsageError(f"render.images may have {most:,} frames at this size, and {path} has more; cut it")
    sources = [open_file(file, most) for file in files]
    if sum(source.count for source in sources) > most:
        raise too_long
    frames, lengths = list[np.ndarray](), []
    for source in sources:
        own = [_fit(image, side) for image, _ in itertools.islice(source.frames(), most + 1 - len(frames))]
        if not own:
            raise UsageError(f"can't read {source.path}: it is damaged, or has no frames")
        frames += own
        lengths.append(len(own))
        if len(frames) > most:  # by an animation's pauses
            raise too_long
    return Reel(np.stack(frames), tuple(lengths))


def _read_as_released(path: Path, side: int) -> Reel:
    """Runs of formats 1 and 2 saw no subfolders, few formats, no transparency, and an animation's first frame."""
    files, frames = [path], []
    with reading(path):
        if path.is_dir():
            files = natsorted(f for f in path.iterdir() if f.suffix.lower() in RELEASED_SUFFIXES and f.name[0] != ".")
        for file in files:
            with Image.open(file) as image:
                frames.append(_fit(ImageOps.exif_transpose(image).convert("RGB"), side))
        return Reel(np.stack(frames), (1,) * len(frames))


def _fit(image: Image.Image, side: int) -> UInt8[np.ndarray, "side side 3"]:
    return np.asarray(ImageOps.fit(image, (side, side)))
