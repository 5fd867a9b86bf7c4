"""The launcher against scripts that stand in for Slurm's commands."""

import os
import pickle

import pytest

from marl_vad import LaunchConfig, load_study, train_study
from marl_vad.launch import slurm
from marl_vad.launch.job import Job
from marl_vad.launch.pool import Pool


@pytest.fixture
def submit(tmp_path, smoke, monkeypatch):
    """Send five runs to a cluster where they are suspended for two looks, miss a third, and are then cancelled."""
    scripts = {
        "sbatch": 'env > environment; cp "$1" script; echo Submitted batch job 7',
        "scontrol": "echo 'MaxArraySize            = 2'",
        "sacct": "printf 'JobID|State|NodeList\\n7_[0-9]|SUSPENDED|node\\n'",
        "squeue": "echo >> looks; case $(($(wc -l < looks))) in 1|2) echo 7;; 3) exit 1;; *) echo 77;; esac",
        "srun": "",
    }
    for name, script in scripts.items():
        (tmp_path / name).write_text(f"#!/bin/sh\ncd '{tmp_path}'\n{script}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setattr(slurm, "POLL_SECONDS", 0)
    monkeypatch.setattr(slurm, "QUEUE_SECONDS", -1)
    jobs = [Job((smoke("blind", seed),), tmp_path / "out") for seed in range(5)]
    return lambda: slurm.run_on_slurm(jobs, tmp_path / "out", LaunchConfig(launcher="slurm"), lambda: None)


def test_a_job_is_waited_for_until_it_leaves_the_queue(submit, tmp_path):
    failures = submit()
    assert (tmp_path / "looks").read_text() == "\n" * 4
    assert len(failures) == 5 and all("cancelled" in reason for reason in failures.values())


def test_more_runs_than_an_array_holds_share_its_tasks(submit, tmp_path):
    submit()
    assert "--array=0-1%" in (tmp_path / "script").read_text()
    tasks = [pickle.loads(path.read_bytes()).args[0] for path in sorted(tmp_path.glob("out/.slurm/7_*submitted.pkl"))]
    assert [[job.runs[0].seed for job in task] for task in tasks] == [[0, 1, 2], [3, 4]]


def test_a_job_that_submits_keeps_its_own_allocation_to_itself(submit, tmp_path, monkeypatch):
    own, passed_on = {"SLURM_JOB_ID", "SLURM_MEM_PER_CPU", "SRUN_CPUS_PER_TASK"}, {"SLURM_CONF", "SBATCH_ACCOUNT"}
    for name in own | passed_on:
        monkeypatch.setenv(name, "1")
    submit()
    seen = {line.partition("=")[0] for line in (tmp_path / "environment").read_text().splitlines()}
    assert seen & (own | passed_on) == passed_on and own < set(os.environ)


@pytest.mark.parametrize(("gpus", "seeds"), [(0, [[0], [1]]), (1, [[0, 1]])])
def test_a_gpu_gets_all_the_seeds_of_an_arm_and_every_thread_to_compile_with(
    submit, tmp_path, monkeypatch, gpus, seeds
):
    monkeypatch.setattr(Pool, "survey", lambda self, jobs: ("cpu", 1, jobs))
    study = load_study("smoke", settings={"arms": ["blind"], "seeds": [0, 1]})
    train_study(study, tmp_path / "out", LaunchConfig(launcher="slurm", gpus=gpus))
    tasks = [pickle.loads(path.read_bytes()).args[0] for path in sorted(tmp_path.glob("out/.slurm/7*submitted.pkl"))]
    assert [[run.seed for run in job.runs] for (job,) in tasks] == seeds
    assert ("PJRT_NPROC" in (tmp_path / "script").read_text()) == (gpus == 0)
