import json
import os
import signal
import subprocess
import sys
import time

import pandas as pd
import psutil
import pytest

from marl_vad.cli.main import main
from marl_vad.launch.job import LaunchConfig
from marl_vad.storage.folder import RunFolder
from marl_vad.storage.variables import variables

SMALL = ["--preset", "smoke", "--teammates", "random", "--policy.memory", "none"]  # the least to compile
LONG = ["train", "--arm", "blind", *SMALL, "--total-steps", "20800"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("compare --arms pixle", "unknown arm 'pixle'"),
        ("compare --preset fast", "unknown preset"),
        ("compare --totl-steps 5", "did you mean total_steps"),
        ("compare --num-envs 0", "num_envs = 0"),
        ("compare --total-steps many", "total_steps = 'many'"),
        ("compare --num-envs 30", "multiple of ppo.minibatches"),
        ("compare --num-envs 1e9", "GB of memory"),
        ("compare --eval-episodes 1048576 --episode-length 10000", "lower --eval-episodes"),
        (f"compare --out {'x' * 256}", "255 bytes"),
        ("report . --until soon", "whole number of steps"),
        ("compare --seeds -1", "seeds = -1"),
        ("compare --wandb yes", "wandb = 'yes'"),
        ("compare --env simple_tga", "unknown task"),
        ("compare --config missing.toml", "missing.toml"),
        ("compare --out file/inside", "not a folder"),
        ("compare --launcher slurm --partition a;b", "partition"),
        ("train", "--arm"),
        ("report missing", "not a folder"),
        ("report .", "holds no runs"),
        ("eval .", "not a run"),
        ("watch .", "not a run"),
        ("", "COMMAND"),
    ],
)
def test_a_mistake_exits_2_with_one_line_and_writes_nothing(line, cause, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "file").touch()
    assert main(line.split()) == 2
    error = capsys.readouterr().err
    assert cause in error and error.count("\n") == 1
    assert [path.name for path in tmp_path.iterdir()] == ["file"]


def test_a_folder_with_other_settings_or_files_is_refused(tmp_path, smoke, capsys, contents):
    folder = RunFolder.of(tmp_path, smoke("vad"))
    folder.path.mkdir(parents=True)
    (folder.path / "notes.txt").write_text("mine")
    assert main(["compare", "--preset", "smoke", "--out", str(tmp_path)]) == 2
    folder.write_config(smoke("vad", num_envs=4))
    before = contents(tmp_path)
    assert main(["compare", "--preset", "smoke", "--out", str(tmp_path)]) == 2
    errors = capsys.readouterr().err
    assert "no config.toml" in errors and "num_envs is 4 there, 8 here" in errors and contents(tmp_path) == before


def test_a_command_that_trains_leaves_the_gpu_to_its_worker(tmp_path, command):
    """There is no such platform, so the command gets past making its task only if it doesn't look for one."""
    result = command(*LONG, "--gone", "1", env=os.environ | {"JAX_PLATFORMS": "absent"}, cwd=tmp_path)
    assert result.stderr.startswith("error: gone is no setting")


def test_compare_trains_reports_and_skips_what_is_finished(tmp_path, command, contents, capsys):
    line = ["compare", *SMALL, "--arms", "state", "blind", "--out", str(tmp_path)]
    first = command(*line, env=os.environ | {"JAX_ENABLE_X64": "1"})  # which workers don't follow
    assert first.returncode == 0, first.stderr
    assert "## IPPO" in first.stdout and "return" in first.stderr and "left" in first.stderr
    assert pd.read_csv(tmp_path / "report/summary.csv").arm.tolist() == ["state", "blind"]
    before = contents(tmp_path / "blind")
    assert main(line) == 0 and contents(tmp_path / "blind") == before
    assert "2 of 2 runs are already finished" in capsys.readouterr().err
    with variables(LaunchConfig().environment()):  # which eval sets
        assert main(["eval", str(tmp_path / "state/seed_0")]) == 0
    scores = json.loads(capsys.readouterr().out)
    assert scores["return_mean"] == pytest.approx(pd.read_csv(tmp_path / "state/seed_0/eval.csv").return_mean.iloc[-1])


def test_a_loss_that_does_not_import_is_refused_before_anything_is_written(tmp_path, capfd):
    assert main(["compare", "--arms", "pixel", "nowhere:Loss", "--workers", "1", "--out", str(tmp_path / "out")]) == 2
    error = capfd.readouterr().err
    assert error.count("\n") == 1 and "can't import" in error and not (tmp_path / "out").exists()


@pytest.fixture
def heeding_ctrl_c():
    """A background job ignores SIGINT, and so would its children. Those of a process that handles it don't."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def test_ctrl_c_and_sigkill_lose_nothing_and_a_second_process_is_refused(
    tmp_path, smoke, train, capsys, heeding_ctrl_c
):
    out, folder = tmp_path / "stopped", RunFolder(tmp_path / "stopped/blind/seed_0")
    for stop, status, past in ((signal.SIGINT, 130, 2000), (signal.SIGKILL, -9, 6000)):
        line = [sys.executable, "-m", "marl_vad", *LONG, "--out", out]
        with subprocess.Popen(line, stderr=subprocess.PIPE, text=True) as process:
            while folder.record().get("env_steps", 0) < past:
                assert process.poll() is None
                time.sleep(0.02)
            workers = psutil.Process(process.pid).children()
            for worker in workers:
                worker.suspend()  # so that the run can't finish while the second process looks at it
            assert main([*LONG, "--out", str(out)]) == 2 and "another process" in capsys.readouterr().err
            os.kill(process.pid, stop)
            for worker in workers:
                worker.resume()
            assert "Traceback" not in process.communicate(timeout=60)[1]  # ends when the workers have, too
        assert process.returncode == status and folder.record()["status"] == "running"

    config = smoke("blind", total_steps=20_800, teammates="random", policy={"memory": "none"})
    resumed, alone = train(out, config), train(tmp_path / "alone", config)
    assert folder.record()["resumed_from"] >= 6000
    for name in ("metrics.csv", "eval.csv"):
        assert (resumed / name).read_bytes() == (alone / name).read_bytes()
