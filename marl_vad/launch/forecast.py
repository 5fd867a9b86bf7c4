"""How long some studies should take, going by what published runs took."""

import functools
import math
from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from marl_vad.config.run import RunConfig
from marl_vad.config.suite import CURRENT, TUNING_TASKS
from marl_vad.launch.job import LaunchConfig
from marl_vad.launch.limits import cores
from marl_vad.storage.folder import RunFolder
from marl_vad.storage.results import load_results
from marl_vad.studies import shipped
from marl_vad.studies.study import Study

COMPILE_SECONDS = 30
"""For each arm and task, with an empty cache."""


def forecast(studies: Mapping[Path, Study[RunConfig]], launch: LaunchConfig) -> str | None:
    """A sentence; None if every run is finished. `studies` are by their output folder."""
    runs = [run for out, study in studies.items() for run in study.runs if not RunFolder.of(out, run).finished()]
    if not runs:
        return None
    seconds = sum(map(_seconds, runs)) + COMPILE_SECONDS * len(
        {(run.task, repr(run.agent), repr(getattr(run, "encoder", None))) for run in runs}
    )
    count = 1 if launch.launcher == "slurm" else min(launch.workers or max(1, cores() // launch.threads), len(runs))
    where = "of one core's time" if count == 1 else f"on {count} cores"
    return f"{len(runs)} to train: about {math.ceil(seconds / count / 60)} min {where}, at the published runs' speed."


def _seconds(run: RunConfig) -> float:
    """By the fastest seed of the likeliest published runs: of this arm or its kind, on this task or on a usual one."""
    pace, kind = _seconds_a_step(), "vad" if run.sees_pixels else "state"
    likely = ((task, arm) for task in (run.task, TUNING_TASKS[0]) for arm in (run.arm, kind))
    return run.env_steps * next(pace[key] for key in likely if key in pace)


@functools.cache
def _seconds_a_step() -> pd.Series:
    finished = load_results(shipped.RESULTS / CURRENT.study).query("status == 'finished'").groupby(["task", "arm"])
    return finished.seconds.min() / finished.env_steps.max()
