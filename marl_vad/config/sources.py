"""A user's own part, named as `file.py:Class` or `package.module:Class`."""

import re
import sys
import traceback
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from marl_vad.config.importing import import_source
from marl_vad.config.reads import is_library
from marl_vad.config.settings import UsageError

_CLASS_END = re.compile(r":\w+(?=\+|$)")


def is_source(name: str | None) -> bool:
    return name is not None and ":" in name


def class_name(name: str) -> str:
    """What a part is called in folders and tables."""
    return name.rpartition(":")[2].lower()


def locate(path: str | Path, folder: Path) -> str:
    """A file is recorded by its full path, so that the run repeats from any folder."""
    return str((folder / Path(path).expanduser()).resolve())


def locate_part(name: str, folder: Path) -> str:
    """A built-in name in lower case, or a source with its file located."""
    if not is_source(name):
        return name.strip().lower()
    source, _, attribute = name.rpartition(":")
    return f"{locate(source, folder)}:{attribute}" if source.endswith(".py") else name


def summands(text: str, built_in: Collection[str]) -> list[str]:
    """The losses of `vad+recon` or `vad+c++/mine.py:Mine`: a path may hold a + of its own."""
    first, plus, rest = text.partition("+")
    if first.strip().lower() not in built_in and (end := _CLASS_END.search(text)):
        first, (_, plus, rest) = text[: end.end()], text[end.end() :].partition("+")
    return [first, *(summands(rest, built_in) if plus else ())]


def load_class(name: str, role: str) -> Any:
    """The class that `name` stands for. `role` is what it is to be: a task, an encoder, a loss or an algorithm."""
    source, _, attribute = name.rpartition(":")
    with blaming(f"can't import the {role} {name}", [name]):
        return getattr(import_source(source), attribute)


@contextmanager
def blaming(what: str, names: Collection[str]) -> Iterator[None]:
    """Turn any failure into one line, with the last place in the user's code that it went through."""
    try:
        yield
    except UsageError:
        raise
    except (Exception, SystemExit) as error:
        cause = f"{type(error).__name__}: {(str(error).strip().splitlines() or [''])[0]}"
        raise UsageError(f"{what}: {_place(error, names)}{cause}") from error


def _place(error: BaseException, names: Collection[str]) -> str:
    modules = [sys.modules.get(name.rpartition(":")[0]) for name in names]
    named = {getattr(module, "__file__", None) for module in modules}  # these may be installed like any library
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if frame.filename in named or not is_library(frame.filename):
            return f"{frame.filename}, line {frame.lineno}: "
    return ""
