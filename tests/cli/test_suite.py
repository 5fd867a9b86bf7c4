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
from marl_vad.storage.published import shipped_agent
from marl_vad.studies.entries import load_suite
from marl_vad.studies.shipped import RESULTS

pytestmark = pytest.mark.usefixtures("no_workers")


@pytest.fixture
def rerun(tmp_path):
    """Runs as `reproduce` would leave them, so that it has none to train."""
    unpack(RESULTS / "suite", tmp_path, [f"centred/{arm}/" for arm in ("state", "pixel", "cnn", "vad")])
    return tmp_path / "centred"


def test_reproduce_agrees_with_the_same_runs(rerun, capsys):
    assert main(["reproduce", "--out", str(rerun)]) == 0
    assert "Every arm agrees" in capsys.readouterr().out and (rerun / "report/reproduction.png").exists()


def test_reproduce_gives_the_leaderboard_s_scores(rerun):
    assert main(["reproduce", "--seeds", *"01234", "--out", str(rerun)]) == 0
    ours = pd.read_csv(rerun / "report/reproduction.csv").set_index("arm").published
    board = pd.read_csv(RESULTS / "suite/report/leaderboard.csv").query("task == 'centred'").set_index("arm")
    assert ours.tolist() == pytest.approx(board.score[ours.index].tolist())


def test_reproduce_says_no_to_vad_s_curves_as_cnn_s(rerun, capsys):
    for seed in range(5):
        shutil.copy(rerun / f"vad/seed_{seed}/eval.csv", rerun / f"cnn/seed_{seed}")
    assert main(["reproduce", "--seeds", *"01234", "--out", str(rerun)]) == 1
    assert "disagree with the published runs: cnn." in capsys.readouterr().out


def test_reproduce_says_no_to_pixel_s_curves_as_cnn_s_on_its_own_three_seeds(rerun, capsys):
    for seed in range(3):
        shutil.copy(rerun / f"pixel/seed_{seed}/eval.csv", rerun / f"cnn/seed_{seed}")
    assert main(["reproduce", "--out", str(rerun)]) == 1
    assert "disagree with the published runs: cnn." in capsys.readouterr().out


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("reproduce partner", "choose from centred, "),
        ("reproduce thesis", "no study with published runs"),
        ("reproduce partners --arms spr", "no published run of the arm spr"),
        ("reproduce partners --seeds 7", "no published run of the seed 7; choose from 0, 1"),
        ("reproduce suite --arms vad savi --seeds 0 7", "no published run of the arm savi and the seed 7"),
        ("bench --arms vad --tasks spares", "the suite has spread, centred, cluttered"),
        ("bench --arms vad --tasks mine.py:Team", "team is the name of a built-in task"),
        ("bench --arms vad --tasks a.py:Mine b.py:Mine", "classes of one name"),
        ("bench", "say which arms"),
        ("bench --config partners", "names a task"),
        ("bench --config jaxmarl --arms vad", "vad can't enter spread"),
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
    line = ["bench", "--arms", "state-imitator", "--tasks", "Centred", "--preset", "smoke", "--workers", "1", "--out"]
    done = command(*line, tmp_path)
    assert done.returncode == 0 and done.stderr.startswith("3 to train: about"), done.stderr
    board = pd.read_csv(tmp_path / "report/leaderboard.csv").query("task == 'centred'").set_index("arm")
    assert board.final_normalised[["blind", "expert"]].tolist() == [0, 1]
    assert board.privileged.to_dict() == {"blind": False, "expert": False, "state-imitator": True}
    before = contents(tmp_path / "report")
    assert main(["report", str(tmp_path)]) == 0 and contents(tmp_path / "report") == before


def test_bench_scores_a_task_of_one_s_own_if_it_has_an_expert(root, tmp_path, capsys):
    tasks = [f"{root}/tests/games.py:{name}" for name in ("Taught", "Led")]
    line = [
        "bench",
        "--arms",
        "state",
        "--tasks",
        *tasks,
        "--preset",
        "smoke",
        "--workers",
        "1",
        "--out",
        str(tmp_path),
    ]
    assert main(line) == 0 and "led has no scale" in capsys.readouterr().out
    board = pd.read_csv(tmp_path / "report/leaderboard.csv").set_index(["task", "arm"]).sort_index()
    assert list(board.loc["led"].index) == ["blind", "state"] and "all" not in board.index
    assert board.final_return["taught", "expert"] == 4 and board.final_normalised["taught", "state"] > 0.5


def test_bench_refuses_a_second_version_of_an_arm(store, tmp_path, capsys):
    (tmp_path / "mine.py").write_text("from marl_vad import Reconstruction as Mine")
    arm = f"{tmp_path}/mine.py:Mine"
    (run,) = load_suite(["centred"], settings={"arms": [arm], "seeds": [0]})["centred"].runs
    store(tmp_path / "out/centred", run, lambda _: 0, fingerprints={"agent.loss": "before the edit"})
    assert main(["bench", "--arms", arm, "--tasks", "team", "--out", str(tmp_path / "out")]) == 2
    assert "holds another mine" in capsys.readouterr().err and not (tmp_path / "out/team").exists()


def test_bench_leaves_a_folder_of_version_1_alone(tmp_path, capsys):
    unpack(RESULTS / "suite-1", tmp_path, ["sparse/recon/seed_0"])
    assert main(["bench", "--arms", "vad", "--out", str(tmp_path)]) == 2
    assert "holds runs of version 1" in capsys.readouterr().err and not (tmp_path / "centred").exists()


def test_compare_with_no_flags_runs_what_reproduce_tests(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    names = [f"centred/{arm}/seed_{seed}" for arm in ("state", "pixel", "cnn", "vad") for seed in range(3)]
    unpack(RESULTS / "suite", Path("runs"), names)
    Path("runs/centred").rename("runs/quick")
    assert main(["compare"]) == main(["reproduce"]) == 0
    assert capsys.readouterr().err.count("12 of 12 runs are already finished") == 2


@pytest.mark.parametrize("spelled", ["mine.py:Mine-cnn", "mine.py:Mine-CNN", "mine-cnn=mine.py:Mine-cnn"])
def test_a_loss_of_one_s_own_goes_on_an_encoder_as_a_built_in_one_does(spelled, tmp_path):
    (tmp_path / "mine.py").write_text("from marl_vad import Reconstruction as Mine")
    (tmp_path / "study.toml").write_text(f'arms = ["{spelled}"]\nseeds = [0]')
    (run,) = load_suite(["centred"], config=tmp_path / "study.toml")["centred"].runs
    assert (run.arm, run.agent.loss, run.encoder.kind) == ("mine-cnn", f"{tmp_path}/mine.py:Mine", "convnet")


@pytest.mark.parametrize("task", TASKS)
def test_every_task_ships_a_whole_trained_agent(task):
    folder = RunFolder(shipped_agent(Path(task)))
    assert folder.playable(RunConfig).task == task
    assert Checkpoints(folder.checkpoints).load()["updates"] == folder.record()["updates"]
