"""Where the published runs are."""

from pathlib import Path

from marl_vad.config.suite import SEEDS, TASKS, WATCHED
from marl_vad.studies.shipped import RESULTS

SUITE = RESULTS / "suite"
RUNS, SETTINGS, CURVES = "runs.jsonl", "settings.json", "curves.csv"
"""The files of a pack."""


def is_pack(folder: Path) -> bool:
    return all((folder / name).is_file() for name in (RUNS, SETTINGS, CURVES))


def locate_results(source: str | Path) -> Path:
    """A folder of this name or, if there is none, the published study."""
    name = str(source).strip().lower()
    published = not Path(source).exists() and is_pack(RESULTS / name.partition("/")[0])
    return RESULTS / name if published else Path(source)


def shipped_agent(name: Path) -> Path | None:
    """The run that ships for a task of this name, unless a file or folder has the name."""
    task = str(name).strip().lower()
    return SUITE / task / WATCHED / f"seed_{SEEDS[0]}" if task in TASKS and not name.exists() else None
