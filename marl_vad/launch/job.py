"""A unit of work for another process, and the environment that it runs in."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path
from typing import Annotated, Any, Literal

import jax
import platformdirs
from pydantic import Field, TypeAdapter

from marl_vad.config.run import Run
from marl_vad.config.settings import Settings
from marl_vad.portable.compiling import compiler_options
from marl_vad.storage.fingerprints import Files
from marl_vad.storage.folder import RunFolder
from marl_vad.studies.study import WandbMode

Failures = dict[Path, str]
"""Why each failed run failed, by its folder."""
AlgorithmFactory = Callable[[Any], Any]
"""A run's config to its `Algorithm`."""
SlurmWord = Annotated[str, Field(pattern=r"^[A-Za-z0-9_][A-Za-z0-9_.,-]*$")]
DETERMINISTIC = ("--xla_gpu_exclude_nondeterministic_ops=true", "--xla_gpu_autotune_level=0")
"""No kernel that adds in any order, and none chosen by a timing."""


def may_find_gpu() -> bool:
    """Without starting JAX, which reaches a GPU only through a plug-in."""
    return os.environ.get("JAX_PLATFORMS") != "cpu" and bool(metadata.entry_points(group="jax_plugins"))


class LaunchConfig(Settings):
    """Where and how runs are trained. None of this is part of a run's settings."""

    launcher: Literal["local", "slurm"] = "local"
    """Train on this machine, or as a Slurm job array."""
    workers: Annotated[int, Field(ge=1, le=1024)] | None = None
    """Runs that train at once; if left out, as many as the cores and memory allow."""
    threads: Annotated[int, Field(ge=1, le=1024)] = 1
    """CPU threads per run. Several runs on one thread each use cores best, and repeat bit for bit."""
    path: Literal["auto", "cpu", "gpu"] = "auto"
    """gpu: each update of all the seeds of an arm in one compiled call. auto follows the backend."""
    devices: Annotated[int, Field(ge=1, le=1024)] | None = None
    """Devices to spread each run's episodes over; if left out, every GPU."""
    deterministic: bool = False
    """On a GPU, use only kernels that repeat bit for bit. They may be much slower."""
    partition: SlurmWord | None = None
    """Slurm partition."""
    account: SlurmWord | None = None
    """Slurm account."""
    time: Annotated[int, Field(ge=1)] = 60
    """Slurm time limit in minutes. A job that reaches it is queued again, and resumes."""
    gpus: Annotated[int, Field(ge=0)] = 0
    """GPUs per Slurm job."""
    mem: Annotated[int, Field(ge=1)] = 4
    """Gigabytes of memory per Slurm job."""

    def vmaps_seeds(self, on_gpu: bool) -> bool:
        return self.path == "gpu" or (self.path == "auto" and on_gpu)

    def environment(self, on_gpu: bool | None = None) -> dict[str, str]:
        """Variables for a process that has yet to start JAX. The user's own win, but for `JAX_ENABLE_X64`.

        Unless `on_gpu` says, the process is taken to use whatever this machine has.
        """
        defaults = {
            "OPENBLAS_NUM_THREADS": "1",
            "JAX_CPU_ENABLE_ASYNC_DISPATCH": "0",
            "JAX_COMPILATION_CACHE_DIR": str(platformdirs.user_cache_path("marl-vad") / "jax"),
            "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0.1",
            "JAX_DEFAULT_MATMUL_PRECISION": "highest",  # a GPU would otherwise multiply float32 with ten bits
            "JAX_NUM_CPU_DEVICES": str(self.devices or 1),
            # glibc would otherwise map and fault in XLA's temporaries afresh on every call.
            "MALLOC_MMAP_THRESHOLD_": str(2**28),
            "MALLOC_TRIM_THRESHOLD_": str(2**29),
        }
        if not (may_find_gpu() if on_gpu is None else on_gpu):
            defaults["PJRT_NPROC"] = str(self.threads)  # sizes XLA's thread pools, which also compile for a GPU
        defaults["XLA_FLAGS"] = " ".join(f"--{name}={value}" for name, value in compiler_options().items())
        values = {name: os.environ.get(name, value) for name, value in defaults.items()}
        if self.deterministic:
            values["XLA_FLAGS"] = " ".join([*values.get("XLA_FLAGS", "").split(), *DETERMINISTIC])
        return values | {"JAX_ENABLE_X64": "0"}  # 64 bits would draw other random numbers, and change every state

    def adopt(self) -> None:
        """Make this process compute as a worker does, if it has imported JAX but not yet started it."""
        os.environ.update(values := self.environment())
        for name in {name for name in values if name.startswith("JAX_")} - {"JAX_NUM_CPU_DEVICES"}:
            kind = str if (now := jax.config.values[name.lower()]) is None else type(now)
            jax.config.update(name.lower(), TypeAdapter(kind).validate_python(values[name]))


@dataclass(frozen=True)
class Job:
    """Seeds of one arm, to train in one process."""

    runs: tuple[Run, ...]
    out: Path
    wandb: WandbMode = "disabled"
    launch: LaunchConfig = LaunchConfig()
    factory: AlgorithmFactory | None = None
    """For runs on video, whose trainer the core doesn't import. None trains the run's own algorithm."""
    wandb_id: str | None = None
    """For a job of one run; if None, each run makes its own."""
    files: Files = field(default_factory=dict)
    """The user's files as they were when the command began, which is how the job must find them."""

    @property
    def folders(self) -> list[RunFolder]:
        return [RunFolder.of(self.out, config) for config in self.runs]

    @property
    def arm_folder(self) -> Path:
        """Jobs that have the same differ only in their seeds."""
        return self.folders[0].path.parent

    def failed(self, reason: str) -> Failures:
        return {folder.path: reason for folder in self.folders if not folder.finished()}
