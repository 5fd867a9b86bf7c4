"""Jobs as one Slurm job array, through submitit."""

import logging
import os
import re
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import submitit

from marl_vad.config.settings import UsageError
from marl_vad.launch.job import Failures, Job, LaunchConfig
from marl_vad.launch.worker import run_job
from marl_vad.storage.variables import variables

MAX_TIMEOUTS = 100
"""How often a job may reach its time limit and be queued again."""
POLL_SECONDS, QUEUE_SECONDS = 2, 30
"""How often the jobs' files are looked at, and how often Slurm is asked."""
WARNING_SECONDS = 120
"""How long before its time limit a job is told. It can answer only between two compiled calls."""
NAME = "marl-vad"
OF_THIS_JOB = r"(SLURM_(?!CONF|CLUSTERS|JWT)|SLURMD_|SRUN_|SUBMITIT_|CUDA_VISIBLE_DEVICES$)"
"""Variables that describe the job that we run in. submitit's `clean_env` would hide how to reach Slurm too."""


class Resumable(submitit.helpers.Checkpointable):
    """submitit queues this again after a time-out or a pre-emption, and the jobs resume from their checkpoints."""

    def __call__(self, jobs: Sequence[Job]) -> Failures:
        failures = Failures()
        for job in jobs:
            try:
                failures |= run_job(job)
            except (UsageError, OSError) as error:
                failures |= job.failed(str(error))
        return failures


def check_slurm(out: Path) -> None:
    if not shutil.which("sbatch"):
        raise UsageError("--launcher slurm needs Slurm's sbatch, which is not on the PATH")
    if any(character in str(out.resolve()) for character in "%\n\r\\\"'"):
        raise UsageError("Slurm can't write logs under a path with %, a quote, a backslash or a line break")


def run_on_slurm(jobs: Sequence[Job], out: Path, launch: LaunchConfig, refresh: Callable[[], None]) -> Failures:
    """Submit, then wait. If this process ends first, the jobs go on without it."""
    logging.getLogger("submitit").setLevel(logging.ERROR)
    executor = submitit.SlurmExecutor(out / ".slurm", max_num_timeout=MAX_TIMEOUTS)
    optional = {
        "partition": launch.partition,
        "account": launch.account,
        "gpus_per_node": launch.gpus,
        "array_parallelism": launch.workers,
    }
    environment = launch.environment(on_gpu=launch.gpus > 0)
    executor.update_parameters(
        job_name=NAME,
        time=launch.time,
        mem=f"{launch.mem}G",
        cpus_per_task=launch.threads,
        signal_delay_s=min(WARNING_SECONDS, 60 * launch.time // 2),
        setup=[f"export {name}={shlex.quote(value)}" for name, value in environment.items()],
        **{name: value for name, value in optional.items() if value},
    )
    share = -(-len(jobs) // _array_limit())
    tasks = [jobs[start : start + share] for start in range(0, len(jobs), share)]
    inherited = [name for name in os.environ if "SLURM_JOB_ID" in os.environ and re.match(OF_THIS_JOB, name)]
    try:
        with variables(dict.fromkeys([*inherited, "WANDB_SERVICE"])):  # that is a socket on this host
            submitted = executor.map_array(Resumable(), tasks)
    except submitit.core.utils.FailedJobError as error:
        raise UsageError(f"Slurm refused the jobs: {' '.join(str(error).split())}") from None
    array = submitted[0].job_id.partition("_")[0]
    print(
        f"Submitted as Slurm job {array}. It goes on if you press Ctrl-C; scancel {array} stops it.",
        file=sys.stderr,
    )

    _wait(array, submitted, refresh)
    failures = Failures()
    for task, handle in zip(tasks, submitted, strict=True):
        if handle.paths.result_pickle.exists() and handle.exception() is None:
            failures |= handle.result()
        else:
            for job in task:
                failures |= job.failed(_why_failed(handle))
    return failures


def _why_failed(handle: Any) -> str:
    """A job whose files no longer import fails as it is unpickled, with a line of ours in its traceback."""
    trace = str(handle.exception()) if handle.paths.result_pickle.exists() else ""
    ours = re.search(r"UsageError: (.*)", trace)
    return ours[1] if ours else f"its Slurm job failed or was cancelled; see {handle.paths.stderr}"


def _array_limit() -> int:
    """The most tasks that this cluster allows in one array. Beyond that, each task trains several runs in turn."""
    config = subprocess.run(["scontrol", "show", "config"], capture_output=True, text=True).stdout
    limits = re.findall(r"(?:MaxArraySize|max_array_tasks)\s*=\s*(\d+)", config)
    return max(1, min(map(int, limits), default=1001))


def _wait(array: str, submitted: Sequence[Any], refresh: Callable[[], None]) -> None:
    """Until every task has a result, or none is in the queue. submitit takes a suspended job for one that ended."""
    asked = time.monotonic()
    while not all(handle.paths.result_pickle.exists() for handle in submitted):
        refresh()
        time.sleep(POLL_SECONDS)
        if time.monotonic() - asked > QUEUE_SECONDS:
            asked = time.monotonic()
            if not _is_queued(array):
                return


def _is_queued(array: str) -> bool:
    """In any state. While Slurm doesn't answer, it is taken to be."""
    command = ["squeue", "--all", "--noheader", "--format=%F", f"--user={os.getuid()}", f"--name={NAME}"]
    unfiltered = {name: value for name, value in os.environ.items() if not name.startswith("SQUEUE_")}
    queue = subprocess.run(command, capture_output=True, text=True, env=unfiltered)
    return queue.returncode != 0 or array in queue.stdout.split()
