import os
import subprocess
import sys
from dataclasses import replace

import jax
import jax.numpy as jnp
import pandas as pd
import pytest
from fakes import Counter
from flax import struct

from marl_vad import LaunchConfig, UsageError
from marl_vad.algorithms.assembly import make_algorithm
from marl_vad.algorithms.execution import Execution
from marl_vad.algorithms.stepper import Stepper
from marl_vad.launch import placement, worker
from marl_vad.launch.job import Job
from marl_vad.launch.worker import run_job
from marl_vad.storage.provenance import Stopwatch

MEGABYTE = 2**20


class Hungry(Counter):
    """An update sorts a megabyte for each episode of a piece."""

    def __init__(self, config):
        self.piece_size = config.piece_size or 8

    def update(self, state):
        state, metrics = super().update(state)
        waves = jnp.sin(state["count"] * jnp.arange(self.piece_size * MEGABYTE // 4))
        return state, metrics | {"return_mean": jnp.sort(waves)[1000]}


@pytest.fixture
def fused(tmp_path, smoke, monkeypatch):
    monkeypatch.setattr(placement, "_latest", [])
    runs = tuple(smoke("blind", seed, total_steps=208) for seed in range(3))
    return Job(runs, tmp_path, launch=LaunchConfig(path="gpu", devices=1), factory=Hungry)


def test_work_is_split_until_xla_says_that_it_fits(fused, monkeypatch):
    one = Stepper(Hungry(fused.runs[0]), fused=True).peak_bytes(1)
    assert 8 * MEGABYTE <= one < 64 * MEGABYTE
    chosen = []
    for room in (4 * one, 2 * one, one // 3):
        monkeypatch.setattr(placement, "device_memory", lambda room=room: room)
        placement._latest.clear()
        stepper = placement.make_stepper(fused, 3)
        chosen.append((stepper.width, stepper.algorithm.piece_size))
    assert chosen == [(3, 8), (1, 8), (1, 2)]
    assert run_job(fused) == {}
    assert [pd.read_csv(folder.path / "eval.csv").return_mean.tolist() for folder in fused.folders] == [[0, 1]] * 3


def test_work_that_can_not_fit_is_refused(fused, monkeypatch):
    monkeypatch.setattr(placement, "device_memory", lambda: 10)
    with pytest.raises(UsageError, match="one seed of blind needs .* lower --num-envs"):
        run_job(replace(fused, runs=fused.runs[:1], factory=Counter))


def test_measuring_memory_costs_no_second_compilation(fused, caplog):
    with jax.log_compiles():
        assert run_job(replace(fused, factory=Counter)) == {}
    assert caplog.text.count("Finished XLA compilation of jit(update)") == 1


def test_a_sweep_of_weights_is_one_program(smoke):
    configs = [smoke("blind", teammates="random", ppo={"learning_rate": x, "entropy_weight": x}) for x in (0.1, 0.2)]
    steppers = [Stepper(make_algorithm(config, Execution(fused=True)), fused=True) for config in configs]
    one, other = ([program.as_text() for program in stepper.programs(1)] for stepper in steppers)
    assert one == other


@struct.dataclass
class Watcher(Counter):
    """Holds its footage, as the trainer of discover does."""

    footage: jax.Array

    def update(self, state):
        state, metrics = Counter.update(self, state)
        return state, metrics | {"return_mean": self.footage[state["count"].astype(int)]}


def test_footage_is_an_argument_and_counts_as_memory():
    stepper = Stepper(Watcher(10 * jnp.arange(MEGABYTE, dtype=jnp.float32)), fused=True)
    assert len(stepper.programs(1)[0].as_text()) < MEGABYTE and stepper.peak_bytes(1) > 4 * MEGABYTE
    assert stepper.advance([stepper.algorithm.init(0)], 2)[1][0]["return_mean"].tolist() == [10, 20]


@pytest.mark.parametrize(("seconds", "counts"), [(20.0, [1] * 10), (1.0, [1, 3, 1, 3, 2]), (0.001, [1, 4, 5])])
def test_calls_are_sized_by_how_long_an_update_takes(tmp_path, smoke, monkeypatch, seconds, counts):
    advance, asked = Stepper.advance, []

    class Scripted(Stopwatch):
        seconds = property(lambda self: dict.fromkeys(self.names, seconds * sum(asked[-1:])), lambda self, value: None)
        names = ("compile_seconds", "train_seconds", "eval_seconds")

    monkeypatch.setattr(Stepper, "advance", lambda self, *rest: asked.append(rest[1]) or advance(self, *rest))
    monkeypatch.setattr(worker, "Stopwatch", Scripted)
    monkeypatch.setattr(worker, "checkpoint_points", lambda last: [0])
    monkeypatch.setattr(worker, "evaluation_points", lambda last: [0, 5, 10])
    assert (
        run_job(Job((smoke("blind", total_steps=2080),), tmp_path, launch=LaunchConfig(path="gpu"), factory=Counter))
        == {}
    )
    assert asked == counts


def test_xla_knows_the_deterministic_flags():
    environment = os.environ | LaunchConfig(deterministic=True).environment()
    assert environment["XLA_FLAGS"].startswith(os.environ["XLA_FLAGS"] + " --xla_gpu_exclude_nondeterministic_ops")
    result = subprocess.run([sys.executable, "-c", "import jax; jax.devices()"], env=environment, capture_output=True)
    assert (result.returncode, result.stderr) == (0, b"")


def test_a_process_that_has_imported_jax_can_still_take_a_worker_s_settings(tmp_path):
    code = (
        "import jax, marl_vad; marl_vad.LaunchConfig().adopt(); print(jax.numpy.ones(1).dtype, jax.config.values[KEY])"
    )
    environment = {name: value for name, value in os.environ.items() if "MIN_COMPILE" not in name}
    line = [sys.executable, "-c", code.replace("KEY", "'jax_persistent_cache_min_compile_time_secs'")]
    assert subprocess.check_output(line, env=environment | {"JAX_ENABLE_X64": "1"}, text=True) == "float32 0.1\n"
