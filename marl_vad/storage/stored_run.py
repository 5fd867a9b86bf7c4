"""One run as a report reads it: its settings, its record and its evaluations."""

import math
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pydantic import BaseModel

from marl_vad.config.agent import NO_LOSS
from marl_vad.config.run import Name, Seed
from marl_vad.config.schedule import evaluation_points
from marl_vad.config.settings import UsageError, validate
from marl_vad.config.sources import class_name
from marl_vad.config.suite import EDITIONS, Edition
from marl_vad.legacy.formats import had_two_sides, upgrade_settings
from marl_vad.storage.conditions import Conditions
from marl_vad.storage.folder import EVALUATIONS, NOT_FINITE, RunFolder
from marl_vad.storage.instability import instability_of
from marl_vad.storage.integrity import check_folder
from marl_vad.storage.logs import RETURNS, STEPS, read_log

FINISHED, FAILED, UNFINISHED = "finished", "failed", "unfinished"


def word(value: Any) -> str:
    """A value as part of a file's name or a table's cell. A user's part goes by the name of its class."""
    return re.sub(r"[^a-z0-9_.+-]+", "_", class_name(str(value))).strip("_.+-")[:64] or "x"


class _Identity(BaseModel):
    algorithm: str
    arm: Name
    seed: Seed


@dataclass(frozen=True, eq=False)
class StoredRun:
    path: Path
    arm: str
    seed: int
    stored_settings: dict[str, Any]
    """config.toml, in the format that it was written in."""
    record: dict[str, Any]
    logged: pd.DataFrame
    """eval.csv, in the order of its steps."""

    @cached_property
    def conditions(self) -> Conditions:
        record = self.record
        planned = record["steps_per_update"] * record["updates"] if "updates" in record else record.get(STEPS)
        return Conditions.stored(upgrade_settings(self.stored_settings), record | {STEPS: planned})

    def setting(self, name: str) -> Any:
        """By its dotted name, in today's format; None if the run has no such setting."""
        return self.conditions.values.get(name)

    @property
    def status(self) -> str:
        """A run has failed if its numbers did, as they would again. One that a fault stopped is unfinished."""
        if NOT_FINITE in self.record.get("error", ""):
            return FAILED
        return FINISHED if self.record.get("status") == FINISHED else UNFINISHED

    @property
    def algorithm(self) -> str:
        return word(self.stored_settings["algorithm"])

    @property
    def task(self) -> str:
        return word(self.setting("task"))

    @property
    def encoder(self) -> str:
        """Its kind; for an agent that has none, what it observes instead."""
        return word(self.setting("encoder.kind" if self.conditions.sees_pixels else "agent.observes"))

    @property
    def edition(self) -> Edition:
        """Of the suite."""
        return next(own for own in EDITIONS if self.stored_settings.get("format_version", 1) >= own.first_format)

    @property
    def has_loss(self) -> bool:
        return self.setting("agent.loss") != NO_LOSS

    @property
    def seconds(self) -> float:
        """Of training and evaluating, without compiling."""
        return self.record.get("train_seconds", math.nan) + self.record.get("eval_seconds", math.nan)

    @property
    def measures(self) -> list[str]:
        """The columns whose mean it is judged by. A mean over both sides would cancel what one side gains."""
        if self.record.get("cooperative", not had_two_sides(self.stored_settings)):
            return ["return_mean"]
        return [f"return_agent_{agent}" for agent in self.setting("pixel_agents")]

    @cached_property
    def curve(self) -> pd.DataFrame:
        """Its evaluations, with what it is judged by as `return_mean`.

        From where it failed, it keeps the worse of its first and its last evaluation.
        """
        curve = self.logged
        if self.measures != ["return_mean"]:
            curve = curve.assign(return_mean=curve[self.measures].mean(axis=1, skipna=False))
        if self.status != FAILED:
            return curve
        due = [point * self.record["steps_per_update"] for point in evaluation_points(self.record["updates"])]
        curve = curve[np.isfinite(curve.return_mean)].set_index(STEPS)
        worse = curve.iloc[[0, -1]].nsmallest(1, "return_mean") if len(curve) else curve
        return curve.reindex(due).fillna(worse.filter(regex=RETURNS.pattern).mean()).reset_index()


def read_run(folder: RunFolder) -> StoredRun:
    """A run of any status, or a `UsageError` that says what is wrong with its files."""
    record, rows = folder.record(), check_folder(folder)[EVALUATIONS]
    identity = validate(_Identity, folder.settings())
    if folder.diverged():  # its log goes on past its checkpoint
        rows = read_log(folder.path / EVALUATIONS).rows
        if "updates" not in record:
            config = folder.config()
            record |= {"steps_per_update": config.steps_per_update, "updates": config.num_updates}
    if not rows:
        raise UsageError(f"{UNFINISHED}: {record['error']}" if "error" in record else UNFINISHED)
    record |= {"unstable": instability_of(folder)}
    logged = pd.DataFrame([{STEPS: steps} | row for steps, row in rows.items()])
    return StoredRun(folder.path, identity.arm, identity.seed, folder.stored_settings(), record, logged)
