"""Laying a job out on this process's devices, in calls that fit their memory."""

import math
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh

from marl_vad.algorithms.assembly import make_algorithm
from marl_vad.algorithms.execution import Execution, largest_divisor
from marl_vad.algorithms.stepper import Stepper
from marl_vad.config.run import RunConfig
from marl_vad.config.settings import UsageError
from marl_vad.launch.job import Job, LaunchConfig
from marl_vad.launch.limits import GIGABYTE, process_memory

USABLE = 0.9
"""The share of a device's memory that one call may take. The rest is for waiting seeds, and for gaps."""

_latest: list[tuple[tuple, Stepper]] = []
"""The last arm's compiled code, which its next seed reuses."""


def choose_execution(launch: LaunchConfig) -> Execution:
    on_cpu = jax.default_backend() == "cpu"
    count = launch.devices or (1 if on_cpu else jax.device_count())
    if count > jax.device_count():
        raise UsageError(f"--devices is {count}, but JAX finds {jax.device_count()}")
    mesh = Mesh(np.array(jax.devices()[:count]), ("episodes",)) if count > 1 else None
    return Execution(launch.vmaps_seeds(not on_cpu), mesh)


def device_memory() -> int:
    """Bytes that JAX may use on one device."""
    return (jax.devices()[0].memory_stats() or {}).get("bytes_limit") or process_memory()


def make_stepper(job: Job, seeds: int) -> Stepper:
    config, execution = job.runs[0], choose_execution(job.launch)
    own = job.factory or "algorithm" in config.own_parts  # it may read the arm's name
    settings = config.model_dump(exclude={"seed"} if own else {"seed", "arm"})
    key = repr(settings), job.launch, job.factory, execution.fused and seeds
    if not _latest or _latest[0][0] != key:
        _latest.clear()
        stepper = _fitted(job, execution, seeds) if execution.fused else Stepper(_algorithm(job, config, execution))
        _latest.append((key, stepper))
    return _latest[0][1]


def _algorithm(job: Job, config: Any, execution: Execution) -> Any:
    return job.factory(config) if job.factory else make_algorithm(config, execution)


def _fitted(job: Job, execution: Execution, seeds: int) -> Stepper:
    """With fewer seeds in a call, and then fewer episodes in a piece, until XLA says that a call fits."""
    config, room = job.runs[0], USABLE * device_memory()
    stepper = Stepper(_algorithm(job, config, execution), fused=True)
    # Over vmapped weights a convolution becomes a grouped one, which is reported to crawl (jax-ml/jax#13800).
    width = 1 if getattr(stepper.algorithm, "convolves", False) else seeds
    while (needed := _needed(stepper, width)) > room:
        share = room / needed if math.isfinite(needed) else 0.5
        if width > 1:
            width = largest_divisor(seeds, max(1, int(width * share)))
            continue
        piece = min(getattr(stepper.algorithm, "piece_size", 1), getattr(config, "piece_size", None) or math.inf)
        if piece == 1:
            about = f"{needed / GIGABYTE:,.1f} GB" if math.isfinite(needed) else "more"
            raise UsageError(
                f"one seed of {config.arm} needs {about} of the device's memory, and may use {room / GIGABYTE:,.1f} GB;"
                f" lower {'--num-envs' if isinstance(config, RunConfig) else '--batch-size'}, with another --out"
            )
        config = config.model_copy(update={"piece_size": max(1, int(piece * min(share, 0.5)))})
        stepper = Stepper(_algorithm(job, config, execution), fused=True)
    stepper.width = width
    return stepper


def _needed(stepper: Stepper, seeds: int) -> float:
    """XLA tries out kernels on a GPU as it compiles, so compiling can run out of memory too."""
    try:
        return stepper.peak_bytes(seeds)
    except jax.errors.JaxRuntimeError as error:
        if "RESOURCE_EXHAUSTED" not in str(error):
            raise
        return math.inf
