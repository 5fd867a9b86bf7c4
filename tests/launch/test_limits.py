import os
import subprocess
import sys

import psutil
import pytest

from marl_vad import LaunchConfig, UsageError
from marl_vad.launch import limits
from marl_vad.launch.worker import survey

BIG = ["train", "--arm", "blind", "--num-envs", "2097152", "--out"]


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """64 cores and 512 GB, with the process in the group a/b. Returns how to write a cgroup's file."""
    memory = psutil.virtual_memory()._replace(total=2**39)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: memory)
    monkeypatch.setattr(limits.loky, "cpu_count", lambda: 64)
    monkeypatch.setattr(limits, "MEMBERSHIPS", tmp_path / "cgroup")
    monkeypatch.setattr(limits, "CGROUPS", tmp_path)
    for name in [name for name in os.environ if name.startswith("SLURM_")]:
        monkeypatch.delenv(name)
    (tmp_path / "cgroup").write_text("4:memory:/a/b\n2:cpu,cpuacct:/a/b\n0::/a/b\n")

    def write(name, text):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)

    return write


@pytest.mark.parametrize(
    ("files", "memory"),
    [
        ({"a/b/memory.max": "max"}, 2**39),
        ({"a/b/memory.max": "9000", "a/memory.max": "5000"}, 5000),
        ({"memory/a/b/memory.limit_in_bytes": "7000"}, 7000),
    ],
)
def test_the_tightest_cgroup_holds(machine, files, memory):
    for name, text in files.items():
        machine(name, text + "\n")
    assert limits.shared_memory() == memory


def test_slurm_s_allocation_holds(machine, monkeypatch):
    for name, value in {"CPUS_ON_NODE": "4", "MEM_PER_CPU": "512", "MEM_PER_NODE": "0"}.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    assert (limits.cores(), limits.shared_memory()) == (4, 2**31)


def test_a_batch_beyond_a_cgroup_s_memory_is_refused(machine, smoke):
    machine("a/memory.max", str(2**31))
    with pytest.raises(UsageError, match="may use 2.0 GB; lower --num-envs"):
        survey([smoke("blind", num_envs=2**21)], LaunchConfig())


@pytest.mark.skipif(not hasattr(psutil, "RLIMIT_AS"), reason="this system doesn't enforce ulimit -v")
def test_a_batch_beyond_ulimit_is_refused(tmp_path):
    line = ["sh", "-c", 'ulimit -v 4000000 && exec "$@"', "-", sys.executable, "-m", "marl_vad", *BIG, tmp_path / "out"]
    result = subprocess.run(line, capture_output=True, text=True, timeout=120)
    assert result.returncode == 2 and "lower --num-envs" in result.stderr and not (tmp_path / "out").exists()
