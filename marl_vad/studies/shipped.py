"""The study files that ship in the package: presets, and the published studies."""

import tomllib
from pathlib import Path

from marl_vad.config.settings import Table

PACKAGE = Path(__file__).parents[1]
RESULTS = PACKAGE / "results" if (PACKAGE / "results").is_dir() else PACKAGE.parent / "results"
"""results/ in a checkout, and its copy inside a wheel."""


def shipped(name: str) -> Table:
    return tomllib.loads((PACKAGE / "studies/presets" / f"{name}.toml").read_text("utf-8"))


def tuned_defaults(reads: str, loss: str) -> Table:
    """What the suite's search chose for a loss, or none, on a kind of encoder or on state."""
    return shipped("tuned").get(reads, {}).get(loss, {})


def published_studies() -> dict[str, Path]:
    return {path.parent.name: path for path in sorted(RESULTS.glob("*/study.toml"))}
