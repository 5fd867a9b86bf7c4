import json

import pytest
import wandb
from fakes import Counter
from wandb.proto.wandb_internal_pb2 import Record

from marl_vad.cli import train as cli
from marl_vad.cli.main import main
from marl_vad.launch.job import Job
from marl_vad.launch.worker import run_job


@pytest.fixture(autouse=True)
def offline(tmp_path, monkeypatch):
    for name in ("WANDB_CACHE_DIR", "WANDB_CONFIG_DIR", "WANDB_DATA_DIR"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    monkeypatch.setenv("WANDB_MODE", "offline")
    yield
    wandb.teardown()


def synced(folder, kind="history"):
    """By run id, the rows that `wandb sync` would send. A short log is a header, then records with 7-byte heads."""
    wandb.teardown()
    runs = {}
    for log in folder.rglob("offline-run-*/*.wandb"):
        data, rows = log.read_bytes()[7:], runs.setdefault(log.stem.removeprefix("run-"), [])
        while data:
            end = 7 + int.from_bytes(data[4:6], "little")
            record, data = Record.FromString(data[7:end]), data[end:]
            if items := record.history.item if kind == "history" else record.summary.update:
                rows.append({item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in items})
    return runs


def test_seeds_are_runs_of_one_group_and_do_not_share_the_environment_s_id(tmp_path, smoke, train, monkeypatch):
    monkeypatch.setenv("WANDB_RUN_ID", "mine")
    out = tmp_path / "study"
    train(out, *(smoke("blind", seed, total_steps=208) for seed in range(2)), factory=Counter, wandb="offline")
    assert len(synced(out)) == 2
    assert set(synced(out)) == {json.loads(path.read_text())["wandb_id"] for path in out.glob("*/*/run.json")}
    for seed in range(2):
        (log,) = (path.read_bytes() for path in out.glob(f"blind/seed_{seed}/wandb/offline-run-*/*.wandb"))
        assert b"study/blind" in log and b"eval/return_mean" in log
        assert f"blind/seed_{seed}".encode() in log and f"blind/seed_{1 - seed}".encode() not in log


def test_an_offline_run_that_was_resumed_is_one_whole_curve(tmp_path, smoke, interrupt):
    job = Job((smoke("blind", total_steps=832),), tmp_path, "offline", factory=Counter)
    interrupt(job, 208)
    wandb.teardown()
    assert run_job(job) == {}
    (rows,) = synced(tmp_path).values()
    assert [(row["_step"], row["eval/return_mean"]) for row in rows] == [(208 * n, n) for n in range(5)]


def test_a_run_logs_its_episode(tmp_path, smoke, train):
    path = train(tmp_path, smoke("blind", total_steps=416), wandb="offline")
    (rows,) = synced(tmp_path).values()
    (gif,) = path.glob("wandb/offline-run-*/files/media/videos/*.gif")
    assert gif.read_bytes() == (path / "episode.gif").read_bytes()
    assert gif.name in json.dumps(rows[-1]) and "eval/return_mean" in rows[-1]


def test_each_trial_of_a_sweep_has_its_own_folder_and_the_mean_of_its_seeds(tmp_path, monkeypatch):
    monkeypatch.setattr(cli, "train_study", lambda study, out, *_: run_job(Job(study.runs, out, factory=Counter)))
    monkeypatch.setenv("WANDB_SWEEP_ID", "sweep")
    for trial, steps in (("one", 208), ("two", 416)):
        monkeypatch.setenv("WANDB_RUN_ID", trial)
        line = ["--arm=blind", "--preset=smoke", f"--out={tmp_path}", f"--total-steps={steps}", "--seeds", "0", "1"]
        assert main(["train", *line]) == 0
        wandb.teardown()
    summaries = synced(tmp_path, "summary")
    finals = {
        trial: [row["final_return"] for row in rows if "final_return" in row] for trial, rows in summaries.items()
    }
    assert finals == {"one": [1], "two": [2]} and len(list(tmp_path.glob("trial-*/blind/seed_*"))) == 4
