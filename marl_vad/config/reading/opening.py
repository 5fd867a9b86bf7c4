"""Which files are pictures or movies, and the decoder for each."""

import glob
from collections.abc import Iterator
from pathlib import Path

from PIL import Image

from marl_vad.config.extras import require_video
from marl_vad.config.reading.images import open_image
from marl_vad.config.reading.source import Source, reading
from marl_vad.config.settings import UsageError

NOT_DECODED = {"BUFR", "EPS", "GRIB", "HDF5", "IPTC", "MPEG", "PALM", "PDF", "WMF"}
"""Formats that Pillow knows, but only writes or hands to another program."""
PICTURES = {suffix for suffix, kind in Image.registered_extensions().items() if kind not in NOT_DECODED}
MOVIES = {".avi", ".flv", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".mts", ".ogv", ".webm", ".wmv"}
UNREADABLE = {".arw", ".cr2", ".cr3", ".dng", ".exr", ".heic", ".heif", ".jxl", ".nef", ".svg"}
"""Viewers show these, so they are never passed over in silence."""


def files_in(folder: Path) -> Iterator[Path]:
    """The pictures and movies in a folder and its subfolders, but for hidden ones, in no order."""
    paths = (folder / name for name in glob.iglob("**", root_dir=folder, recursive=True))  # noqa: PTH207
    shown = PICTURES | MOVIES | UNREADABLE
    return (path for path in paths if path.suffix.lower() in shown and not path.is_dir())


def open_file(path: Path, most: int) -> Source:
    """A picture, an animation or a movie. Counting may stop once there are more than `most` frames."""
    with reading(path):
        path.stat()
        if (suffix := path.suffix.lower()) in UNREADABLE or not path.is_file():
            raise _unknown(path)
        if suffix in MOVIES:
            require_video(f"reading {path}", ("av",))
            from marl_vad.config.reading.movies import open_movie

            return open_movie(path, most)
        try:
            return open_image(path)
        except Image.UnidentifiedImageError:
            if suffix in PICTURES:
                raise
            raise _unknown(path) from None


def _unknown(path: Path) -> UsageError:
    return UsageError(f"{path} is not a video or a picture in a format that is read; convert it to MP4 or PNG")
