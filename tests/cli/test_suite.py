import shutil
from pathlib import Path

import pandas as pd
import pytest

from marl_vad import RunConfig, load_study
from marl_vad.cli.main import main
from marl_vad.config.files import read_toml
from marl_vad.config.suite import TASKS
from marl_vad.storage.checkpoints import Checkpoints
from marl_vad.storage.folder import RunFolder
from marl_vad.storage.published import RESULTS, SUITE, shipped_agent


@pytest.fixture
def rerun(tmp_path):
    """Runs as `reproduce` would leave them, so that it has none to train."""
    for arm in ("blind", "pixel", "vad"):
        shutil.copytree(RESULTS / "partners" / arm, tmp_path / arm)
    return tmp_path


def test_reproduce_agrees_with_the_same_runs(rerun, capsys):
    assert main(["reproduce", "--out", str(rerun)]) == 0
    assert "Every arm agrees" in capsys.readouterr().out and (rerun / "report/reproduction.png").exists()


def test_reproduce_says_no_when_the_loss_is_switched_off(rerun, capsys):
    for seed in range(3):
        shutil.copy(rerun / f"pixel/seed_{seed}/eval.csv", rerun / f"vad/seed_{seed}")
    assert main(["reproduce", "--out", str(rerun)]) == 1
    assert "disagree with the published runs: vad." in capsys.readouterr().out


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("reproduce partner", "choose from ablations, "),
        ("reproduce thesis", "no study with published runs"),
        ("reproduce partners --arms spr", "0 published runs of spr"),
        ("bench --arms vad --tasks spares", "choose from partners, textured, sparse"),
        ("bench", "say which arms"),
        ("bench --config partners", "names a task"),
        ("bench --config wide --arms vad", "fixes it at"),
        ("tune --arm vad --seeds 3", "are the published ones"),
        ("tune --arm blind", "nothing to tune"),
        ("verify .", "holds no runs of the suite"),
    ],
)
def test_mistakes_are_named_before_anything_is_written(line, cause, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(line.split()) == 2
    assert cause in capsys.readouterr().err and not list(tmp_path.iterdir())


def test_a_task_brings_an_arm_s_tuned_setting_on_its_own_encoder_and_a_flag_overrides_it():
    def rate(**settings):
        return load_study(settings={"arms": ["vad"]} | settings).runs[0].ppo.encoder_rate

    assert rate(task="decoys") == read_toml(SUITE / "tuned.toml")["define"]["vad"]["ppo"]["encoder_rate"]
    assert rate(task="decoys", ppo={"encoder_rate": 7}) == 7
    assert (rate(), rate(task="decoys", encoder={"kind": "keypoints"})) == (0.3, 1)


def test_bench_at_another_budget_trains_its_own_scale(command, tmp_path):
    line = ["bench", "--arms", "state-imitator", "--tasks", "Novices", "--preset", "smoke", "--workers", "1", "--out"]
    done = command(*line, tmp_path)
    assert done.returncode == 0 and done.stderr.startswith("3 to train: about"), done.stderr
    board = pd.read_csv(tmp_path / "report/leaderboard.csv").query("task == 'novices'").set_index("arm")
    assert board.final_normalised[["blind", "expert"]].tolist() == [0, 1]
    assert board.privileged.to_dict() == {"blind": False, "expert": False, "state-imitator": True}


@pytest.mark.parametrize("task", TASKS)
def test_every_task_ships_a_whole_trained_agent(task):
    folder = RunFolder(shipped_agent(Path(task)))
    assert folder.playable(RunConfig).task == task
    assert Checkpoints(folder.checkpoints).load()["updates"] == folder.record()["updates"]
