"""What pictures, animations and movies have in common."""

import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from marl_vad.config.settings import UsageError

DAMAGE = (OSError, ValueError, RuntimeError, SyntaxError, EOFError, IndexError, struct.error)
"""What Pillow raises for a file that it can't make sense of."""
GREY = (128, 128, 128, 255)
"""Behind transparent pixels, so that both black and white things show."""

Frames = Iterator[tuple[Image.Image, float]]
"""Upright pictures, each with its time in seconds, or NaN if it has none."""


@dataclass(frozen=True)
class Source:
    """A clip, as far as it is known without decoding it. A still picture is a clip of one frame."""

    path: Path
    count: int
    """Frames that are there. An animation's pauses add to them."""
    decode: Callable[[int], Frames]
    """One frame in so many, in RGB or RGBA."""
    whole: Callable[[], int]
    """The frames that it would have if it were not cut short, as far as can be told. This may decode it."""
    sizes: dict[Path, tuple[int, int]]
    """The width and height that each of its files declares."""

    def frames(self, every: int = 1) -> Frames:
        """One frame in so many, in RGB."""
        with reading(self.path):
            for image, time in self.decode(every):
                if image.mode == "RGBA":
                    image = Image.alpha_composite(Image.new("RGBA", image.size, GREY), image).convert("RGB")
                yield image, time


@contextmanager
def reading(path: Path, damage: tuple[type[Exception], ...] = DAMAGE) -> Iterator[None]:
    """Turns a decoder's error into one for the user."""
    try:
        yield
    except UsageError:
        raise
    except Image.DecompressionBombError:
        raise UsageError(f"{path} has too many pixels; scale it down") from None
    except damage as error:
        reason = error.strerror if isinstance(error, FileNotFoundError | PermissionError) else None
        raise UsageError(f"can't read {path}: {reason or 'it is damaged, or not what its name says'}") from None
