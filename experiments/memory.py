"""Compile the GPU path's call for the thesis preset and the suite's tasks, and store XLA's count of its memory.

    python experiments/memory.py

Nothing is run, so a CPU will do. It writes results/memory.json.
"""

import json

import jax
from published import RESULTS

from marl_vad import RunConfig, load_study
from marl_vad.algorithms.assembly import make_algorithm
from marl_vad.algorithms.execution import Execution
from marl_vad.algorithms.stepper import FusedStepper
from marl_vad.algorithms.trainer import PIECES
from marl_vad.config.suite import SEEDS, TASKS
from marl_vad.storage.atomic import replace_text

FILE = RESULTS / "memory.json"


def measure(name: str, config: RunConfig, seeds: int, build: str) -> dict[str, str | int]:
    config = config.model_copy(update={"piece_size": PIECES["accelerator"][build]})
    needed = FusedStepper(make_algorithm(config, Execution(fused=True))).peak_bytes(seeds)
    return {
        "name": name,
        "seeds": seeds,
        "num_envs": config.num_envs,
        "bytes": needed,
        "backend": jax.default_backend(),
    }


if __name__ == "__main__":
    thesis = load_study("thesis", settings={"arms": ["vad"]}).runs[0]
    rows = [measure("thesis", thesis, seeds, "heavy") for seeds in (1, 3)]
    for task in TASKS:
        rows.append(measure(task, load_study(settings={"task": task, "arms": ["vad"]}).runs[0], len(SEEDS), "light"))
    replace_text(FILE, json.dumps(rows, indent=2) + "\n")
