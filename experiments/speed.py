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
import resource
import runpy
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import jax
import jax.numpy as jnp
import numpy as np
import speed_rivals
from jax.extend.core import jaxprs_in_params

from marl_vad import LaunchConfig, RunConfig, load_study
from marl_vad.algorithms.ippo import IPPO
from marl_vad.reporting.wording import table
from marl_vad.storage.provenance import provenance

SECONDS, STEPS_FOR_A_RATE, WIDE = 4.0, 300_000, 4096
PLAIN: dict[str, Any] = {"task": "team", "policy": {"memory": "none", "past_actions": False}}
"""What JaxMARL's CNN script can be given too."""
ONCE = {"ppo": {"epochs": 1}}
RUNS: dict[str, tuple[str, dict]] = {
    **{f"`{arm}` on `centred`": (arm, {"task": "centred"}) for arm in ("cnn", "recon", "vad")},
    **{f"`{arm}` on `centred`, with one epoch": (arm, {"task": "centred"} | ONCE) for arm in ("cnn", "vad")},
    **{f"`{arm}` on `partners`": (arm, {"task": "partners"}) for arm in ("state", "recon-tracker")},
    "plain": ("cnn", PLAIN),
    "own": ("pixel", PLAIN | {"encoder": {"kind": f"{speed_rivals.__file__}:Layers"}}),
    "team": ("vad", {"task": "team"} | ONCE),
    "wide": ("cnn", {"task": "centred", "num_envs": WIDE}),
}
CNN, VAD = "`cnn` on `centred`", "`vad` on `centred`"
SCRIPTS = ("ippo_rnn", "pqn_vdn_rnn")
Numbers = dict[str, Any]


def settings(arm: str, preset: str | None = None, **changes: Any) -> RunConfig:
    return load_study(preset, settings={"arms": [arm], "seeds": [0]} | changes).runs[0]


def seconds_per_call(call: Callable[[], Any], seconds: float = SECONDS) -> float:
    """The median of at least two, after one that compiles."""
    times = list[float]()
    while sum(times[1:]) < seconds or len(times) < 3:
        began = time.perf_counter()
        jax.block_until_ready(call())
        times.append(time.perf_counter() - began)
    return float(np.median(times[1:]))


def peak_gigabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**30 if sys.platform == "darwin" else 2**20)


def matmul_flops(jaxpr: Any) -> float:
    """The floating-point operations of a program's matrix products, loops included."""
    total = 0.0
    for step in jaxpr.eqns:
        if step.primitive.name == "dot_general":
            summed = [step.invars[0].aval.shape[axis] for axis in step.params["dimension_numbers"][0][0]]
            total += 2 * math.prod(step.outvars[0].aval.shape) * math.prod(summed)
        total += step.params.get("length", 1) * sum(map(matmul_flops, jaxprs_in_params(step.params)))
    return total


def our_update(name: str) -> Numbers:
    """Microseconds and matrix FLOPs per environment step, and the seconds until the first update is done."""
    config, began = settings(RUNS[name][0], **RUNS[name][1]), time.perf_counter()
    trainer = IPPO(config)
    jax.block_until_ready((update := partial(trainer.update, trainer.init(0)))())
    numbers = {"first_seconds": time.perf_counter() - began}
    numbers["microseconds"] = 1e6 * seconds_per_call(update) / config.steps_per_update
    if config.num_envs < WIDE:
        numbers["matmul_flops"] = matmul_flops(jax.make_jaxpr(update)().jaxpr) / config.steps_per_update
    return numbers | {"peak_gigabytes": peak_gigabytes()}


def script_update(name: str) -> Numbers:
    script, key = runpy.run_path(str(Path(__file__).parents[1] / f"baselines/{name}.py")), jax.random.key(0)
    start, update, _ = script["make_train"]("slots", "vad", 100)
    return {
        "microseconds": 1e6
        * seconds_per_call(partial(update, start(key), key))
        / (script["NUM_ENVS"] * script["NUM_STEPS"])
    }


def matmul_rate() -> Numbers:
    square = jnp.ones((1024, 1024))
    return {"matmul_gigaflops": 2 * 1024**3 / seconds_per_call(partial(jax.jit(jnp.matmul), square, square), 1.0) / 1e9}


def alone(function: Callable[..., Numbers], *arguments: Any, cold: bool = False, ours: bool = True) -> Numbers:
    """In a fresh process on one thread; with no compiled code cached if `cold`, and with our variables if `ours`."""
    print("Measuring", function.__name__, *(own for own in arguments if isinstance(own, str)), file=sys.stderr)
    variables = LaunchConfig().environment() if ours else {"PJRT_NPROC": "1"}
    with (
        patch.dict(os.environ, variables | ({"JAX_ENABLE_COMPILATION_CACHE": "0"} if cold else {})),
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process,
    ):
        return process.submit(function, *arguments).result()


def measure(clone: Path) -> Numbers:
    like = settings("cnn", **PLAIN)
    rates = {"state": alone(speed_rivals.from_state, clone, STEPS_FOR_A_RATE, cold=True)}
    rates |= {name: alone(our_update, name, cold=name in (CNN, VAD)) for name in RUNS}
    rates["scanned"] = alone(speed_rivals.from_pixels, clone, like, 6, False)
    rates["unrolled"] = alone(speed_rivals.from_pixels, clone, like, 30, True)
    rates |= {name: alone(script_update, name, ours=False) for name in SCRIPTS}
    return {"rates": rates} | alone(matmul_rate)


def speed_table(numbers: Numbers) -> str:
    rates = numbers["rates"]
    reference, gigabytes = rates["state"], rates["wide"]["peak_gigabytes"]

    def over(name: str, other: str, figure: str = "microseconds") -> str:
        return f"{rates[other][figure] / rates[name][figure]:.2f}×"

    arms = [
        [
            name,
            f"{1e6 / own['microseconds']:,.0f}",
            over(name, "state"),
            f"{own['matmul_flops'] / own['microseconds'] / 1e3 / numbers['matmul_gigaflops']:.0%}",
        ]
        for name, own in rates.items()
        if "`" in name
    ]
    pairs = [
        ["Speed of `cnn`, over JaxMARL's CNN script", over("plain", "scanned")],
        ["The same, once that script takes no gradient inside `scan`", over("plain", "unrolled")],
        ["Speed of the same layers as a user's module, over that faster script", over("own", "unrolled")],
        *(
            [f"Speed of `baselines/{name}.py`, over `vad` on `team` with as many epochs", over(name, "team")]
            for name in SCRIPTS
        ),
        ["Time from a cold cache to `cnn`'s first update, over the reference's", over("state", CNN, "first_seconds")],
        ["The same for `vad`", over("state", VAD, "first_seconds")],
        [
            f"Time of `cnn`'s step with {WIDE:,} environments, in {gigabytes:.1f} GB, over that with 32",
            over(CNN, "wide"),
        ],
    ]
    return (
        f"Measured on one core of an {numbers['cpu']}, with JAX {numbers['versions']['jax']}. The reference is "
        f"JaxMARL's `ippo_ff_mpe`, from state: {1e6 / reference['microseconds']:,.0f} steps/s, "
        f"after {reference['first_seconds']:.0f} s to its first update. "
        f"Large matrices multiply at {numbers['matmul_gigaflops']:.0f} GFLOP/s.\n\n"
        f"{table(['Run', 'Steps/s', 'Over the reference', 'Share of that matmul rate'], arms)}\n\n"
        f"{table(['Figure', 'Ratio'], pairs)}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--jaxmarl", type=Path, required=True, help="your clone of JaxMARL")
    parser.add_argument("--out", type=Path, default=Path("runs/speed.json"))
    arguments = parser.parse_args()
    if not (arguments.jaxmarl / speed_rivals.FROM_PIXELS).exists():
        parser.error(f"{arguments.jaxmarl} is not a clone of JaxMARL: it has no {speed_rivals.FROM_PIXELS}")
    arguments.out.parent.mkdir(parents=True, exist_ok=True)

    numbers = alone(provenance) | measure(arguments.jaxmarl)
    arguments.out.write_text(json.dumps(numbers, indent=2) + "\n")
    print(speed_table(numbers))


if __name__ == "__main__":
    main()
