"""Training a study: check everything first, then hand the unfinished runs to workers or to Slurm."""

import itertools
import sys
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from marl_vad.config.files import check_writable
from marl_vad.launch.job import AlgorithmFactory, Failures, Job, LaunchConfig
from marl_vad.launch.limits import cores, shared_memory
from marl_vad.launch.progress import StudyProgress
from marl_vad.storage.resuming import check_resumable
from marl_vad.storage.wandb_log import chosen_id
from marl_vad.studies.study import Study


def train_study(study: Study[Any], out: str | Path, launch: LaunchConfig = LaunchConfig()) -> Failures:  # noqa: B008
    """Train each run into `out/<arm>/seed_<n>`, in new processes, resuming those begun and skipping those finished."""
    return train_studies({Path(out): study}, Path(out), launch)


def train_studies(
    studies: Mapping[Path, Study[Any]], home: Path, launch: LaunchConfig, factory: AlgorithmFactory | None = None
) -> Failures:
    """Several studies at once, by their output folders. Slurm's logs go under `home`."""
    check_writable(home)
    count = sum(len(study.runs) for study in studies.values())
    jobs = [
        Job((config,), out, study.wandb, launch, factory, chosen_id(count))
        for out, study in studies.items()
        for config in study.runs
    ]
    for job in sorted(jobs, key=lambda job: job.folders[0].finished()):  # a refusal says how to resume, if it can
        check_resumable(job.folders[0], job.runs[0])
    jobs = [job for job in jobs if not job.folders[0].finished()]
    for job in jobs:
        check_writable(job.folders[0].path)
        job.folders[0].check_free()
    if skipped := count - len(jobs):
        print(f"{skipped} of {count} runs are already finished.", file=sys.stderr)
    if not jobs:
        return {}
    return _on_slurm(jobs, home, launch) if launch.launcher == "slurm" else _locally(jobs, launch)


def _locally(jobs: list[Job], launch: LaunchConfig) -> Failures:
    from marl_vad.launch.pool import Pool  # it imports the trainer, which --help has no need of

    with Pool(launch) as pool:
        backend, needed, jobs = pool.survey(jobs)
        on_gpu, fitting = backend != "cpu", min(cores() // launch.threads, shared_memory() // needed)
        jobs = _by_arm(jobs) if launch.vmaps_seeds(on_gpu) else jobs
        with StudyProgress(jobs) as progress:
            slowest_first = sorted(jobs, key=lambda job: not job.runs[0].sees_pixels)
            return pool.run(slowest_first, 1 if on_gpu else launch.workers or max(1, fitting), progress.refresh)


def _on_slurm(jobs: list[Job], out: Path, launch: LaunchConfig) -> Failures:
    from marl_vad.launch.pool import Pool
    from marl_vad.launch.slurm import check_slurm, run_on_slurm

    check_slurm(out)
    with Pool(launch) as pool:
        *_, jobs = pool.survey(jobs)
    jobs = _by_arm(jobs) if launch.vmaps_seeds(launch.gpus > 0) else jobs
    with StudyProgress(jobs) as progress:
        return run_on_slurm(jobs, out, launch, progress.refresh)


def _by_arm(jobs: list[Job]) -> list[Job]:
    """One job for all the seeds of an arm."""
    arms = [list(own) for _, own in itertools.groupby(jobs, lambda job: job.arm_folder)]
    return [replace(own[0], runs=tuple(job.runs[0] for job in own)) for own in arms]
