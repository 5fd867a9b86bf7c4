"""The training loop of a job: advance, log, evaluate, save, until every seed has finished or failed."""

import functools
import itertools
import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import jax
import numpy as np

from marl_vad.algorithms.assembly import check_run, make_algorithm
from marl_vad.algorithms.stepper import CHUNK
from marl_vad.algorithms.trainer import Trainer, TrainState
from marl_vad.config.run import Run, RunConfig
from marl_vad.config.schedule import checkpoint_points, evaluation_points
from marl_vad.config.settings import UsageError
from marl_vad.launch.job import Failures, Job, LaunchConfig
from marl_vad.launch.limits import GIGABYTE, process_memory
from marl_vad.launch.placement import Stepper, choose_execution, make_stepper
from marl_vad.storage.fingerprints import ChangedFile, check_files
from marl_vad.storage.journal import Diverged, Journal
from marl_vad.storage.pretrained import pretrained_encoder
from marl_vad.storage.provenance import Stopwatch
from marl_vad.storage.resuming import check_resumable

PROCESS_BYTES = GIGABYTE
"""JAX, its compiler and the other libraries."""
CHECKPOINT_SECONDS = 600
"""A long run saves this often too, and a Slurm job at least four times within its time limit."""
CALL_SECONDS = 3.0
"""How long the updates of one call should take. Signals, the log and checkpoints all wait for its end."""


def survey(runs: Sequence[Run], launch: LaunchConfig) -> tuple[str, int]:
    """Refuse what only JAX can find wrong, before anything is written.

    Returns the name of its backend, and the bytes that the largest run needs of the host.
    """
    is_local = launch.launcher == "local"
    on_gpu = jax.default_backend() != "cpu" if is_local else launch.gpus > 0  # `placement` fits a run to a GPU
    room, most = process_memory() if is_local else launch.mem * GIGABYTE, 0
    for config in {(config.arm, getattr(config, "task", None)): config for config in runs}.values():
        needed = check_run(config, room) if isinstance(config, RunConfig) else config.estimated_bytes  # type: ignore[attr-defined]
        if (most := max(most, PROCESS_BYTES + needed)) > room and not on_gpu:
            raise UsageError(
                f"{config.arm} needs about {most / GIGABYTE:,.1f} GB of memory, and may use {room / GIGABYTE:,.1f} GB; "
                f"lower {config.sized_by}"
            )
        if pretrained := pretrained_encoder(config):
            state = jax.eval_shape(make_algorithm(config).init, np.uint32(0))  # type: ignore[arg-type]
            if not isinstance(state, TrainState):
                raise UsageError("init_from needs an algorithm that is a marl_vad.Trainer")
            state.with_encoder(pretrained.params)
    if is_local:
        choose_execution(launch)
    return jax.default_backend(), most


def run_job(job: Job) -> Failures:
    failures: Failures = {}
    check_files(job.runs[0], {"files": job.files})
    with ExitStack() as locks:
        journals = []
        for folder, config in zip(job.folders, job.runs, strict=True):
            locks.enter_context(folder.lock())
            check_resumable(folder, config)
            if not folder.finished():
                journals.append(Journal(folder, config, job.files, job.wandb, job.wandb_id))
        # Seeds that stopped at different checkpoints can't share a call.
        journals.sort(key=lambda journal: (journal.resumes, journal.updates))
        groups = [list(group) for _, group in itertools.groupby(journals, lambda j: (j.resumes, j.updates))]
        for group in groups:
            failures |= SeedGroup(job, group).train()
    return failures


class SeedGroup:
    """Seeds of one arm that are at the same update. One that fails leaves; the others go on."""

    def __init__(self, job: Job, journals: list[Journal]) -> None:
        self.job, self.config = job, job.runs[0]
        self.states: dict[Journal, Any] = dict.fromkeys(journals)
        self.failures: Failures = {}

    def train(self) -> Failures:
        try:
            self._train()
        except UsageError:
            raise
        except Exception as error:
            for journal in list(self.states):
                self._fail(journal, error)
            if not isinstance(error, OSError):
                logging.getLogger(__name__).exception("training failed")
        return self.failures

    def _train(self) -> None:
        last = self.config.num_updates
        evaluations, checkpoints = evaluation_points(last), checkpoint_points(last)
        with self._timing("compile_seconds"):
            stepper = make_stepper(self.job, len(self.states))
            fresh = {journal: stepper.algorithm.init(np.uint32(journal.config.seed)) for journal in self.states}
        for journal in fresh:
            journal.note(**getattr(stepper.algorithm, "facts", {}))
            if not journal.resumes and (pretrained := pretrained_encoder(self.config)):
                fresh[journal] = fresh[journal].with_encoder(pretrained.params)
                journal.note(frames_watched=pretrained.frames)
        self.states = {journal: journal.begin(state) for journal, state in fresh.items()}
        first = next(iter(self.states))
        done, saved_at = first.updates, time.monotonic()
        if not first.resumes:
            self._evaluate(stepper)
            self._save()
        chunk, launch = 1, self.job.launch
        save_every = min(CHECKPOINT_SECONDS, 60 * launch.time / 4) if launch.launcher == "slurm" else CHECKPOINT_SECONDS
        while done < last and self.states:
            count = min(done + chunk, *(point for point in evaluations + checkpoints if point > done)) - done
            seconds = self._advance(stepper, count)
            chunk = max(1, min(CHUNK, int(CALL_SECONDS * count / seconds))) if seconds else CHUNK
            done += count
            if done in evaluations and self.states:
                self._evaluate(stepper)
            if done in checkpoints or time.monotonic() - saved_at > save_every:
                self._save()
                saved_at = time.monotonic()
        for journal in list(self.states):
            journal.finish(functools.partial(self._draw, stepper))
            del self.states[journal]

    def _advance(self, stepper: Stepper, count: int) -> float:
        """Returns the seconds that it took, without any compiling."""
        with self._timing("train_seconds") as stopwatch:
            states, tables = stepper.advance(list(self.states.values()), count)
        self.states = dict(zip(self.states, states, strict=True))
        for journal, table in zip(list(self.states), tables, strict=True):
            with self._alone(journal):
                journal.trained(table)
        return stopwatch.seconds["train_seconds"]

    def _evaluate(self, stepper: Stepper) -> None:
        with self._timing("eval_seconds"):
            scores = stepper.evaluate(list(self.states.values()))
        for journal, own in zip(list(self.states), scores, strict=True):
            with self._alone(journal):
                journal.evaluated(own)

    def _save(self) -> None:
        for journal, state in list(self.states.items()):
            with self._alone(journal):
                journal.save(state)

    def _draw(self, stepper: Stepper, folder: Path) -> Path | None:
        """The GIF of `watch`, for a run that it can open. A run is no worse for lacking one."""
        if not isinstance(stepper.algorithm, Trainer):
            return None
        from marl_vad.reporting.watch import write_gif
        from marl_vad.storage.trained import TrainedRun

        try:
            write_gif(TrainedRun(folder), folder / "episode.gif")
        except Exception as error:
            logging.getLogger(__name__).warning("warning: wandb gets no GIF of %s: %s", folder, error)
            return None
        return folder / "episode.gif"

    @contextmanager
    def _alone(self, journal: Journal) -> Iterator[None]:
        try:
            yield
        except (Diverged, ChangedFile) as error:
            self._fail(journal, error)

    def _fail(self, journal: Journal, error: Exception) -> None:
        reason = (str(error).splitlines() or [type(error).__name__])[0]
        if not isinstance(error, OSError | ChangedFile):  # ours end with the remedy
            reason = reason[:300]
        self.failures[journal.folder.path] = reason
        del self.states[journal]
        journal.fail(reason)

    @contextmanager
    def _timing(self, name: str) -> Iterator[Stopwatch]:
        """Seeds that share a call share its time equally."""
        stopwatch = Stopwatch()
        with stopwatch.timing(name):
            yield stopwatch
        for journal in self.states:
            journal.spent({key: seconds / len(self.states) for key, seconds in stopwatch.seconds.items()})
