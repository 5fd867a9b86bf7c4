"""Training speed on a GPU, measured in one run. Use an idle one.

    python experiments/gpu_speed.py --out results/gpu-speed.json

Each case has a process of its own. They compile at once, and are then timed in turn.
"""

import argparse
import json
import multiprocessing
import os
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from marl_vad import LaunchConfig, load_study
from marl_vad.algorithms.assembly import make_algorithm
from marl_vad.algorithms.execution import Execution
from marl_vad.algorithms.stepper import Stepper
from marl_vad.reporting.wording import table
from marl_vad.storage.provenance import provenance

SECONDS = 1.5


class Case(NamedTuple):
    arm: str
    settings: dict[str, Any]
    seeds: int = 1
    preset: str | None = None
    deterministic: bool = False


CENTRED: dict[str, Any] = {"task": "centred"}
WIDE = CENTRED | {"num_envs": 4096}
THESIS = {"num_envs": 512, "precision": "bfloat16"}
"""Fewer minibatches than the preset has, of the same size."""
CASES = {
    **{f"`{arm}`": Case(arm, CENTRED) for arm in ("cnn", "vad")},
    **{f"`{arm}`, ten seeds": Case(arm, CENTRED, 10) for arm in ("cnn", "vad")},
    **{f"`{arm}`, 4,096 environments": Case(arm, WIDE) for arm in ("state", "cnn", "vad")},
    "`vad`, 4,096 environments, `--deterministic`": Case("vad", WIDE, deterministic=True),
    **{f"`{arm}` of the `thesis` preset, in bfloat16": Case(arm, THESIS, preset="thesis") for arm in ("pixel", "vad")},
}


def measure(case: Case, compiled: Any, turn: Any) -> dict[str, Any]:
    """`compiled` is a barrier, and `turn` a lock."""
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    LaunchConfig(deterministic=case.deterministic).adopt()
    try:
        config, began = load_study(case.preset, settings={"arms": [case.arm]} | case.settings).runs[0], time.monotonic()
        stepper = Stepper(make_algorithm(config, Execution(fused=True)), fused=True)
        states = [stepper.algorithm.init(np.uint32(seed)) for seed in range(case.seeds)]
        gigabytes, compile_seconds = stepper.peak_bytes(case.seeds) / 2**30, time.monotonic() - began
    finally:
        compiled.wait()
    with turn:
        states, count, seconds = stepper.advance(states, 1)[0], 1, 0.0
        while seconds < SECONDS / 2:
            count, began = 2 * count, time.monotonic()
            states, seconds = stepper.advance(states, count)[0], time.monotonic() - began
    rate = count * case.seeds * config.steps_per_update / seconds
    return {"steps_per_second": rate, "compile_seconds": compile_seconds, "gigabytes": gigabytes} | {
        "device": jax.devices()[0].device_kind,
        **provenance(),
    }


def gpu_table(numbers: dict[str, Any]) -> str:
    first = next(iter(numbers.values()))
    rows = [
        [name, f"{own['steps_per_second']:,.0f}", f"{own['compile_seconds']:.0f}", f"{own['gigabytes']:.1f}"]
        for name, own in numbers.items()
    ]
    return (
        f"Measured on one {first['device']}, with JAX {first['versions']['jax']}.\n\n"
        f"{table(['Run', 'Steps/s, over all seeds', 'Seconds to compile', 'GB'], rows)}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--out", type=Path, default=Path("runs/gpu-speed.json"))
    out, spawn = parser.parse_args().out, multiprocessing.get_context("spawn")
    out.parent.mkdir(parents=True, exist_ok=True)
    with spawn.Manager() as shared, ProcessPoolExecutor(len(CASES), spawn, max_tasks_per_child=1) as processes:
        compiled, turn, numbers = shared.Barrier(len(CASES)), shared.Lock(), {}
        running = {name: processes.submit(measure, case, compiled, turn) for name, case in CASES.items()}
        for name, own in running.items():
            numbers[name] = own.result()
            out.write_text(json.dumps(numbers, indent=2) + "\n")
    print(gpu_table(numbers))


if __name__ == "__main__":
    main()
