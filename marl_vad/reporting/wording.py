"""Numbers and users' text as Markdown."""

import re
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from marl_vad.evaluation.intervals import Estimate

NOTHING = "–"


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def bullets(lines: Iterable[str]) -> str:
    return "\n".join(f"- {line}" for line in lines)


def literal(text: object) -> str:
    """Users' text as a code span, so that Markdown shows it and doesn't act on it."""
    line = " ".join(str(text).split())
    fence = "`" * (1 + max(map(len, re.findall("`+", line)), default=0))
    return f"{fence} {line} {fence}" if len(fence) > 1 else f"`{line}`"


def interval(row: pd.Series, name: str, style: str = "z.2f") -> str:
    """A summary's value, and its interval if it has one."""
    return bracketed(Estimate(*(row.get(name + end, np.nan) for end in ("", "_low", "_high"))), style)


def bracketed(estimate: Estimate, style: str = ".2f") -> str:
    value, low, high = estimate
    if np.isnan(value):
        return NOTHING
    return f"{value:{style}}" + ("" if np.isnan(low) else f" [{low:{style}}, {high:{style}}]")
