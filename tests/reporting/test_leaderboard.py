import shutil

import pandas as pd
import pytest

from marl_vad import UsageError, write_report
from marl_vad.config.parts import LOSSES
from marl_vad.reporting import report as reporting
from marl_vad.storage.packed import pack, unpack
from marl_vad.storage.protocol import check_entries
from marl_vad.studies import shipped
from marl_vad.studies.entries import load_suite, with_references

RESULTS = shipped.RESULTS
ENDS = {"centred": (-14, -8), "spread": (0, 10)}


def config(task, arm, seed, **changes):
    return load_suite([task], settings={"arms": [arm], "seeds": [seed]} | changes)[task].runs[0]


def enter(store, out, arm, score, seeds=range(3), tasks=ENDS, facts=None, **changes):
    """`score` takes the task, the seed and the share of the steps."""
    for task in tasks:
        low, high = ENDS[task]
        for seed in seeds:
            returns = lambda x, task=task, seed=seed, low=low, high=high: low + (high - low) * score(task, seed, x)  # noqa: E731
            store(out / task, config(task, arm, seed, **changes), returns, **facts or {})


@pytest.fixture(scope="module")
def published(store, tmp_path_factory):
    out = tmp_path_factory.mktemp("published")
    enter(store, out, "blind", lambda task, seed, x: 0, range(10))
    enter(store, out, "expert", lambda task, seed, x: 1, range(10))
    enter(store, out, "pixel", lambda task, seed, x: seed / 100, range(10))
    enter(store, out, "reward", lambda task, seed, x: seed / 100 + 0.1 + 0.1 * (-1) ** seed, range(10))
    pack(out, (home := tmp_path_factory.mktemp("packed")) / "suite")
    shutil.copy(RESULTS / "suite/study.toml", home / "suite")
    (home / "suite-1").symlink_to(RESULTS / "suite-1")
    return home


@pytest.fixture(scope="module")
def unmoved(published, store, tmp_path_factory):
    """Whether a report has the published rows as they are beside an entry that changes nothing."""
    rows = []

    def check(report):
        if not rows:
            enter(store, out := tmp_path_factory.mktemp("plain"), "savi", lambda *_: 0, [0])
            rows.append(write_report([out]).summary)
        arms = ["expert", "reward", "pixel", "blind"]
        before, after = (own[own.arm.isin(arms)].reset_index(drop=True) for own in (rows[0], report.summary))
        pd.testing.assert_frame_equal(*(own.filter(regex="^(?!shared)") for own in (before, after)), check_like=True)
        assert after.lead_is_real[1], "reward's t is 3: real among the 3 published leads only just"

    return check


@pytest.fixture(autouse=True)
def beside_it(published, monkeypatch):
    monkeypatch.setattr(shipped, "RESULTS", published)


@pytest.fixture
def quick(monkeypatch):
    for name in ("draw_strengths", "draw_aggregates", "draw_profiles"):
        monkeypatch.setattr(reporting, name, lambda *arguments: None)


def test_scores_leads_and_files(store, tmp_path):
    """A ramp from 0 to 1 has the mean 0.525 over its 20 evaluations, and 0.975 over the last two."""
    enter(store, tmp_path, "vad", lambda task, seed, x: (x if task == "spread" else 0.2) + seed / 100)
    report = write_report([tmp_path])
    board = pd.read_csv(tmp_path / "report/leaderboard.csv").set_index(["arm", "task"])
    assert board.score["vad"].to_dict() == pytest.approx({"all": 0.3725, "centred": 0.21, "spread": 0.535})
    assert board.final_normalised["vad", "spread"] == pytest.approx(0.985)
    assert board.score_high["vad", "centred"] == pytest.approx(0.21 + 4.303 * 0.01 / 3**0.5, abs=1e-5)
    own = board.loc["vad", "all"]
    assert own.score_held_out == pytest.approx(0.535)
    assert own.lead == pytest.approx(0.3625), "over pixel's first three seeds, not over its ten"
    assert (own.baseline, own.lead_is_real, own.provisional, own.seconds) == ("pixel", True, True, 10)
    ranks = report.summary[:5].set_index("arm")["rank"].fillna(0)
    assert list(ranks.items()) == [("expert", 1), ("reward", 2), ("pixel", 3), ("blind", 4), ("vad", 0)]
    assert "pixel learns next to nothing" in report.digest
    assert f"-- & vad (provisional) & {own.encoder} & 3 & 0.37" in (report.folder / "leaderboard.tex").read_text()
    assert len(list(report.folder.glob("*.pdf"))) == len(list(report.folder.glob("*.png"))) == 3


def test_later_seeds_sharpen_a_lead_and_move_no_score(store, tmp_path, quick):
    """vad is 0.01 behind pixel on seeds 0 to 4, whose mean is 0.02, and 0.21 ahead on the luckier 5 to 9."""
    enter(store, tmp_path, "vad", lambda task, seed, x: seed / 100 + (0.21 if seed > 4 else -0.01), range(10))
    enter(store, tmp_path, "recon", lambda task, seed, x: seed / 100, range(5, 10))
    report = write_report([tmp_path])
    for _, rows in report.summary.groupby("task"):
        own = rows.set_index("arm").loc[["pixel", "vad", "recon"]]
        assert [*own.score, *own.final_normalised] == pytest.approx([0.02, 0.01, 0.07] * 2)
        assert (own.seeds.tolist(), own.paired_seeds.tolist()) == ([5, 5, 5], [10, 10, 5])
        assert own.lead["vad"] == pytest.approx(0.1)
    assert "| pixel (n = 10) |" in report.digest and "a lead is on all n" in report.digest


def test_later_seeds_of_blind_do_not_move_the_scale(store, tmp_path, quick):
    returns = {"blind": lambda seed: 10 * (seed > 4), "expert": lambda seed: 20, "vad": lambda seed: 5}
    for run in load_suite(["spread"], "smoke", settings={"arms": list(returns), "seeds": [*range(10)]})["spread"].runs:
        store(tmp_path / "spread", run, lambda _, run=run: returns[run.arm](run.seed))
    assert write_report([tmp_path]).summary.query("arm == 'vad'").score.tolist() == [0.25, 0.25]


def test_a_gain_over_blind_is_given_only_on_request(store, tmp_path, quick):
    enter(store, tmp_path, "cnn", lambda *_: 0.5, tasks=["centred"])
    plain, asked = (
        write_report([tmp_path], baseline=baseline).summary.set_index(["arm", "task"]).loc["cnn", "centred"]
        for baseline in (None, "blind")
    )
    assert plain.baseline == asked.baseline == "blind" and pd.isna(plain.final_gain)
    assert asked.final_gain == pytest.approx(3 / 14)


def test_an_arm_costs_the_mean_over_tasks_of_its_fastest_seed(store, tmp_path, quick):
    for task, seed, seconds in (("centred", 0, 9), ("centred", 1, 99), ("spread", 0, 59), ("spread", 1, 29)):
        enter(store, tmp_path, "vad", lambda *_: 1, [seed], [task], {"train_seconds": seconds})
    assert write_report([tmp_path]).summary.query("arm == 'vad'").seconds.tolist() == [20, 30, 10]


def test_arms_baseline_and_until_choose_the_rows_the_reference_and_the_budget(store, tmp_path, quick):
    enter(store, tmp_path, "vad", lambda task, seed, x: x, tasks=["spread"])
    board = write_report([tmp_path], baseline="expert", arms=["VAD"], until=208_000).summary.set_index(["arm", "task"])
    assert set(board.index.get_level_values("arm")) == {"vad", "expert"}
    assert board.lead["vad", "all"] == pytest.approx(0.275 - 1)
    with pytest.raises(UsageError, match="no runs of vda to report; choose from expert"):
        write_report([tmp_path], arms=["vda"])


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"total_steps": 83_200}, "env_steps is 83200, not 416000"),
        ({"facts": {"task_version": 7}}, "version.task is 7, not 1"),
        ({"cover_radius": 0.2}, "cover_radius is 0.2, not None"),
        ({"algorithm": "mappo"}, "algorithm is mappo"),
        ({"eval_episodes": 8}, "eval_episodes is 8"),
    ],
)
def test_a_run_off_the_protocol_is_named_and_kept_off(store, tmp_path, quick, changes, cause):
    enter(store, tmp_path, "vad", lambda *_: 1, [0], ["spread"], **changes)
    with pytest.raises(UsageError, match=cause):
        write_report([tmp_path])
    enter(store, tmp_path, "recon", lambda *_: 1, [0], ["spread"])
    report = write_report([tmp_path])
    assert cause in report.digest and "vad" not in set(report.summary.arm)


def test_published_rows_never_move(store, tmp_path, quick, unmoved):
    """Not for arms with their names, nor for the larger number of leads."""
    (tmp_path / "mine.py").write_text("from marl_vad import Reconstruction as Reward")
    for arm, score in (("blind", -1), ("pixel", 0.3), (f"{tmp_path}/mine.py:Reward", 0.5)):
        enter(store, tmp_path, arm, lambda *_, score=score: score)
    unmoved(report := write_report([tmp_path]))
    own = report.summary.query("task == 'all'").set_index("arm")
    assert own.score[["blind.yours", "pixel.yours", "reward.yours"]].tolist() == pytest.approx([-1, 0.3, 0.5])
    assert (own.baseline["reward.yours"], own.lead["reward.yours"]) == ("pixel", pytest.approx(0.49))


def test_a_loss_that_fails_on_a_whole_task_gains_nothing_by_it(store, tmp_path, quick, unmoved):
    failure = {"status": "failed", "error": "loss turned NaN or infinite at step 832"}
    enter(store, tmp_path, "vad", lambda *_: 0.8, tasks=["centred"])
    enter(store, tmp_path, "vad", lambda task, seed, x: float("nan") if x else -0.1, tasks=["spread"], facts=failure)
    unmoved(report := write_report([tmp_path]))
    own = pd.read_csv(report.folder / "leaderboard.csv").set_index(["arm", "task"]).loc["vad", "all"]
    assert (own.score, own.failed_seeds, own.seconds) == (pytest.approx(0.35), 3, 10)
    assert "vad (3 failed, provisional)" in (report.folder / "leaderboard.tex").read_text()


@pytest.mark.parametrize("fault", ["unfinished", "edited"])
def test_an_arm_that_is_not_whole_has_no_suite_score(store, tmp_path, quick, unmoved, fault):
    facts = {"fingerprints": {"agent.loss": "a"}}
    changed = {"status": "running"} if fault == "unfinished" else {"fingerprints": {"agent.loss": "b"}}
    enter(store, tmp_path, "vad", lambda *_: 0.5, tasks=["centred"], facts=facts)
    enter(store, tmp_path, "vad", lambda *_: 0.5, tasks=["spread"], facts=facts | changed)
    unmoved(report := write_report([tmp_path]))
    own = report.summary[report.summary.arm == "vad"]
    assert "all" not in set(own.task) and own["rank"].isna().all() and "vad has no suite score" in report.digest


def test_what_built_in_parts_take_from_each_task_is_no_breach_but_an_arm_s_own_change_is():
    arms = [*(loss for loss in LOSSES.names if loss != "imitation"), "vad-tracker", "drq-cnn", "keypoints"]
    suite = load_suite(["spread", "smax"], settings={"arms": arms, "seeds": [0]})
    assert [study.runs[arms.index("drq")].drq.shift for study in suite.values()] == [4, 2]
    check_entries(suite, None)
    suite |= load_suite(["smax"], settings={"arms": ["drq"], "seeds": [0], "drq": {"weight": 5.0}})
    with pytest.raises(UsageError, match=r"drq can't enter, as its runs differ in drq\.weight from task to task"):
        check_entries(suite, None)


def test_a_loss_leads_only_an_arm_that_differs_in_nothing_else(store, tmp_path, quick):
    wide = {"encoder": {"cnn_width": 64}}
    enter(store, tmp_path, "vad", lambda *_: 0.5, **wide)
    report = write_report([tmp_path])
    assert report.summary.query("arm == 'vad'").lead.isna().all() and "encoder.cnn_width = 64, not" in report.digest
    enter(store, tmp_path, "wide", lambda *_: 0.4, define={"wide": wide})
    own = write_report([tmp_path]).summary.query("arm == 'vad'")
    assert set(own.baseline) == {"wide"} and own.lead.tolist() == pytest.approx([0.1] * 3)


def test_a_preset_s_folder_stands_alone_and_is_raw_where_no_expert_leads(store, tmp_path, quick):
    for run in load_suite(["spread"], "smoke", settings={"arms": ["blind", "expert", "vad"]})["spread"].runs:
        store(tmp_path / "spread", run, lambda _, run=run: 3.0 * (run.arm == "vad"))
    report = write_report([tmp_path])
    assert report.summary.set_index("arm").score.to_dict() == {"vad": 3, "blind": 0, "expert": 0}
    assert all(words in report.digest for words in ("preset smoke", "| Mean return |", "spread has no scale"))


def test_a_loss_with_a_table_of_its_own_is_admitted_and_has_a_lead(store, tmp_path, quick):
    (tmp_path / "mine.py").write_text(
        "from marl_vad import AuxiliaryLoss, Settings\n"
        "class Own(Settings):\n    settings_table = 'mine'\n    weight: float = 2.0\n"
        "class Mine(AuxiliaryLoss):\n    config: Own = Own()\n"
    )
    enter(store, tmp_path, f"{tmp_path}/mine.py:Mine", lambda *_: 0.5, mine={"weight": 3.0})
    assert write_report([tmp_path]).summary.query("arm == 'mine'").lead.tolist() == pytest.approx([0.49] * 3)


def test_a_privileged_loss_is_marked_and_has_a_lead_but_no_rank(store, tmp_path, quick):
    enter(store, tmp_path, "liam", lambda *_: 0.5, facts={"privileged": True})
    report = write_report([tmp_path])
    own = report.summary.query("arm == 'liam'")
    assert own["rank"].isna().all() and own.lead.tolist() == pytest.approx([0.49] * 3)
    assert "liam (privileged" in report.digest


def test_another_task_has_its_own_scale_and_baseline_and_is_in_no_suite_score(store, tmp_path, quick, unmoved):
    enter(store, tmp_path, "vad", lambda *_: 0.5)
    (study,) = load_suite(["sparse"], settings={"arms": ["vad", "vad-cnn"]}).values()
    returns = {"blind": 2, "expert": 12, "pixel": 3, "cnn": 5, "vad": 11, "vad-cnn": 4}
    for run in with_references(study, None).runs:
        store(tmp_path / "sparse", run, lambda _, run=run: returns[run.arm])
    report = write_report([tmp_path])
    board = report.summary.set_index(["task", "arm"])
    assert board.score["all", "vad"] == pytest.approx(0.5) and "IPPO on sparse" in report.digest
    assert board.score["sparse"].to_dict() == pytest.approx({arm: (own - 2) / 10 for arm, own in returns.items()})
    assert board.lead["sparse"][["vad", "vad-cnn"]].tolist() == pytest.approx([0.8, -0.1])


def test_runs_of_version_1_stand_among_their_own_and_never_beside_version_2(store, tmp_path, quick):
    unpack(RESULTS / "suite-1", tmp_path, ["spread/recon/", "sparse/recon/"])
    report = write_report([tmp_path])
    scores = report.summary.query("task == 'sparse'").set_index("arm").score
    assert "version 1" in report.digest and scores["recon.yours"] == scores["recon"] == pytest.approx(0.23, abs=0.005)
    enter(store, tmp_path, "vad", lambda *_: 0.5)
    report = write_report([tmp_path])
    assert "recon" not in set(report.summary.arm) and "it is of version 1 of the suite" in report.digest
