"""Writing a file so that it is either replaced whole or left as it was."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING
from uuid import uuid4

if TYPE_CHECKING:
    import pandas

DRAFT = ".draft-"
"""How the name begins of a file that is not yet whole."""


class WriteError(OSError):
    """A file couldn't be written. The message is one line: the file, the cause and the remedy."""


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Blame `path` for whatever the system refuses inside the block."""
    try:
        yield
    except WriteError:
        raise
    except OSError as error:
        cause = error.strerror or " ".join(str(error).split())
        raise WriteError(f"can't write {path}: {cause}; make room or allow it, then repeat the command") from error


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A draft to write to, with the same suffix. It takes the place of `path` only if the block ends well."""
    draft = path.with_name(f"{DRAFT}{uuid4().hex}{path.suffix}")
    try:
        with writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            yield draft
            with draft.open("r+b") as file:
                os.fsync(file.fileno())
            draft.replace(path)
    finally:
        with suppress(OSError):
            draft.unlink()


def replace_text(path: Path, text: str) -> None:
    """As UTF-8. A file name that the text quotes may hold bytes that aren't, and those are spelled out."""
    with replacing(path) as draft:
        draft.write_text(text, "utf-8", "backslashreplace", newline="")


def replace_table(path: Path, table: "pandas.DataFrame") -> None:
    replace_text(path, table.to_csv(index=False, float_format="%.8g", lineterminator="\n"))
