import shutil
from pathlib import Path

import pandas as pd
import pytest

from marl_vad import RunConfig
from marl_vad.cli.main import main
from marl_vad.config.suite import TASKS
from marl_vad.storage.checkpoints import Checkpoints
from marl_vad.storage.folder import RunFolder
from marl_vad.storage.packed import unpack
from marl_vad.storage.published import SUITE, shipped_agent
from marl_vad.studies.entries import load_suite

pytestmark = pytest.mark.usefixtures("no_workers")


@pytest.fixture
def rerun(tmp_path):
    """Runs as `reproduce` would leave them, so that it has none to train."""
    unpack(SUITE, tmp_path, [f"partners/{arm}/" for arm in ("blind", "pixel", "vad")])
    return tmp_path


def test_reproduce_agrees_with_the_same_runs(rerun, capsys):
    assert main(["reproduce", "--out", str(rerun)]) == 0
    assert "Every arm agrees" in capsys.readouterr().out and (rerun / "report/reproduction.png").exists()


def test_reproduce_says_no_to_vad_s_curves_as_pixel_s(rerun, capsys):
    for seed in range(3):
        shutil.copy(rerun / f"partners/vad/seed_{seed}/eval.csv", rerun / f"partners/pixel/seed_{seed}")
    assert main(["reproduce", "--out", str(rerun)]) == 1
    assert "disagree with the published runs: pixel." in capsys.readouterr().out


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("reproduce partner", "choose from centred, "),
        ("reproduce thesis", "no study with published runs"),
        ("reproduce partners --arms spr", "no published run of the arm spr"),
        ("reproduce partners --seeds 7", "no published run of the seed 7; choose from 0, 1"),
        ("reproduce tuning-partners", "the test needs two"),
        ("bench --arms vad --tasks spares", "choose from partners, textured, sparse"),
        ("bench", "say which arms"),
        ("bench --config partners", "names a task"),
        ("bench --config jaxmarl --arms vad", "vad can't enter partners"),
        ("tune --arm vad --seeds 3", "are the published ones"),
        ("tune --arm blind", "nothing to tune"),
        ("verify .", "holds no runs"),
        ("verify partners", "holds no runs of the suite"),
        ("pack . out", "holds no runs"),
    ],
)
def test_mistakes_are_named_before_anything_is_written(line, cause, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(line.split()) == 2
    assert cause in capsys.readouterr().err and not list(tmp_path.iterdir())


def test_bench_at_another_budget_trains_its_own_scale(command, tmp_path, contents):
    line = ["bench", "--arms", "state-imitator", "--tasks", "Novices", "--preset", "smoke", "--workers", "1", "--out"]
    done = command(*line, tmp_path)
    assert done.returncode == 0 and done.stderr.startswith("3 to train: about"), done.stderr
    board = pd.read_csv(tmp_path / "report/leaderboard.csv").query("task == 'novices'").set_index("arm")
    assert board.final_normalised[["blind", "expert"]].tolist() == [0, 1]
    assert board.privileged.to_dict() == {"blind": False, "expert": False, "state-imitator": True}
    before = contents(tmp_path / "report")
    assert main(["report", str(tmp_path)]) == 0 and contents(tmp_path / "report") == before


def test_bench_refuses_a_second_version_of_an_arm(store, tmp_path, capsys):
    (tmp_path / "mine.py").write_text("from marl_vad import Reconstruction as Mine")
    arm = f"{tmp_path}/mine.py:Mine"
    (run,) = load_suite(["partners"], settings={"arms": [arm], "seeds": [0]})["partners"].runs
    store(tmp_path / "out/partners", run, lambda _: 0, fingerprints={"agent.loss": "before the edit"})
    assert main(["bench", "--arms", arm, "--tasks", "textured", "--out", str(tmp_path / "out")]) == 2
    assert "holds another mine" in capsys.readouterr().err and not (tmp_path / "out/textured").exists()


@pytest.mark.parametrize("task", TASKS)
def test_every_task_ships_a_whole_trained_agent(task):
    folder = RunFolder(shipped_agent(Path(task)))
    assert folder.playable(RunConfig).task == task
    assert Checkpoints(folder.checkpoints).load()["updates"] == folder.record()["updates"]
