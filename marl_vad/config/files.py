"""Reading users' files, and checking their folders, with errors that name the cause."""

import itertools
import json
import os
import tomllib
from pathlib import Path
from typing import Any

from marl_vad.config.settings import UsageError

MAX_TOML_BYTES = 1_000_000
BLOCK_BYTES = 2**20
"""A single read would reserve the whole limit."""
MAX_NAME_BYTES = 255


def read_bytes(path: Path, limit: int) -> bytes:
    try:
        with path.open("rb") as file:
            data = b"".join(itertools.islice(iter(lambda: file.read(BLOCK_BYTES), b""), limit // BLOCK_BYTES + 1))
    except OSError as error:
        raise UsageError(f"can't read {path}: {error.strerror}") from None
    if len(data) > limit:
        raise UsageError(f"{path} is larger than such a file may be ({limit:,} bytes)")
    return data


def read_toml(path: Path) -> dict[str, Any]:
    """In UTF-8, or in the UTF-16 that PowerShell writes."""
    data = read_bytes(path, MAX_TOML_BYTES)
    try:
        return tomllib.loads(data.decode(json.detect_encoding(data)))
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UsageError(f"{path} is not valid TOML: {error}") from None


def check_writable(folder: Path) -> None:
    """Refuse a folder that can't be made or written to, without making it."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    if not nearest.is_dir():
        raise UsageError(f"can't write to {folder}: {nearest} is not a folder")
    if not os.access(nearest, os.W_OK):
        raise UsageError(f"can't write to {folder}: no permission to write in {nearest}")
    if any(len(os.fsencode(name)) > MAX_NAME_BYTES for name in folder.parts):
        raise UsageError(f"can't write to {folder}: a folder's name may take {MAX_NAME_BYTES} bytes at most")
