"""Our speed beside JaxMARL's, measured in one run. Use an idle machine.

    python experiments/speed.py --jaxmarl PATH/TO/JaxMARL --out results/speed.json

Every measurement runs in a fresh process, on one thread.
JaxMARL gets the same XLA and allocator settings as we do.
"""

import argparse
import json
import math
import multiprocessing
import os
import platform
import re
import resource
import runpy
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import MagicMock, patch

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax.extend.core import jaxprs_in_params

from marl_vad import LaunchConfig, RunConfig, load_study
from marl_vad.algorithms.ippo import IPPO
from marl_vad.launch.job import Job
from marl_vad.launch.worker import run_job
from marl_vad.reporting.wording import table
from marl_vad.storage.provenance import provenance

SCRIPT = Path("baselines/IPPO/ippo_ff_mpe.py")
STEPS_FOR_A_RATE = 500_000
ARMS = [("centred", arm) for arm in ("cnn", "recon", "vad")]
ARMS += [("partners", arm) for arm in ("state", "recon-tracker", "vad-mirror-tracker")]
SCALED, WIDE = ("centred", "cnn"), 4096
Numbers = dict[str, Any]


def settings(arm: str, preset: str | None = None, **changes: Any) -> RunConfig:
    return load_study(preset, settings={"arms": [arm], "seeds": [0]} | changes).runs[0]


def seconds_per_call(calls: dict[str, Callable], seconds: float = 10.0) -> dict[str, float]:
    """Medians, after a call that compiles. They take turns, so that a slow spell of the machine hits all alike."""
    times: dict[str, list[float]] = {name: [] for name in calls}
    while sum(sum(own[1:]) for own in times.values()) < seconds or min(map(len, times.values())) < 4:
        for name, call in calls.items():
            began = time.perf_counter()
            jax.block_until_ready(call())
            times[name].append(time.perf_counter() - began)
    return {name: float(np.median(own[1:])) for name, own in times.items()}


def peak_gigabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**30 if sys.platform == "darwin" else 2**20)


def their_run(clone: Path, steps: int) -> Numbers:
    """JaxMARL's script with its own config, for one seed."""
    import wandb
    import yaml  # type: ignore[import-untyped]

    sys.modules.update(hydra=MagicMock(), omegaconf=MagicMock())  # only its command line needs them
    config = yaml.safe_load((clone / SCRIPT.parent / "config" / f"{SCRIPT.stem}.yaml").read_text())
    train = runpy.run_path(str(clone / SCRIPT))["make_train"](config | {"TOTAL_TIMESTEPS": steps})
    wandb.init(mode="disabled")
    compiled = jax.jit(train).lower(jax.random.PRNGKey(0)).compile()
    began = time.perf_counter()
    returns = np.asarray(compiled(jax.random.PRNGKey(0))["metrics"]["returned_episode_returns"])
    return {
        "env_steps": len(returns) * config["NUM_ENVS"] * config["NUM_STEPS"],
        "train_seconds": time.perf_counter() - began,
        "final_return": float(returns[-max(1, len(returns) // 10) :].mean() / 3),  # it logs the team's sum
    }


def our_run(config: RunConfig) -> Numbers:
    """A whole run, with its logs and checkpoints."""
    with tempfile.TemporaryDirectory() as out:
        job = Job((config,), Path(out))
        if failures := run_job(job):
            raise RuntimeError(failures)
        record, curve = job.folders[0].record(), pd.read_csv(job.folders[0].path / "eval.csv")
    numbers = {name: record[name] for name in ("env_steps", "train_seconds")}
    return numbers | {"final_return": curve.return_mean[-2:].mean(), "peak_gigabytes": peak_gigabytes()}


def matmul_flops(jaxpr: Any) -> float:
    """The floating-point operations of a program's matrix products, loops included."""
    total = 0.0
    for step in jaxpr.eqns:
        if step.primitive.name == "dot_general":
            summed = [step.invars[0].aval.shape[axis] for axis in step.params["dimension_numbers"][0][0]]
            total += 2 * math.prod(step.outvars[0].aval.shape) * math.prod(summed)
        total += step.params.get("length", 1) * sum(map(matmul_flops, jaxprs_in_params(step.params)))
    return total


def update_rates(configs: dict[str, RunConfig]) -> Numbers:
    """Microseconds and matrix FLOPs per environment step of training."""
    numbers: Numbers = {name: {} for name in configs}
    calls: dict[str, Callable] = {}
    for name, config in configs.items():
        trainer = IPPO(config)
        calls[name] = partial(trainer.update, trainer.init(0))
        if config.num_envs <= 128:
            numbers[name]["matmul_flops"] = matmul_flops(jax.make_jaxpr(calls[name])().jaxpr) / config.steps_per_update
    for name, seconds in seconds_per_call(calls).items():
        numbers[name]["microseconds"] = 1e6 * seconds / configs[name].steps_per_update
        numbers[name]["peak_gigabytes"] = peak_gigabytes()
    return numbers


def matmul_rate() -> Numbers:
    square = jnp.ones((1024, 1024))
    seconds = seconds_per_call({"matmul": partial(jax.jit(jnp.matmul), square, square)}, 1.0)["matmul"]
    return {"matmul_gigaflops": 2 * 1024**3 / seconds / 1e9}


def alone(function: Callable[..., Numbers], *arguments: Any) -> Numbers:
    print(f"Measuring {function.__name__}", file=sys.stderr)
    with (
        patch.dict(os.environ, LaunchConfig().environment()),
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process,
    ):
        return process.submit(function, *arguments).result()


def reference(clone: Path | None, steps: int) -> Numbers:
    if clone:
        return alone(their_run, clone, steps) | {"name": "JaxMARL's ippo_ff_mpe"}
    ours = alone(our_run, settings("state", "jaxmarl", total_steps=steps))
    return ours | {"name": "our jaxmarl preset, as no clone of JaxMARL was given"}


def measure(clone: Path | None) -> Numbers:
    rates = alone(update_rates, {f"{task} {arm}": settings(arm, task=task) for task, arm in ARMS})
    task, arm = SCALED
    wide = alone(update_rates, {"wide": settings(arm, task=task, num_envs=WIDE)})["wide"]
    wide |= {"name": f"{task} {arm}", "num_envs": WIDE}
    return {"rates": rates, "wide": wide, "reference": reference(clone, STEPS_FOR_A_RATE)} | alone(matmul_rate)


def speed_table(numbers: Numbers) -> str:
    reference, rates, wide = numbers["reference"], numbers["rates"], numbers["wide"]
    theirs = reference["env_steps"] / reference["train_seconds"]
    rows = [
        [
            *(f"`{word}`" for word in name.split()),
            f"{1e6 / own['microseconds']:,.0f}",
            f"{1e6 / own['microseconds'] / theirs:.2f}×",
            f"{own['matmul_flops'] / own['microseconds'] / 1e3 / numbers['matmul_gigaflops']:.0%}",
        ]
        for name, own in rates.items()
    ]
    (task, arm), slowing = wide["name"].split(), wide["microseconds"] / rates[wide["name"]]["microseconds"]
    return (
        f"Measured on one core of an {numbers['cpu']}, with JAX {numbers['versions']['jax']}. The reference is "
        f"{reference['name']}, from state: {theirs:,.0f} steps/s. Large matrices multiply at "
        f"{numbers['matmul_gigaflops']:.0f} GFLOP/s.\n\n"
        f"{table(['Task', 'Arm', 'Steps/s', 'Over the reference', 'Share of that matmul rate'], rows)}\n\n"
        f"With {wide['num_envs']:,} environments in place of 32, a step of `{arm}` on `{task}` takes "
        f"{slowing:.2f}× as long, in {wide['peak_gigabytes']:.1f} GB."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--jaxmarl", type=Path, help="your clone of JaxMARL; without it, our jaxmarl preset stands in")
    parser.add_argument("--out", type=Path, default=Path("runs/speed.json"))
    arguments = parser.parse_args()
    if arguments.jaxmarl and not (arguments.jaxmarl / SCRIPT).exists():
        parser.error(f"{arguments.jaxmarl} is not a clone of JaxMARL: it has no {SCRIPT}")
    arguments.out.parent.mkdir(parents=True, exist_ok=True)

    numbers = {"cpu": cpu_name()} | alone(provenance) | measure(arguments.jaxmarl)
    arguments.out.write_text(json.dumps(numbers, indent=2) + "\n")
    print(speed_table(numbers))


def cpu_name() -> str:
    info = Path("/proc/cpuinfo")
    names = re.findall(r"model name\s*: (.*)", info.read_text()) if info.exists() else []
    return names[0] if names else platform.processor()


if __name__ == "__main__":
    main()
