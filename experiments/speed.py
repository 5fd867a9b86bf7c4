"""Our speed beside JaxMARL's and Stable-Baselines3's, measured in one run. Use an idle machine.

    python experiments/speed.py dense --jaxmarl PATH/TO/JaxMARL --sb3 PATH/TO/python --out results/speed-dense.json
    python experiments/speed.py mirror --out results/speed-mirror.json

Every measurement runs in a fresh process, on one thread and with an empty compilation cache.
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
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import MagicMock, patch

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import psutil
from jax.extend.core import jaxprs_in_params
from speed_tables import dense_speed_tables, mirror_speed_table

from marl_vad import LaunchConfig, RunConfig, load_study
from marl_vad.algorithms.ippo import IPPO
from marl_vad.algorithms.ppo import ppo_epochs, ppo_loss
from marl_vad.launch.job import Job
from marl_vad.launch.worker import run_job
from marl_vad.storage.provenance import provenance

SCRIPT = Path("baselines/IPPO/ippo_ff_mpe.py")
STEPS_FOR_A_RATE = 1_000_000
MIRROR_ARMS = ("pixel", "recon", "vad-mirror")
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
    began = time.perf_counter()
    compiled = jax.jit(train).lower(jax.random.PRNGKey(0)).compile()
    middle = time.perf_counter()
    returns = np.asarray(compiled(jax.random.PRNGKey(0))["metrics"]["returned_episode_returns"])
    return {
        "env_steps": len(returns) * config["NUM_ENVS"] * config["NUM_STEPS"],
        "compile_seconds": middle - began,
        "train_seconds": time.perf_counter() - middle,
        "final_return": float(returns[-max(1, len(returns) // 10) :].mean() / 3),  # it logs the team's sum
    }


def our_run(config: RunConfig) -> Numbers:
    """A whole run, with its logs and checkpoints."""
    with tempfile.TemporaryDirectory() as out:
        job = Job((config,), Path(out))
        if failures := run_job(job):
            raise RuntimeError(failures)
        record, curve = job.folders[0].record(), pd.read_csv(job.folders[0].path / "eval.csv")
    numbers = {name: record[name] for name in ("env_steps", "compile_seconds", "train_seconds")}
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


def each_step(function: Callable, *sequences: Any) -> Callable:
    """A call that goes through the sequences a step at a time, as a rollout does."""
    return partial(jax.jit(lambda *inputs: jax.lax.map(lambda row: function(*row), inputs)), *sequences)


def parts(task: str | None = None) -> Numbers:
    """Microseconds per environment step of each part of the vad arm, timed alone, and the machine's matmul rate."""
    trainer, plain = (IPPO(settings(arm, task=task)) for arm in ("vad", "pixel"))
    config, state, player, key = trainer.config, trainer.init(0), trainer.team[0], jax.random.key(0)
    episodes = trainer.play(state, jnp.arange(config.num_envs))
    own, network = episodes.experience[0], player.network.bind({"params": trainer.acting(state)["agent_0"]})
    assert player.display is not None

    def learning(trainer: IPPO, agent: int) -> Callable:
        name, played = f"agent_{agent}", episodes.experience[agent]
        arguments = trainer.init(0).learners[name], played, played.values, key, jnp.zeros(())
        return partial(ppo_epochs, ppo_loss, trainer.learners[name], *arguments)

    actions, square = [side.actions for side in episodes.experience], jnp.ones((1024, 1024))
    step = partial(jax.vmap(trainer.task.step), jax.random.split(key, config.num_envs))
    calls: dict[str, Callable] = {
        "environment": each_step(step, episodes.states, actions),
        "rendering": each_step(partial(player.display, batch_axes=1), own.records),
        "encoder": each_step(network.perceive, player.display(own.records, 2), own.memories),
        "vad_update": learning(trainer, 0),
        "pixel_update": learning(plain, 0),
        "whole_step": partial(trainer.update, state),
        "whole_frames": each_step(partial(replace(player.display, form="image"), batch_axes=1), own.records),
    }
    if 1 in trainer.team:
        calls["teammate_update"] = learning(trainer, 1)
    seconds = seconds_per_call(calls | {"matmul": partial(jax.jit(jnp.matmul), square, square)})
    microseconds = {name: 1e6 * seconds[name] / config.steps_per_update for name in calls}
    return microseconds | {"matmul_gigaflops": 2 * 1024**3 / seconds["matmul"] / 1e9}


def stable_baselines(python: Path, config: RunConfig) -> Numbers:
    """With our batch, epochs and minibatches."""
    sizes = config.num_envs, config.episode_length, config.ppo.epochs, config.ppo.minibatches
    line = [str(python), str(Path(__file__).with_name("speed_sb3.py")), *map(str, sizes)]
    return json.loads(subprocess.check_output(line, text=True).splitlines()[-1])


def alone(function: Callable[..., Numbers], *arguments: Any) -> Numbers:
    print(f"Measuring {function.__name__}", file=sys.stderr)
    with (
        patch.dict(os.environ, LaunchConfig().environment() | {"JAX_ENABLE_COMPILATION_CACHE": "false"}),
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process,
    ):
        return process.submit(function, *arguments).result()


def reference(clone: Path | None, steps: int) -> Numbers:
    if clone:
        return alone(their_run, clone, steps) | {"name": "JaxMARL's ippo_ff_mpe"}
    ours = alone(our_run, settings("state", "jaxmarl", total_steps=steps))
    return ours | {"name": "our jaxmarl preset, as no clone of JaxMARL was given"}


def dense(clone: Path | None, python: Path | None) -> Numbers:
    """One learner that reads every pixel, beside fixed partners."""
    configs = {arm: settings(arm, task="partners") for arm in ("vad", "pixel", "cnn", "keypoints")}
    numbers = {"parts": alone(parts, "partners"), "textured_parts": alone(parts, "textured")}
    numbers["rates"] = alone(update_rates, configs)
    numbers["rates"] |= alone(update_rates, {"vad_4096": settings("vad", task="partners", num_envs=4096)})
    numbers["reference"] = reference(clone, STEPS_FOR_A_RATE)
    return numbers | ({"sb3": alone(stable_baselines, python, configs["vad"])} if python else {})


def mirror() -> Numbers:
    """What copying the others costs."""
    return {"rates": alone(update_rates, {arm: settings(arm, task="partners") for arm in MIRROR_ARMS})}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("encoders", nargs="?", choices=("dense", "mirror"), default="dense")
    parser.add_argument("--jaxmarl", type=Path, help="your clone of JaxMARL; without it, our jaxmarl preset stands in")
    parser.add_argument("--sb3", type=Path, help="for dense: a Python that has stable-baselines3, mpe2 and pillow")
    parser.add_argument("--out", type=Path, default=Path("runs/speed.json"))
    arguments = parser.parse_args()
    if arguments.jaxmarl and not (arguments.jaxmarl / SCRIPT).exists():
        parser.error(f"{arguments.jaxmarl} is not a clone of JaxMARL: it has no {SCRIPT}")
    if arguments.sb3 and not (arguments.encoders == "dense" and shutil.which(arguments.sb3)):
        parser.error("--sb3 goes with dense, and names a Python that can be run")
    arguments.out.parent.mkdir(parents=True, exist_ok=True)

    measure, show = {
        "dense": (partial(dense, arguments.jaxmarl, arguments.sb3), dense_speed_tables),
        "mirror": (partial(mirror), mirror_speed_table),
    }[arguments.encoders]
    numbers: Numbers = {"cores": psutil.cpu_count(), "cpu": cpu_name()} | alone(provenance)
    numbers |= measure()
    arguments.out.write_text(json.dumps(numbers, indent=2) + "\n")
    print(show(numbers))


def cpu_name() -> str:
    info = Path("/proc/cpuinfo")
    names = re.findall(r"model name\s*: (.*)", info.read_text()) if info.exists() else []
    return names[0] if names else platform.processor()


if __name__ == "__main__":
    main()
