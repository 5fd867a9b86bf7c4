import math
import shutil

import pytest

from marl_vad.cli.main import main
from marl_vad.config.files import read_toml
from marl_vad.config.suite import SEEDS, TUNING_TASKS
from marl_vad.encoders.attention import LearnedSlots
from marl_vad.launch.tuning import Search, next_round
from marl_vad.storage.folder import RunFolder
from marl_vad.studies.entries import load_suite
from marl_vad.tasks.spread import Partners

BEST_RATE = float(f"{3 * LearnedSlots.settings(Partners, 0)['ppo']['encoder_rate']:.2g}")


def made_up(run):
    """The best weight is a hundredth of the usual, and the best rate three times it."""
    if not run.sees_pixels:
        return float(run.arm == "expert")
    weight = getattr(run.ppo, "loss_weight", 0.01)
    return 1 - abs(math.log10(run.ppo.encoder_rate / BEST_RATE)) / 4 - abs(math.log10(weight / 0.01)) / 4


def trainer(store, trained):
    def train(suite, home):
        for task, study in suite.items():
            for run in (run for run in study.runs if not RunFolder.of(home / task, run).finished()):
                trained.append(run)
                store(home / task, run, lambda _, run=run: made_up(run), fingerprints={"agent.loss": "a"})

    return train


@pytest.fixture(scope="module")
def tuned(store, tmp_path_factory):
    out, trained = tmp_path_factory.mktemp("tuned"), []
    (out / "mine.py").write_text("from marl_vad import Reconstruction as Mine")

    train = trainer(store, trained)
    search, arms = Search(None, None, [100], 6, out, train), ["pixel", f"{out}/mine.py:Mine"]
    first = search.run(arms)
    count = len(trained)
    search.run(arms[:1])
    assert read_toml(out / "tuned.toml")["arms"] == ["pixel", "mine"]
    assert search.run(arms).equals(first) and len(trained) == count, "a second search trains nothing"
    train(load_suite(None, None, out / "tuned.toml", {"arms": ["mine"], "seeds": list(SEEDS[:5])}), out)
    return out, first, trained[:count]


def test_every_arm_gets_six_trials_on_the_tuning_tasks_and_bench_takes_the_best(tuned):
    out, trials, trained = tuned
    assert trials.arm.value_counts().to_dict() == {"mine": 6, "pixel": 6}
    assert len(trained) == (6 + 6 + 2) * 3 and {(run.task, run.seed) for run in trained} == {
        (t, 100) for t in TUNING_TASKS
    }
    pixel, mine = load_suite(["overcooked"], None, out / "tuned.toml", {"seeds": [0]})["overcooked"].runs
    assert (mine.arm, mine.agent.loss) == ("mine", f"{out}/mine.py:Mine")
    assert (mine.ppo.encoder_rate, mine.ppo.loss_weight, pixel.ppo.encoder_rate) == (BEST_RATE, 0.01, BEST_RATE)


def test_arms_from_two_files_are_entered_from_one_folder_as_they_were_tuned(store, tmp_path):
    trained, files = [], {"a": 'encoder.kind = "keypoints"\ndefine.a.like = "curl"', "b": 'define.b.like = "recon"'}
    for name, text in files.items():
        (tmp_path / "study.toml").write_text(f'arms = ["{name}"]\n{text}')
        Search(None, tmp_path / "study.toml", [100], 1, tmp_path, trainer(store, trained)).run(None)
    entered = load_suite(["centred"], None, tmp_path / "tuned.toml", {"seeds": [100]})["centred"].runs
    assert [(run.agent.loss, run.encoder.kind == "keypoints") for run in entered] == [("curl", True), ("recon", False)]
    assert all(run.model_copy(update={"arm": f"{run.arm}.trial-0"}) in trained for run in entered)


def test_a_file_s_shared_setting_goes_to_the_arms_that_have_it(store, tmp_path):
    (tmp_path / "study.toml").write_text('arms = ["pixel", "vad"]\nvad.elbo_weight = 0.07')
    Search(None, tmp_path / "study.toml", [100], 1, tmp_path, trainer(store, [])).run(None)
    pixel, vad = load_suite(["recipe"], None, tmp_path / "tuned.toml", {"seeds": [0]})["recipe"].runs
    assert (pixel.agent.loss, vad.vad.elbo_weight) == ("none", 0.07)


@pytest.mark.parametrize("sweep", ["sweep", "define.vad.sweep"])
def test_a_sweep_is_refused_at_once(tmp_path, capsys, sweep):
    (tmp_path / "study.toml").write_text(f'arms = ["vad"]\n{sweep}.vad.elbo_weight = [0.1, 1.0]')
    assert main(["tune", "--config", str(tmp_path / "study.toml"), "--out", str(tmp_path / "out")]) == 2
    assert "has a sweep" in capsys.readouterr().err and not (tmp_path / "out").exists()


def test_an_entry_whose_code_changed_after_its_trials_is_not_what_was_tuned(tuned, tmp_path, capsys):
    shutil.copytree(tuned[0], out := tmp_path / "copy")
    for path in out.glob("tuning/*/mine.trial-*/seed_100"):
        RunFolder(path).write_record(RunFolder(path).record() | {"fingerprints": {"agent.loss": "an older one"}})
    assert main(["verify", str(out)]) == 1 and "no trial had its settings and code" in capsys.readouterr().out


def test_verify_passes_a_whole_entry_and_names_each_breach(tuned, tmp_path, capsys):
    assert main(["verify", str(tuned[0])]) == 0
    shutil.copytree(tuned[0], out := tmp_path / "copy")
    shutil.rmtree(out / "smax/mine/seed_4")
    shutil.copytree(out / "tuning/centred/mine.trial-0/seed_100", out / "tuning/spread/mine.trial-6/seed_3")
    for trial in out.glob("tuning/*/mine.trial-1"):
        shutil.rmtree(trial / "seed_100")
        (trial / "seed_100").mkdir()
    for path in out.glob("spread/mine/*/config.toml"):
        path.write_text(path.read_text().replace("loss_fade = 0.0", "loss_fade = 0.5"))
    assert main(["verify", str(out)]) == 1
    said = capsys.readouterr().out
    for fault in (
        "lacks the seeds 4 of smax",
        "7 trials",
        "published seed",
        "spread, which is held out",
        "ppo.loss_fade",
    ):
        assert fault in said
    assert "no trial had its settings" in said


def test_the_search_spreads_along_the_weight_and_then_steps_around_the_best():
    centre, factors, tried = {"weight": 2.0, "rate": 1.0}, {"weight": 10.0, "rate": 4.0}, []
    rounds = []
    for scores in ([0.1, math.nan, 0.5, 0.2], [0.4, 0.6], [0, 0]):
        rounds.append(next_round(centre, factors, tried))
        tried += zip(rounds[-1], scores, strict=True)
    assert [[tuple(trial.values()) for trial in own] for own in rounds] == [
        [(2, 1), (20, 1), (0.2, 1), (0.02, 1)],
        [(0.2, 4), (0.2, 0.25)],
        [(0.63, 0.25), (0.063, 0.25)],
    ]


def test_an_entry_that_runs_a_later_seed_may_skip_no_earlier_one(tuned, store, tmp_path, capsys):
    shutil.copytree(tuned[0], out := tmp_path / "copy")
    trainer(store, [])(load_suite(None, None, out / "tuned.toml", {"arms": ["mine"], "seeds": [6]}), out)
    assert main(["verify", str(out)]) == 1 and "lacks the seeds 5 of spread" in capsys.readouterr().out
