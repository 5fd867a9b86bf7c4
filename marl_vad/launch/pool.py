"""Worker processes on this machine. They die with the command, however it ends."""

import multiprocessing
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import replace
from pathlib import Path
from types import TracebackType
from typing import Self

import loky
from loky.process_executor import TerminatedWorkerError

from marl_vad.config.run import Run
from marl_vad.launch.job import Failures, Job, LaunchConfig, may_find_gpu
from marl_vad.launch.startup import start_worker
from marl_vad.launch.worker import run_job, survey
from marl_vad.storage.fingerprints import ChangedFile, Files, files_read

POLL_SECONDS = 0.5
KEEP_WORKERS = {"LOKY_MAX_MEMORY_LEAK_SIZE": str(sys.maxsize)}
"""loky would take the code that a worker has compiled for a leak, and replace the worker."""


class Pool:
    """Each worker is an executor of its own, so that it is killed alone and can keep to the arm that it has compiled.

    JAX takes most of a GPU's memory as it starts. So only the first worker may see one, and only if it is to train.
    """

    def __init__(self, launch: LaunchConfig) -> None:
        self._launch, self._on_gpu = launch, launch.launcher == "local" and may_find_gpu()
        self._lifeline, self._held_end = multiprocessing.Pipe(duplex=False)
        self._workers: dict[int, loky.ProcessPoolExecutor] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        for worker in self._workers.values():  # a run survives a kill at any moment, so an error waits for none
            worker.shutdown(kill_workers=error is not None)
        self._held_end.close()

    def survey(self, jobs: Sequence[Job]) -> tuple[str, int, list[Job]]:
        """Check the jobs with JAX. Returns its backend, the most bytes that one needs, and them with the files read."""
        backend, needed, files = self._worker(0).submit(_survey, [job.runs[0] for job in jobs], self._launch).result()
        if self._on_gpu and backend == "cpu":  # it was started with a GPU's threads
            self._on_gpu = False
            self._workers.pop(0).shutdown()
        return backend, needed, [replace(job, files=own) for job, own in zip(jobs, files, strict=True)]

    def run(self, jobs: Sequence[Job], workers: int, refresh: Callable[[], None]) -> Failures:
        """Train the jobs, so many at once."""
        waiting, failures = list(jobs), Failures()
        running: dict[Future, tuple[int, Job]] = {}
        compiled: dict[int, Path] = {}
        while waiting or running:
            for index in sorted(set(range(workers)) - {index for index, _ in running.values()})[: len(waiting)]:
                # Its own arm first, then one that nobody has begun, then any.
                own, begun = compiled.get(index), compiled.values()
                job = min(waiting, key=lambda job: (job.arm_folder != own, job.arm_folder in begun))
                waiting.remove(job)
                compiled[index] = job.arm_folder
                running[self._worker(index).submit(run_job, job)] = index, job
            for future in wait(running, POLL_SECONDS, FIRST_COMPLETED).done:
                index, job = running.pop(future)
                try:
                    failures |= future.result()
                except loky.BrokenProcessPool as error:
                    failures |= job.failed(_why_broken(error))
                    self._workers.pop(index).shutdown()
                except (ChangedFile, OSError) as error:
                    failures |= job.failed(str(error))
            refresh()
        return failures

    def _worker(self, index: int) -> loky.ProcessPoolExecutor:
        if index not in self._workers:
            variables = self._launch.environment(self._on_gpu and index == 0) | KEEP_WORKERS
            if index > 0 or self._launch.launcher != "local":
                variables["JAX_PLATFORMS"] = "cpu"
            self._workers[index] = loky.ProcessPoolExecutor(
                1, initializer=start_worker, initargs=(self._lifeline,), env=variables
            )
        return self._workers[index]


def _why_broken(error: loky.BrokenProcessPool) -> str:
    """A worker also breaks if it can't unpickle its job, as when a file of the user's no longer imports."""
    if isinstance(error, TerminatedWorkerError):
        return "its process was killed, perhaps for lack of memory"
    return str(error.__cause__ or error).strip('"\n').splitlines()[-1].split("UsageError: ")[-1]


def _survey(runs: Sequence[Run], launch: LaunchConfig) -> tuple[str, int, list[Files]]:
    return *survey(runs, launch), [files_read(config) for config in runs]
