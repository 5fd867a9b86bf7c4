"""Which pictures in a folder are a clip's frames, and in what order."""

import os
import re
from collections.abc import Iterable, Sequence
from decimal import Decimal
from itertools import pairwise
from pathlib import Path

import numpy as np
from natsort import natsorted, ns

from marl_vad.config.photographs import RELEASED_SUFFIXES
from marl_vad.config.reading.opening import PICTURES
from marl_vad.config.settings import UsageError

WHOLE = re.compile(r"\d+")
DECIMAL = re.compile(r"(?<!\d[.,])\d+(?:[.,]\d+(?![.,]?\d))?(?:e[+-]\d\d(?!\d))?|\d+")
"""Not 12.30.05, which is three numbers."""
HEAD = re.compile(rf"-?(?:{DECIMAL.pattern})[a-z]*")
"""A first number, with its sign and its unit."""
DATE = re.compile(r"(?<!\d)(\d\d?)[-._ ](\d\d?|[a-z]{3,9})[-._ ](20\d\d)(?!\d)")
NOON = re.compile(r"(?<![\d.:])12(?:[.:_-]\d\d){1,2}\s*[ap]m")
"""Neither a date whose year comes last nor a clock of twelve hours sorts by its numbers."""


def frames_among(folder: Path, files: Iterable[Path]) -> list[Path]:
    """The folder's own numbered pictures or, if it has fewer than two, its subfolders'. In order of time."""
    pictures = natsorted((file for file in files if file.suffix.lower() in PICTURES), alg=ns.IGNORECASE)
    own = [file for file in pictures if file.parent == folder]
    pictures = own if len(own) > 1 else pictures
    if not pictures:
        raise UsageError(f"{folder} holds no images; give a folder of frames, or each movie by its own name")
    numbered = [file for file in pictures if WHOLE.search(file.stem)]
    if len(numbered) <= len(pictures) / 2:
        return pictures
    # A file manager names copies shot, shot (2), shot (3).
    stem = WHOLE.split(numbered[0].stem)[0].rstrip(" (_-")
    return [file for file in pictures if file.stem == stem and file.suffix == numbered[0].suffix] + _in_order(numbered)


def frames_as_released(folder: Path) -> list[Path]:
    """What runs of formats 1 and 2 were trained on."""
    files = (file for file in folder.iterdir() if file.suffix.lower() in RELEASED_SUFFIXES - {".gif"})
    return natsorted((file for file in files if file.name[0] != "."), lambda file: file.stem, alg=ns.IGNORECASE)


def _in_order(files: Sequence[Path]) -> list[Path]:
    """By their numbers, read as decimals or as counters, whichever alone makes sense."""
    names = _of_one_form(files)
    wholes, decimals = ([_numbers(name, pattern) for name in names] for pattern in (WHOLE, DECIMAL))
    by_whole, by_decimal = (sorted(range(len(names)), key=keys.__getitem__) for keys in (wholes, decimals))
    if tied := [(files[a], files[b]) for a, b in pairwise(by_decimal) if decimals[a] == decimals[b]]:
        if len(set(wholes)) < len(names):
            raise _ambiguous(*tied[0])
        return [files[n] for n in by_whole]  # 1.1 and 1.10 can only be counters
    steps = np.diff([float(decimals[n][0]) for n in by_decimal])
    # No counter is written 1.05, 1e-05 or -1.5, and none moves in even steps when read as a decimal.
    is_decimal = any(re.search(r"\d[.,]0\d|\de[+-]|^-", name) for name in names) or np.allclose(steps, steps[:1], 0.05)
    if by_whole != by_decimal and not is_decimal:
        raise _ambiguous(*next((files[a], files[b]) for a, b in zip(by_whole, by_decimal, strict=True) if a != b))
    return [files[n] for n in by_decimal]


def _of_one_form(files: Sequence[Path]) -> list[str]:
    """The part of each name that tells it from the others. Refuses names that differ in more than their numbers."""
    stems = [file.stem.lower() for file in files]
    shared = re.sub(r"((?<![^_=])-)?[\d.,]*$", "", os.path.commonprefix(stems))
    names = [stem[len(shared) :].lstrip(".,") for stem in stems]
    if len(heads := dict.fromkeys(head[0] for head in map(HEAD.match, names) if head)) == len(names):
        names = list(heads)
    dates = [date.groups() for date in map(DATE.search, stems) if date]
    if sum(len(set(field)) > 1 for field in zip(*dates, strict=True)) > 1:
        raise _ambiguous(files[0], files[-1])
    forms = [(DECIMAL.sub("0", name).removeprefix("-"), not NOON.search(name)) for name in names]
    if odd := [file for file, form in zip(files, forms, strict=True) if form != forms[0]]:
        raise _ambiguous(files[0], odd[0])
    return names


def _numbers(name: str, pattern: re.Pattern[str]) -> tuple[Decimal, ...]:
    first, *rest = (Decimal(number.replace(",", ".")) for number in pattern.findall(name))
    return -first if name.startswith("-") else first, *rest


def _ambiguous(one: Path, other: Path) -> UsageError:
    return UsageError(
        f"the names {one} and {other} can be read in two orders; "
        "give each clip a folder of its own, and number its frames 0, 1, 2, ..."
    )
