import shlex
import shutil

import pandas as pd
import pytest

from marl_vad.cli.main import main
from marl_vad.launch import dispatch
from marl_vad.launch.job import Job
from marl_vad.launch.worker import run_job
from marl_vad.storage.folder import RunFolder

pytestmark = pytest.mark.usefixtures("no_workers")

OLD = ["train", "--arm", "blind", "--preset", "smoke", "--algorithm", "fakes:Counter", "--seeds", "0", "1"]


@pytest.fixture(autouse=True)
def in_this_process(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(dispatch, "_locally", lambda jobs, launch: {k: v for j in jobs for k, v in run_job(j).items()})


@pytest.fixture
def begin(smoke, interrupt, train):
    """Seed 0 finished and seed 1 half trained, for 4 updates where the preset now has 8. Returns seed 1."""

    def run(out):
        first, second = (smoke("blind", seed, algorithm="fakes:Counter", total_steps=832) for seed in (0, 1))
        train(out, first)
        return interrupt(Job((second,), out), 416)

    return run


def has_resumed(path):
    curve = pd.read_csv(path / "eval.csv").return_mean.tolist()
    return curve == [0, 1, 2, 3, 4] and RunFolder(path).record()["resumed_from"] == 416


def test_a_runs_config_resumes_it_in_place_under_any_name_and_repeats_it_elsewhere(tmp_path, begin):
    path = begin(tmp_path / "out").rename(tmp_path / "my [best] run")
    assert main(["train", "--config", str(path / "config.toml")]) == 0 and has_resumed(path)
    assert sorted(entry.name for entry in tmp_path.iterdir()) == ["my [best] run", "out"]
    assert main(["train", "--config", str(path / "config.toml"), "--out", "again"]) == 0
    assert RunFolder(tmp_path / "again/blind/seed_1").record()["resumed_from"] == 0


def test_another_seed_of_a_runs_config_stays_out_of_its_folder(tmp_path, begin, contents):
    before = contents(path := begin(tmp_path / "out"))
    assert main(["train", "--config", str(path / "config.toml"), "--seeds", "5"]) == 0
    assert contents(path) == before and len(list(tmp_path.glob("runs/*/blind/seed_5"))) == 1


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ([], "env_steps is 832 there, 1664 here"),
        (["--gone", "1"], "gone is no setting"),
        (["--config", "old.toml"], "gone is no setting"),
    ],
)
def test_an_old_command_prints_the_one_that_resumes_its_run(tmp_path, begin, contents, capsys, words, cause):
    path, out = begin(tmp_path / "it's $HOME"), ["--out", "it's $HOME"]
    (tmp_path / "old.toml").write_text("gone = 1\n")
    before = contents(tmp_path)
    assert main([*OLD, *words, *out]) == 2 and contents(tmp_path) == before
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line and main(shlex.split(line.rpartition(": marl-vad ")[2])) == 0 and has_resumed(path)
    assert main([*OLD, *words, *out]) == 2 and "marl-vad train --config" not in capsys.readouterr().err


def test_an_old_command_without_out_is_told_of_the_runs_in_its_usual_folder(tmp_path, begin, capsys):
    path = begin(tmp_path / "runs/counter-smoke")
    assert main([*OLD, "--gone"]) == 2 and capsys.readouterr().err.endswith(f" --config {path}/config.toml\n")


def test_train_hands_a_run_on_video_to_discover(root, tmp_path, monkeypatch):
    path, asked = shutil.copytree(root / "tests/fixtures/format_1/discover/vad/seed_0", tmp_path / "moved"), []
    monkeypatch.setattr(dispatch, "_locally", lambda jobs, launch: asked.extend(jobs) or {})
    assert main(["train", "--config", str(path / "config.toml")]) == 0
    assert [(job.folders[0].path, job.runs[0].algorithm) for job in asked] == [(path, "discover")]
