"""The suite: its tasks, and the protocol by which an arm enters it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class SuiteTask:
    summary: str
    question: str
    tuned_on: bool
    version: int = 1
    """It fixes the rules, partners, frames, steps, algorithm and evaluation episodes. Change one, and raise it."""


TASKS = {
    "partners": SuiteTask("Simple Spread beside two fixed, competent partners", "does it learn to see?", True),
    "textured": SuiteTask(
        "partners, on a drifting texture that is new each episode", "does it ignore pixels that don't matter?", True
    ),
    "sparse": SuiteTask(
        "partners, paid only while every landmark is closely covered", "can it learn by watching?", True
    ),
    "novices": SuiteTask("Simple Spread beside two partners who act at random", "does watching do harm?", True),
    "spread": SuiteTask("Simple Spread, where all three agents learn", "does the thesis's claim hold?", False),
    "decoys": SuiteTask(
        "partners, among discs that look like them and drift", "can it tell agents from objects?", False
    ),
    "lookalikes": SuiteTask("partners, with all agents drawn alike", "can it work out which one it is?", False),
    "overcooked": SuiteTask(
        "Overcooked, beside a cook who only fills the pot", "does it carry to another game?", False
    ),
}
TUNING_TASKS = tuple(name for name, task in TASKS.items() if task.tuned_on)
SEEDS = tuple(range(10))
"""The published ones."""
FIRST_TUNING_SEED = 100
TRIALS = 6
TRIAL = ".trial-"
"""Between an arm's name and a trial's number."""
TUNING = "tuning"
"""The folder of an entry's trials."""
REFERENCE = "pixel"
"""What a study's arms with no loss are set against."""
FAVOURS_COPYING = "sparse"
"""It was designed after copying was seen to win there, so the suite score is also given without it."""
FLOOR, EXPERT = "blind", "expert"
"""The arms whose final returns are 0 and 1 of a task's scale."""
WATCHED = "vad-mirror"
"""The arm whose first seed ships with its checkpoint, on every task."""


def task_version(task: str | None) -> int | None:
    """None for a task outside the suite."""
    return TASKS[task].version if task in TASKS else None
