import json
import os
import shutil
import subprocess
import sys
import time

import pytest

pytestmark = pytest.mark.skipif(
    not (shutil.which("sbatch") and os.environ.get("MARL_VAD_TEST_SLURM")),
    reason="needs a Slurm that tests may submit to, and MARL_VAD_TEST_SLURM=1; .ci/run starts one",
)
STUDY = ["train", "--arm", "blind", "--preset", "smoke", "--total-steps", "41600"]


def test_an_array_trains_and_a_preempted_job_resumes(tmp_path, command):
    out = tmp_path / "on slurm"
    line = [sys.executable, "-m", "marl_vad", *STUDY, "--seeds", "0", "1", "--out", out]
    slurm = ["--launcher", "slurm", "--partition", "main", "--time", "30", "--mem", "2"]
    with subprocess.Popen([*line, *slurm], stderr=subprocess.PIPE, text=True) as launcher:
        array = launcher.stderr.readline().split()[4].rstrip(".")
        try:
            record, deadline = out / "blind/seed_0/run.json", time.monotonic() + 400
            while not (record.exists() and json.loads(record.read_text())["env_steps"]):
                assert time.monotonic() < deadline and launcher.poll() is None
                time.sleep(0.05)
            # What Slurm sends before a time limit or a pre-emption.
            subprocess.run(["scancel", "--signal=USR2", f"{array}_0"], check=True)
            while launcher.poll() is None:
                assert time.monotonic() < deadline
                # Slurm would hold a job that is queued again for two minutes.
                subprocess.run(["scontrol", "update", f"JobId={array}_0", "StartTime=now"], capture_output=True)
                time.sleep(2)
        finally:
            subprocess.run(["scancel", array], capture_output=True)
            launcher.kill()
        assert launcher.returncode == 0, launcher.stderr.read()

    resumed = [json.loads((out / f"blind/seed_{seed}/run.json").read_text())["resumed_from"] for seed in (0, 1)]
    assert 0 < resumed[0] < 41600 and resumed[1] == 0
    assert command(*STUDY, "--out", tmp_path / "local").returncode == 0
    for name in ("metrics.csv", "eval.csv"):
        assert (out / "blind/seed_0" / name).read_text() == (tmp_path / "local/blind/seed_0" / name).read_text()


def test_an_unknown_partition_is_a_usage_error(tmp_path, command):
    result = command(*STUDY, "--out", tmp_path, "--launcher", "slurm", "--partition", "nowhere")
    assert result.returncode == 2 and "partition" in result.stderr.splitlines()[-1]
