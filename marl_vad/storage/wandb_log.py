"""Mirrors a run's rows to Weights & Biases. wandb is imported only when asked for."""

import io
import os
import shutil
from pathlib import Path
from typing import Any
from uuid import uuid4

from marl_vad.config.run import Run
from marl_vad.storage.logs import STEPS, Rows
from marl_vad.storage.variables import variables
from marl_vad.studies.study import WandbMode

RUN_ID, SWEEP_ID = "WANDB_RUN_ID", "WANDB_SWEEP_ID"
ONE_RUN_ONLY = (RUN_ID, SWEEP_ID, "WANDB_SWEEP_PARAM_PATH", "WANDB_RESUME")
"""With these, wandb would make the same run of every seed."""
ID_LENGTH = 12


def chosen_id(runs: int) -> str | None:
    """The user's own id, where it can mean only one run."""
    return os.environ.get(RUN_ID) if runs == 1 and not os.environ.get(SWEEP_ID) else None


def start_run(folder: Path, **options: Any) -> Any:
    import wandb

    folder.mkdir(parents=True, exist_ok=True)
    run = wandb.init(
        project=wandb.env.get_project("marl-vad"),
        dir=as_text(folder) if as_text(folder) == str(folder) else None,  # wandb takes no path that isn't UTF-8
        reinit="create_new",
        settings=wandb.Settings(silent=True, console="off"),
        **options,
    )
    run.define_metric("*", step_metric=STEPS)
    return run


def log_rows(run: Any, trained: Rows, evaluated: Rows, first: int = 0) -> None:
    """The rows from step `first` on. wandb's own step is ours, so no point can be there twice."""
    for steps in sorted(trained.keys() | evaluated.keys()):
        sections = {"train": trained.get(steps, {}), "eval": evaluated.get(steps, {})}
        values = {f"{section}/{name}": value for section, row in sections.items() for name, value in row.items()}
        if steps >= first:
            run.log({STEPS: steps} | values, step=steps)


def as_text(path: str | Path) -> str:
    return os.fsencode(path).decode(errors="replace")


class Tracker:
    """One wandb run per seed, in one group per arm."""

    def __init__(self, mode: WandbMode, folder: Path, config: Run, run_id: str | None) -> None:
        self._mode, self._folder, self._config = mode, folder, config
        self._run: Any = None
        self._first = 0
        self.id = run_id or uuid4().hex[:ID_LENGTH]

    @property
    def is_open(self) -> bool:
        return self._run is not None

    def open(self, trained: Rows, evaluated: Rows) -> None:
        """Start with those of the rows so far that wandb lacks."""
        if self._mode == "disabled":
            return
        if self._mode == "offline":
            # wandb can't resume offline, and of two parts with one id a sync keeps one. So each part is the whole.
            for earlier in (self._folder / "wandb").glob(f"offline-run-*-{self.id}"):
                shutil.rmtree(earlier)
        with variables(dict.fromkeys(ONE_RUN_ONLY)):
            self._run = start_run(
                self._folder,
                mode=self._mode,
                group=f"{as_text(self._folder.resolve().parent.parent.name)}/{self._config.arm}",
                name=f"{self._config.arm}/seed_{self._config.seed}",
                id=self.id,
                resume="allow" if self._mode == "online" else None,
                config=self._config.model_dump(mode="json"),
            )
        self._first = self._run.step
        self.log(trained, evaluated)

    def log(self, trained: Rows | None = None, evaluated: Rows | None = None) -> None:
        if self._run is not None:
            log_rows(self._run, trained or {}, evaluated or {}, self._first)

    def close(self, finished: bool, gif: Path | None = None) -> None:
        if self._run is None:
            return
        if gif is not None:
            import wandb

            video = wandb.Video(io.BytesIO(gif.read_bytes()), format="gif")
            self._run.log({STEPS: self._config.env_steps, "episode": video})
        self._run.finish(exit_code=0 if finished else 1)
