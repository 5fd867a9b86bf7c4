"""Which files the user's code has read in this process, and what each held at that moment.

Python tells an audit hook of every file that it opens, whichever library asks.
"""

import functools
import hashlib
import importlib.util
import os
import stat
import sys
import sysconfig
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from types import FrameType
from typing import Any

INSTALLED = ("site-packages", "dist-packages")
NOT_THE_USERS = (sysconfig.get_path("stdlib") + os.sep, f"{Path(__file__).parents[1]}{os.sep}", "<", "/proc/", "/sys/")
BOOKKEEPERS = (__name__, "jax._src.compiler", "jax._src.xla_bridge", "importlib.metadata", "linecache")
"""What these read, such as the compile cache, decides no result."""

opened: dict[str, set[str]] = defaultdict(set)
"""By file of code, the paths that it opened or imported, as it spelled them."""
contents: dict[str, set[str]] = defaultdict(set)
"""By absolute path, the file's digest each time that it was read."""
written: set[str] = set()
"""What the user's code writes is its output, even if it reads that back."""
_watched: set[str] = set()


def watch(package: str) -> None:
    """From now on, note what is opened while code of this top-level package runs."""
    if not _watched:
        sys.addaudithook(_on_event)
    _watched.add(package)


def is_library(path: str) -> bool:
    return path.startswith(NOT_THE_USERS) or any(name in INSTALLED for name in Path(path).parts)


def digest(path: str | Path) -> str | None:
    """SHA-256; None for what is no readable file. In code, line endings don't count."""
    with suppress(OSError, ValueError):
        state = Path(path).stat()
        if stat.S_ISREG(state.st_mode):
            return _digest(Path(path).absolute(), (state.st_ino, state.st_size, state.st_mtime_ns, state.st_ctime_ns))
    return None


@functools.cache
def _digest(path: Path, version: tuple[int, ...]) -> str:
    if path.suffix == ".py":
        return hashlib.sha256(path.read_bytes().replace(b"\r\n", b"\n")).hexdigest()
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event != "open" or isinstance(arguments[0], int) or not (code := _opener(sys._getframe().f_back)):
        return
    spelled = os.fsdecode(arguments[0])
    with suppress(ValueError):  # it is no bytecode
        spelled = importlib.util.source_from_cache(spelled)
    path = os.path.abspath(spelled)  # noqa: PTH100 - a link counts as whatever it points at when it is checked
    if arguments[2] & (os.O_WRONLY | os.O_RDWR):
        written.add(path)
    elif (not is_library(path) or _watched & set(Path(path).parts)) and (own := digest(path)):  # or an installed part's
        opened[code].add(spelled)
        contents[path].add(own)


def _opener(frame: FrameType | None) -> str | None:
    """The innermost file of the user's on the stack, if watched code led there. A library's own import isn't theirs."""
    innermost = None
    while frame is not None:
        module, file = frame.f_globals.get("__name__") or "", frame.f_code.co_filename
        if module.partition(".")[0] in _watched or module in _watched:
            return innermost or file
        if module.startswith(BOOKKEEPERS) or (frame.f_code.co_name == "<module>" and is_library(file)):
            return None
        innermost = innermost or (None if is_library(file) else file)
        frame = frame.f_back
    return None
