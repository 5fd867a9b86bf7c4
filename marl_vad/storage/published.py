"""Where the published runs are."""

from pathlib import Path

from marl_vad.config.parts import TASKS
from marl_vad.config.suite import EDITIONS
from marl_vad.studies.shipped import RESULTS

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
    if (task := str(name).strip().lower()) not in TASKS.names or name.exists():
        return None
    return next((run for edition in EDITIONS for run in (RESULTS / edition.study / task).glob("*/seed_*")), None)
