"""Pictures and animations, by Pillow, as a viewer shows them."""

import contextlib
import functools
import math
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps

from marl_vad.config.reading.source import DAMAGE, Frames, Source, reading
from marl_vad.config.settings import UsageError

LAYERED = {"MPO", "PSD"}
"""Their further frames are previews, gain maps or layers of the first. Many phones' JPEGs are MPO."""
TOO_BRIEF, BRIEF_SHOWN = 10, 100
"""Players show a GIF's frame of up to the first number of milliseconds for the second."""
DEPTHS = (8, 10, 12, 14, 16)
"""Bits that cameras fill of a 16-bit image."""

Pages = Iterator[tuple[Path, Image.Image]]


def open_stills(path: Path, files: Sequence[Path]) -> Source:
    """A clip with a frame from each file."""

    def pages(every: int) -> Pages:
        for file in files[::every]:
            with reading(file), _opened(file) as image:
                yield file, image

    depth = functools.cache(lambda every: _depth(pages(every)))

    def decode(every: int) -> Frames:
        return ((image, math.nan) for image in _all_shown(pages(every), depth(every)))

    return Source(path, len(files), decode, lambda: len(files), {file: image.size for file, image in pages(1)})


def open_image(path: Path) -> Source:
    """One picture, an animation, or a TIFF of many pages."""
    with _opened(path) as image:
        size, poster = image.size, int(image.info.get("default_image", False))  # players never show an APNG's poster
        try:
            count = getattr(image, "n_frames", 1) - poster
        except DAMAGE:
            count = image.tell()
        if image.format in LAYERED or (count, poster) == (1, 0):
            return open_stills(path, [path])
        lacks_end = image.format == "GIF" and not _ends_as_a_gif(path)

    def pages() -> Pages:
        with _opened(path) as image:
            for number in range(poster, poster + count):
                try:
                    image.seek(number)
                    image.load()
                except DAMAGE:  # one that is cut short plays up to the cut
                    return
                if not getattr(image, "tag_v2", {}).get(ExifTags.Base.NewSubfileType, 0) & 1:  # a TIFF's thumbnail
                    yield path, image

    @functools.cache
    def survey() -> tuple[list[float], list[int], int]:
        """Each frame's delay and steps, and the depth. Encoders store a pause as one frame that lasts many steps."""
        delays = [_delay(page) for _, page in pages()]
        step = np.quantile(delays or [0], 0.1, method="lower")
        # Delays are rounded, so that 20 and 30 ms may stand for one pace.
        return delays, [max(1, int(delay / step + 0.4)) if step else 1 for delay in delays], _depth(pages())

    def decode(every: int) -> Frames:
        delays, steps, depth = survey()
        number, start = 0, 0.0 if any(delays) else math.nan
        for page, delay, repeats in zip(_all_shown(pages(), depth), delays, steps, strict=True):
            for repeat in range(-number % every, repeats, every):
                yield page, (start + delay * repeat / repeats) / 1000
            number, start = number + repeats, start + delay

    return Source(
        path, count, decode, lambda: sum(survey()[1]) + max(lacks_end, count - len(survey()[1])), {path: size}
    )


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    """Given a path, Pillow maps a grey TIFF into memory, and then garbles one that is to be turned."""
    with path.open("rb") as file, Image.open(file) as image:
        yield image


def _ends_as_a_gif(path: Path) -> bool:
    with path.open("rb") as file:
        file.seek(-2, os.SEEK_END)
        return file.read() == b"\0;"


def _delay(page: Image.Image) -> float:
    delay = page.info.get("duration", 0)
    return BRIEF_SHOWN if page.format == "GIF" and delay <= TOO_BRIEF else delay


def _is_deep(image: Image.Image) -> bool:
    """Whether it has 16 bits of grey, which Pillow would clip to white."""
    return image.mode.startswith("I;16") or (image.mode, image.format) == ("I", "PPM")


def _depth(pages: Pages) -> int:
    """The bits that a clip of deep grey images uses: those that it declares, or else the fewest that hold it."""
    brightest = 0
    for file, image in pages:
        if not _is_deep(image):
            break
        if getattr(image, "tag_v2", {}).get(ExifTags.Base.BitsPerSample) == (12,):
            return 12
        with reading(file):
            brightest = max(brightest, int(np.asarray(image).max()))
    return next(bits for bits in DEPTHS if brightest < 2**bits) if brightest else DEPTHS[-1]


def _all_shown(pages: Pages, depth: int) -> Iterator[Image.Image]:
    size = None
    for file, stored in pages:
        with reading(file):
            image = ImageOps.exif_transpose(stored)
        if (size := size or image.size) != image.size:
            raise UsageError(f"{file} is {image.width}×{image.height}; the frames before it are {size[0]}×{size[1]}")
        if _is_deep(stored):
            image = Image.fromarray((np.asarray(image) >> depth - 8).astype(np.uint8))
        elif image.mode in ("I", "F"):
            kind = np.asarray(image).dtype
            raise UsageError(f"{file} holds {kind} pixels, whose range is unknown; save it with 8 or 16 bits")
        yield image.convert("RGBA" if image.has_transparency_data else "RGB")
