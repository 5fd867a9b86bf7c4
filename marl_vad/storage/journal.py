"""Everything that one run writes as it trains, and reads back to resume."""

import contextlib
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np

from marl_vad.algorithms.stepper import Columns
from marl_vad.config.run import Run
from marl_vad.config.settings import UsageError, merge
from marl_vad.storage.checkpoints import Checkpoints
from marl_vad.storage.fingerprints import Files, files_read, fingerprints
from marl_vad.storage.folder import EVALUATIONS, METRICS, NOT_FINITE, RunFolder
from marl_vad.storage.instability import find_instability
from marl_vad.storage.integrity import check_folder
from marl_vad.storage.logs import RETURNS, STEPS, Rows, append_log, as_rows, write_log
from marl_vad.storage.provenance import provenance
from marl_vad.storage.resuming import follow_moves
from marl_vad.storage.sheets import column_name
from marl_vad.storage.wandb_log import Tracker
from marl_vad.studies.study import WandbMode

CARRIED_OVER = ("frames_watched", "wandb_id", "last_evaluation")
"""What a resumed run keeps of its run.json."""
ESSENTIAL = re.compile(r"return_mean|(.*/)?aux_loss|(?!(.*/)?aux_).*loss")
"""The metrics that must be finite. A loss's own terms, `aux_<name>`, are diagnostics, like any other metric."""


class Diverged(ArithmeticError):
    """A loss or a parameter is no longer finite."""


class Journal:
    """Open it while holding the folder's lock."""

    def __init__(self, folder: RunFolder, config: Run, files: Files, wandb: WandbMode, wandb_id: str | None) -> None:
        self.folder, self.config = folder, config
        earlier = folder.record()
        folder.write_config(config)
        follow_moves(folder, config)
        self._kept = check_folder(folder)
        self._checkpoints = Checkpoints(folder.checkpoints)
        self.resumes = self._checkpoints.latest is not None
        steps = self._checkpoints.latest or 0
        self.updates = steps // config.steps_per_update
        self._seconds: dict[str, float] = {
            name: earlier.get(name, 0.0) if self.resumes else 0.0
            for name in ("compile_seconds", "train_seconds", "eval_seconds")
        }
        self._record: dict[str, Any] = {"status": "running", "env_steps": steps, "resumed_from": steps}
        self.note(steps_per_update=config.steps_per_update, updates=config.num_updates)
        self.note(
            fingerprints=fingerprints(config), files=merge(files, earlier.get("files", {}) if self.resumes else {})
        )
        self.note(unstable=find_instability(self._kept[METRICS]))
        self.note(**{name: value for name, value in earlier.items() if name in CARRIED_OVER})
        self._tracker = Tracker(wandb, folder.path, config, earlier.get("wandb_id", wandb_id))
        self._provenance = provenance()

    def begin(self, fresh_state: Any) -> Any:
        """The state to train from. Rows written since its checkpoint are dropped: training repeats them."""
        state = jax.device_put(self._checkpoints.load(fresh_state)) if self.resumes else fresh_state
        kept, self._kept = self._kept, {}
        for table, rows in kept.items():
            write_log(self.folder.path / table, rows)
        self._tracker.open(kept[METRICS], kept[EVALUATIONS])
        if self._tracker.is_open:
            self.note(wandb_id=self._tracker.id)
        self._write()
        return state

    def trained(self, metrics: Columns) -> None:
        count = len(next(iter(metrics.values())))
        rows = self._log(METRICS, (self.updates + 1 + np.arange(count)) * self.config.steps_per_update, metrics)
        self._tracker.log(trained=rows)
        self.updates += count
        self.note(unstable=self._record["unstable"] or find_instability(rows))
        _check_finite(rows, ESSENTIAL)

    def evaluated(self, scores: Columns) -> None:
        means = {name: [values.mean(dtype=np.float64)] for name, values in scores.items()}
        rows = self._log(EVALUATIONS, [self.env_steps], means)
        self._tracker.log(evaluated=rows)
        finite = {name: value for name, value in rows[self.env_steps].items() if np.isfinite(value)}
        self.note(last_evaluation={STEPS: self.env_steps} | finite)
        _check_finite(rows, RETURNS)

    def save(self, state: Any) -> None:
        if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(jax.device_get(state))):
            raise Diverged(f"the parameters {NOT_FINITE} by step {self.env_steps:,}")
        self.note(files=files_read(self.config, self._record["files"]))
        self._checkpoints.save(self.env_steps, state)
        self._write(env_steps=self.env_steps)

    def note(self, **facts: Any) -> None:
        """Keep these in run.json."""
        self._record |= facts

    def spent(self, seconds: dict[str, float]) -> None:
        self._seconds = {name: total + seconds[name] for name, total in self._seconds.items()}

    def finish(self, draw: Callable[[Path], Path | None]) -> None:
        """`draw` makes a GIF of the run in a folder, and is called only if wandb is to show one."""
        self._write(status="finished", env_steps=self.env_steps)
        self._tracker.close(finished=True, gif=draw(self.folder.path) if self._tracker.is_open else None)

    def fail(self, reason: str) -> None:
        with contextlib.suppress(OSError):  # on a full disk the run stays "running", which resumes just as well
            self._write(status="failed", error=reason)
        self._tracker.close(finished=False)

    @property
    def env_steps(self) -> int:
        return self.updates * self.config.steps_per_update

    def _log(self, table: str, steps: Any, columns: dict[str, Any]) -> Rows:
        for name in columns:
            if column_name(name) == STEPS or not re.fullmatch(r"[^\s=+@-]([^\r\n]*\S)?", name):
                rule = f"one line that is not {STEPS}, and doesn't begin with =, +, - or @ as a formula does"
                raise UsageError(f"a metric can't be called {name!r}: its name is {rule}")
        rows = as_rows({STEPS: steps} | columns)
        append_log(self.folder.path / table, rows)
        return rows

    def _write(self, **changes: Any) -> None:
        self._record |= changes
        seconds = {name: round(value, 3) for name, value in self._seconds.items()}
        self.folder.write_record(self._record | seconds | self._provenance)


def _check_finite(rows: Rows, essential: re.Pattern[str]) -> None:
    for steps, row in rows.items():
        if names := [name for name, value in row.items() if essential.fullmatch(name) and not np.isfinite(value)]:
            raise Diverged(f"{', '.join(names[:3])} {NOT_FINITE} at step {steps:,}")
