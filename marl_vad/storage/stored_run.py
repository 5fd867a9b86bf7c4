"""One run as a report reads it: from its config.toml, run.json and eval.csv alone."""

import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import pandas as pd
from pydantic import BaseModel, BeforeValidator

from marl_vad.config.run import Name, Seed
from marl_vad.config.settings import UsageError, validate
from marl_vad.config.sources import class_name
from marl_vad.storage.conditions import Conditions
from marl_vad.storage.folder import EVALUATIONS, RunFolder
from marl_vad.storage.instability import instability_of
from marl_vad.storage.integrity import check_folder
from marl_vad.storage.logs import STEPS


def word(value: Any) -> str:
    """A value as part of a file's name or a table's cell. A user's part goes by the name of its class."""
    return re.sub(r"[^a-z0-9_.+-]+", "_", class_name(str(value))).strip("_.+-")[:64] or "x"


Word = Annotated[str, BeforeValidator(word)]


class Identity(BaseModel):
    """The settings that a report relies on. Any algorithm's config.toml has them."""

    algorithm: Word
    task: Word
    arm: Name
    seed: Seed
    num_agents: int | None = None
    continuous: bool = False
    episode_length: int
    env_steps: int


@dataclass(frozen=True)
class StoredRun:
    path: Path
    identity: Identity
    settings: dict[str, Any]
    record: dict[str, Any]
    conditions: Conditions
    curve: pd.DataFrame
    """eval.csv, in the order of its steps."""
    instability: str | None

    @property
    def encoder(self) -> str:
        """Its kind; for an agent that has none, what it observes instead."""
        values = self.conditions.values
        return word(values.get("encoder.kind") or "light") if self.conditions.sees_pixels else values["agent.observes"]

    @property
    def seconds(self) -> float:
        """Of training and evaluating, without compiling."""
        return self.record.get("train_seconds", math.nan) + self.record.get("eval_seconds", math.nan)

    @property
    def measure(self) -> str:
        """The column to judge it by. A mean over both sides of a game would cancel what one side gains."""
        if self.record.get("cooperative", True):
            return "return_mean"
        return f"return_agent_{self.settings['pixel_agents'][0]}"


def read_run(folder: RunFolder, until: int | None = None) -> StoredRun:
    """A finished run or, with `until`, any that has a checkpoint past that step. Otherwise a `UsageError` says why."""
    record = folder.record()
    if "error" in record or not (folder.finished() or (until and record)):
        raise UsageError(f"failed: {record['error']}" if "error" in record else "unfinished")
    settings = folder.settings()
    if settings.get("algorithm") == "discover":
        raise UsageError("it is a run on video, which has no returns; see marl-vad probe")
    planned = record["steps_per_update"] * record["updates"] if "updates" in record else record.get(STEPS)
    identity = validate(Identity, settings | {STEPS: planned})
    rows = check_folder(folder)[EVALUATIONS]
    if until and (reached := record[STEPS] if len(rows) > 1 else 0) < until:
        raise UsageError(f"it has reached only step {reached:,}")
    curve = pd.DataFrame([{STEPS: steps} | row for steps, row in rows.items()])
    conditions = Conditions.stored(settings, record | {STEPS: planned})
    run = StoredRun(folder.path, identity, settings, record, conditions, curve, instability_of(folder))
    if run.measure not in curve:
        raise UsageError(f"its {EVALUATIONS} has no column {run.measure}")
    return run
