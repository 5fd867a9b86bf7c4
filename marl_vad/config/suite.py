"""The suite: its tasks, and the protocol by which an arm enters it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Edition:
    """A version of the suite. Runs of two are never ranked together."""

    version: int
    first_format: int
    """Runs are of the latest edition whose format they have, as editions share some tasks."""
    study: str
    """The published one, whose file pins what every entry shares."""
    tasks: tuple[str, ...]
    tuning_tasks: tuple[str, ...]
    ranked_seeds: int
    """An arm needs this many of the published seeds, from the first, on every task."""
    apart: str
    apart_tasks: tuple[str, ...]
    """The suite score is also given on these alone, under the name `apart`."""


QUESTIONS = {
    "spread": "does the thesis's claim hold?",
    "centred": "does it learn to see?",
    "cluttered": "does it ignore pixels that don't matter?",
    "team": "does it help a team that learns together?",
    "pursuit": "can it anticipate another agent?",
    "adversary": "can it infer a goal?",
    "overcooked": "does it carry to tiles?",
    "recipe": "can it learn a hidden fact by watching, and keep it?",
    "smax": "does it carry to a standard game?",
}
TASKS, TUNING_TASKS = tuple(QUESTIONS), ("centred", "adversary", "overcooked")
HELD_OUT = tuple(task for task in TASKS if task not in (*TUNING_TASKS, "team"))
"""The agents were developed on centred and team."""
CURRENT = Edition(2, 3, "suite", TASKS, TUNING_TASKS, 5, "held_out", HELD_OUT)
_FIRST = ("partners", "textured", "sparse", "novices", "spread", "decoys", "lookalikes", "overcooked")
EDITIONS = (CURRENT, Edition(1, 1, "suite-1", _FIRST, _FIRST[:4], 10, "without_sparse", _FIRST[:2] + _FIRST[3:]))

SEEDS = tuple(range(10))
"""The published ones."""
TUNING_SEEDS = (100, 101)
TRIALS = 6
TRIAL = ".trial-"
"""Between an arm's name and a trial's number."""
TUNING = "tuning"
"""The folder of an entry's trials."""
REFERENCE = "pixel"
"""What a study's arms with no loss are set against."""
FLOOR, EXPERT = "blind", "expert"
"""The arms whose final returns are 0 and 1 of a task's scale."""


def task_version(task: str | None) -> int | None:
    """Of its rules and scripts, which no setting records; None for a task of no suite. Change those, and raise it."""
    return 1 if any(task in edition.tasks for edition in EDITIONS) else None
