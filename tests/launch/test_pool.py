import os
import signal

import pytest

from marl_vad import LaunchConfig
from marl_vad.launch import pool
from marl_vad.launch.job import Job


def seen(worker):
    return worker.submit(lambda: (os.getenv("JAX_PLATFORMS"), os.getenv("PJRT_NPROC"))).result()


@pytest.mark.parametrize(
    ("launcher", "backend", "first"),
    [("local", "gpu", ("cuda", None)), ("local", "cpu", ("cuda", "1")), ("slurm", "cpu", ("cpu", "1"))],
)
def test_only_a_worker_that_trains_on_a_gpu_sees_it_and_has_every_thread(monkeypatch, launcher, backend, first):
    monkeypatch.setenv("JAX_PLATFORMS", "cuda")
    monkeypatch.delenv("PJRT_NPROC")
    monkeypatch.setattr(pool, "may_find_gpu", lambda: True)
    monkeypatch.setattr(pool, "_survey", lambda runs, launch: (backend, 1, []))
    with pool.Pool(LaunchConfig(launcher=launcher)) as workers:
        workers.survey([])
        assert [seen(workers._worker(index)) for index in range(2)] == [first, ("cpu", "1")]


def test_a_killed_worker_fails_only_its_run(tmp_path, smoke, monkeypatch):
    def run(job):
        if job.runs[0].seed == 1:
            os.kill(os.getpid(), signal.SIGKILL)
        (job.out / str(job.runs[0].seed)).touch()
        return {}

    monkeypatch.setattr(pool, "run_job", run)
    with pool.Pool(LaunchConfig()) as workers:
        failures = workers.run([Job((smoke("blind", seed),), tmp_path) for seed in range(3)], 1, lambda: None)
    assert failures == {tmp_path / "blind/seed_1": "its process was killed, perhaps for lack of memory"}
    assert sorted(path.name for path in tmp_path.iterdir()) == ["0", "2"]
