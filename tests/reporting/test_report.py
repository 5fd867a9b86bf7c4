import errno
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from marl_vad import UsageError, load_results, write_report
from marl_vad.cli.main import main
from marl_vad.legacy.formats import FORMAT_VERSION
from marl_vad.reporting.figures import draw_curves
from marl_vad.storage.folder import RunFolder
from marl_vad.storage.packed import unpack
from marl_vad.studies.shipped import RESULTS

FAILURE = {"error": "loss turned NaN or infinite at step 416", "steps_per_update": 208, "updates": 8}


@pytest.fixture
def store(smoke):
    """Write a run whose return is `level` throughout."""

    def write(out, arm, seed, level, status="finished", algorithm="ippo", facts=None, **changes):
        config = smoke(arm, seed, **changes).model_copy(update={"algorithm": algorithm})
        folder, steps = RunFolder.of(out, config), np.linspace(0, config.env_steps, 9).astype(int)
        folder.path.mkdir(parents=True)
        folder.write_config(config)
        folder.write_record({"status": status, "env_steps": config.env_steps} | (facts or {}))
        folder.append("eval.csv", {"env_steps": steps, "return_mean": [level] * 9, "return_agent_0": [level] * 9})
        return folder.path

    return write


@pytest.fixture
def undrawn(monkeypatch):
    """Figures take most of a report's time."""
    monkeypatch.setattr(Figure, "savefig", lambda figure, path, **options: Path(path).touch())


def test_two_folders_make_one_comparison(tmp_path, store):
    for seed, (pixel, vad) in enumerate([(-20, -18.1), (-21, -19), (-22, -19.9)]):
        store(tmp_path / "a", "pixel", seed, pixel)
        store(tmp_path / "b", "vad", seed, vad)
    report = write_report([tmp_path / "a", tmp_path / "b"])
    summary = pd.read_csv(tmp_path / "a/report/summary.csv")
    assert summary.final_return_low[0] == pytest.approx(-21 - 4.302653 / 3**0.5)
    page = (report.folder / "report.md").read_text()
    assert "vad is ahead of pixel (lead +2.00 [+1.75, +2.25]" in page and "per agent" in page
    assert {"curves.png", "agents.png"} < {path.name for path in report.folder.iterdir()}
    exported = json.loads((report.folder / "marl_eval.json").read_text())["MPE"]["simple_spread"]["vad"]["seed_1"]
    assert exported["step_8"] == {"step_count": 1664, "return": [-19]} and exported["absolute_metrics"] == {
        "return": [-19]
    }


@pytest.mark.parametrize(("seeds", "words"), [(3, "These runs can't tell vad"), (1, "One seed can't tell vad")])
def test_no_difference_is_claimed_without_an_interval_above_zero(tmp_path, store, undrawn, seeds, words):
    for seed in range(seeds):
        store(tmp_path, "pixel", seed, -20)
        store(tmp_path, "vad", seed, -17 - 2 * seed)
    report = write_report([tmp_path])
    assert words in report.digest and report.summary.final_return_low.isna().all() == (seeds == 1)


def test_a_run_of_an_older_format_is_like_one_of_today_s(tmp_path, store, undrawn):
    unpack(RESULTS / "suite-1", tmp_path, ["partners/vad/seed_0", "partners/vad/seed_1"])
    folder = RunFolder(tmp_path / "partners/vad/seed_1")
    folder.write_settings({"format_version": FORMAT_VERSION} | folder.config().model_dump(exclude_none=True))
    assert write_report([tmp_path / "partners"]).summary.seeds.tolist() == [2]


def test_odd_seeds_are_named_and_never_averaged_in(tmp_path, store, undrawn):
    store(tmp_path, "vad", 0, 0, ppo={"gamma": 0.5})
    store(tmp_path, "vad", 1, -10)
    store(tmp_path, "vad", 2, -12)
    store(tmp_path, "vad", 3, 0, status="running")
    (store(tmp_path, "vad", 4, 0) / "eval.csv").write_text("env_steps,return_mean\n0,0\n")
    (store(tmp_path, "vad", 5, 0) / "run.json").write_text("{")
    store(tmp_path / "again", "vad", 1, 0)
    report = write_report([tmp_path, tmp_path / "again"])
    assert report.summary[["seeds", "final_return"]].values.tolist() == [[2, -11]]
    lines = (report.folder / "report.md").read_text().splitlines()
    for seed, why in [
        (0, "ppo.gamma is 0.5"),
        (3, "unfinished"),
        (4, "missing"),
        (5, "damaged"),
        (1, "same seed"),
    ]:
        assert any(f"seed_{seed}`:" in line and why in line for line in lines)


def test_arms_with_unequal_settings_say_so(tmp_path, store, undrawn):
    store(tmp_path, "pixel", 0, -20)
    store(tmp_path, "vad", 0, -10, ppo={"epochs": 9})
    store(tmp_path, "savi", 0, -10, total_steps=3328)
    report = write_report([tmp_path], baseline="pixel")
    assert "It also differs in `ppo.epochs = 9, not 2`" in report.digest
    assert report.summary.set_index("arm").final_gain.dropna().to_dict() == {"vad": 0.5}


def test_algorithms_are_compared_side_by_side(tmp_path, store, undrawn):
    for algorithm, level in (("ippo", -10), ("vdn", -20)):
        store(tmp_path / algorithm, "pixel", 0, level, algorithm=algorithm)
        store(tmp_path / algorithm, "vad", 0, -5, algorithm=algorithm)
    summary = write_report([tmp_path / "ippo", tmp_path / "vdn"], tmp_path / "both").summary
    assert summary[summary.arm == "vad"].set_index("algorithm").final_gain.to_dict() == {
        "ippo": 0.5,
        "vdn": 0.75,
    }


@pytest.mark.parametrize(
    "save",
    [
        lambda text: (text.replace("\n", "\r\n") + ",,\r\n\r\n").encode("utf-8-sig"),
        lambda text: text.replace(",", ";").replace(".", ",").replace("1664", "1.664").encode(),
        lambda text: ("Résultats\n\n" + text.replace(",", "\t").upper()).encode("utf-16"),
        lambda text: text.rstrip().encode(),
        lambda text: text.replace("\n", ",checked\n").encode(),
    ],
)
def test_an_eval_file_saved_by_a_spreadsheet_reads_the_same(tmp_path, store, undrawn, save):
    path = store(tmp_path, "vad", 0, -7.5) / "eval.csv"
    path.write_bytes(save(path.read_text()))
    assert write_report([tmp_path]).summary.final_return.tolist() == [-7.5]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("416,-7,-7\n624,-7,-7\n", "", "is missing 2 of its 9 rows, the first at step 416"),
        ("416,-7", "416,#VALUE!", "row 4, column return_mean: '#VALUE!' is not a plain number"),
        ("416,-7", "416,", "is missing its return_mean at step 416"),
    ],
)
def test_a_damaged_curve_is_named_and_left_out(tmp_path, store, undrawn, old, new, cause):
    store(tmp_path, "vad", 0, -5)
    path = store(tmp_path, "vad", 1, -7) / "eval.csv"
    path.write_text(path.read_text().replace(old, new))
    report = write_report([tmp_path])
    assert report.summary.final_return.tolist() == [-5] and cause in report.digest


def test_a_curve_that_has_lost_an_agent_s_column_is_left_out(tmp_path, store, undrawn):
    store(tmp_path, "vad", 0, -5)
    store(tmp_path, "vad", 1, -7, facts={"last_evaluation": {"return_agent_0": -7, "return_agent_1": -7}})
    report = write_report([tmp_path])
    assert report.summary.final_return.tolist() == [-5] and "is missing its return_agent_1" in report.digest


def test_rows_in_another_order_give_the_same_report(tmp_path, store, undrawn, contents):
    path = store(tmp_path, "vad", 0, -7) / "eval.csv"
    before = contents(write_report([tmp_path]).folder)
    pd.read_csv(path)[::-1].to_csv(path, index=False)
    assert contents(write_report([tmp_path]).folder) == before


def test_a_loss_gets_no_verdict_beside_another_encoder_unless_that_is_asked_for(tmp_path, store, undrawn, capsys):
    for seed in range(3):
        store(tmp_path, "pixel", seed, -20 - seed, encoder={"kind": "keypoints"})
        store(tmp_path, "spr", seed, -10 - seed / 2)
    report = write_report([tmp_path])
    assert "no verdict on spr" in report.digest and "not keypoints`" in report.digest
    assert report.digest.count("`encoder.") == 1
    assert "ahead" not in report.digest and report.summary.lead.isna().all()
    assert main(["report", str(tmp_path), "--baseline", "pixel"]) == 0
    claims = [line for line in capsys.readouterr().out.splitlines() if "spr is ahead of pixel" in line]
    assert len(claims) == 1 and all("encoder.kind" in line for line in claims)


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"total_steps": 3328}, "env_steps = 3328"),
        ({"num_agents": 4}, "num_agents = 4"),
        ({"facts": {"versions": {"jaxmarl": "9"}}}, "version.jaxmarl = 9"),
    ],
)
def test_one_arm_on_two_tasks_has_a_section_each(tmp_path, store, undrawn, changes, said):
    store(tmp_path / "a", "vad", 0, -5, facts={"versions": {"jaxmarl": "1"}})
    store(tmp_path / "b", "vad", 0, -7, **changes)
    report = write_report([tmp_path / "a", tmp_path / "b"])
    assert report.summary.final_return.tolist() == [-5, -7] and report.summary.comparison.is_unique
    assert said in report.digest and "Left out" not in report.digest


def test_an_arm_without_frames_stays_beside_arms_that_draw_theirs_otherwise(tmp_path, store, undrawn):
    store(tmp_path, "blind", 0, -30)
    store(tmp_path, "pixel", 0, -20, render={"view": 2.0})
    assert write_report([tmp_path]).summary.final_gain[0] == -0.5


def test_seeds_of_other_code_are_not_averaged_in(tmp_path, store, undrawn):
    for seed, digest in enumerate("aab"):
        store(tmp_path, "vad", seed, -seed, facts={"fingerprints": {"agent.loss": digest}})
    report = write_report([tmp_path])
    assert report.summary.final_return.tolist() == [-0.5] and "agent.loss.hash is b, not a" in report.digest


def test_gains_are_also_given_on_the_seeds_that_all_arms_ran(tmp_path, store, undrawn):
    for seed, vad in enumerate([-10, -10, -18, -18]):
        store(tmp_path, "pixel", seed, -20)
        store(tmp_path, "vad", seed, vad)
        if seed < 2:
            store(tmp_path, "recon", seed, -12)
    report = write_report([tmp_path])
    assert "Arms ran different seeds" in report.digest
    assert report.summary[["final_gain", "shared_final_gain"]].values[1:].tolist() == [[0.3, 0.5], [0.4, 0.4]]
    exported = json.loads((report.folder / "marl_eval.json").read_text())["MPE"]["simple_spread"]
    assert [list(runs) for runs in exported.values()] == [["seed_0", "seed_1"]] * 3
    steps = [step.get("step_count") for step in exported["vad"]["seed_0"].values()]
    assert steps == [*range(208, 1665, 208), None]


def test_a_competitive_game_is_judged_on_the_side_under_test(tmp_path, store, undrawn):
    for arm, chaser, both_sides in (("pixel", 10, 5), ("vad", 15, 1)):
        path = store(tmp_path, arm, 0, chaser, facts={"cooperative": False}) / "eval.csv"
        pd.read_csv(path).assign(return_mean=both_sides).to_csv(path, index=False)
    report = write_report([tmp_path])
    assert report.summary.final_gain[1] == 0.5 and "that of agent 0" in report.digest


def test_an_older_run_that_did_not_record_its_game_s_two_sides_is_judged_on_its_own(tmp_path):
    unpack(RESULTS / "suite-1", tmp_path, ["partners/blind/seed_0"])
    folder = RunFolder(tmp_path / "partners/blind/seed_0")
    folder.write_settings(folder.stored_settings() | {"env": "simple_tag"})
    assert load_results(tmp_path).return_mean.tolist() == pd.read_csv(folder.path / "eval.csv").return_agent_0.tolist()


def test_several_agents_under_test_are_judged_on_their_mean(tmp_path, store, undrawn):
    path = store(tmp_path, "vad", 0, 10, facts={"cooperative": False}, pixel_agents=[0, 2]) / "eval.csv"
    pd.read_csv(path).assign(return_agent_1=-30, return_agent_2=20, return_mean=0).to_csv(path, index=False)
    assert write_report([tmp_path]).summary.score.tolist() == [15]


@pytest.mark.parametrize(("returns", "kept"), [([-20, -4], [-4] + [-20] * 7), ([-4, -28], [-28] * 8), ([], [-30] * 8)])
def test_a_seed_that_fails_counts_and_is_marked_everywhere(tmp_path, store, monkeypatch, returns, kept):
    figures = []
    monkeypatch.setattr(Figure, "savefig", lambda figure, path, **options: figures.append(figure) or Path(path).touch())
    store(tmp_path, "pixel", 0, -30)
    store(tmp_path, "vad", 0, -10)
    path = store(tmp_path, "vad", 1, np.nan, "failed", facts=FAILURE) / "eval.csv"
    curve = pd.read_csv(path)[: len(returns) + 1].assign(return_mean=[*returns, np.nan])
    curve.to_csv(path, index=False, na_rep="nan")
    store(tmp_path, "vad", 2, 0, "failed", facts={"error": "can't write: No space left on device"})
    report = write_report([tmp_path])
    row = pd.read_csv(report.folder / "summary.csv").set_index("arm").loc["vad"]
    assert (row.seeds, row.failed_seeds, row.score) == (2, 1, (np.mean(kept) - 10) / 2)
    assert all("vad (1 failed)" in (report.folder / name).read_text() for name in ("report.md", "summary.tex"))
    assert all(figure.legends[0].texts[1].get_text() == "vad (1 failed)" for figure in figures)
    assert "at step 416" in report.digest and "unfinished: can't write" in report.digest


def test_baseline_arms_and_until_choose_the_reference_the_rows_and_the_budget(tmp_path, store, undrawn):
    for arm, slope, steps in (("pixel", 1, 1664), ("vad", 2, 1664), ("recon", 3, 3328), ("spr", 4, 1664)):
        path = store(tmp_path, arm, 0, 0, total_steps=steps) / "eval.csv"
        pd.read_csv(path).assign(return_mean=lambda rows: slope * rows.env_steps).to_csv(path, index=False)  # noqa: B023
    assert main(["report", str(tmp_path), "--baseline", "VAD", "--arms", "recon", "--until", "1.1e3"]) == 0
    summary = pd.read_csv(tmp_path / "report/summary.csv")
    assert summary[["arm", "final_return"]].values.tolist() == [["vad", 2 * 832], ["recon", 3 * 832]]
    page = (tmp_path / "report/report.md").read_text()
    assert summary.final_gain[1] == 0.5 and "the first 832 steps" in page and "env_steps = 3328, not 1664" in page
    with pytest.raises(UsageError, match="no runs of vad to report.*reached only step 1,664"):
        write_report([tmp_path], baseline="vad", until=2000)
    with pytest.raises(UsageError, match="no evaluation after step 0"):
        write_report([tmp_path], until=5)


def test_a_privileged_arm_is_marked_wherever_it_is_named(tmp_path, store, undrawn):
    store(tmp_path, "pixel", 0, -20)
    store(tmp_path, "vad", 0, -10, facts={"privileged": True})
    report = write_report([tmp_path])
    assert report.summary.privileged.tolist() == [False, True]
    assert "| vad (privileged) |" in report.digest and "tell vad (privileged) and pixel" in report.digest
    assert "vad (privileged)" in (report.folder / "marl_eval.json").read_text()


def test_a_full_disk_leaves_the_last_report_whole(tmp_path, store, contents, monkeypatch, capsys):
    def fill_the_disk(figure, path, **options):
        Path(path).write_bytes(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")

    store(tmp_path, "vad", 0, -7)
    before = contents(write_report([tmp_path]).folder)
    monkeypatch.setattr(Figure, "savefig", fill_the_disk)
    assert main(["report", str(tmp_path)]) == 1 and contents(tmp_path / "report") == before
    assert "curves.png: No space left on device; make room" in capsys.readouterr().err


def test_many_arms_have_a_whole_legend_and_keep_their_colours(tmp_path, monkeypatch):
    figures, styles = [], {}
    monkeypatch.setattr(Figure, "savefig", lambda figure, path, **options: figures.append(figure) or Path(path).touch())
    for count in (3, 40):
        arms = ["recon", *(f"an-arm-with-a-rather-long-name-{n}" for n in range(1, count))]
        rows = [{"arm": arm, "env_steps": steps, "return_mean": 0.0} for arm in arms for steps in (0, 1)]
        draw_curves(pd.DataFrame(rows), "Title", tmp_path / "curves.png")
        styles[count] = [(line.get_color(), line._unscaled_dash_pattern) for line in figures[-1].axes[0].lines]
    figure = figures[-1]
    figure.draw_without_rendering()
    legend, panel = figure.legends[0].get_window_extent(), figure.axes[0].get_window_extent()
    assert figure.bbox.count_contains(legend.corners()) == 4 and not legend.overlaps(panel) and panel.width > 500
    assert styles[40][:3] == styles[3] and len(set(map(str, styles[40]))) == 40


def test_nothing_to_report_is_refused(tmp_path, store):
    store(tmp_path, "vad", 0, 0, status="running")
    with pytest.raises(UsageError, match="no finished runs.*unfinished"):
        write_report([tmp_path])
    assert not (tmp_path / "report").exists()


def test_a_lead_that_one_interval_allows_is_not_called_real_among_several(store, tmp_path):
    """Differences of 2, 3 and 4 have t = 5.2, between the tables' 4.3 for one comparison and 6.2 for two."""
    for seed in range(3):
        store(tmp_path, "pixel", seed, -10)
        store(tmp_path, "vad", seed, seed - 8)
        store(tmp_path, "recon", seed, -10)
    digest = write_report([tmp_path]).digest
    assert "vad seems ahead of pixel" in digest and "is ahead" not in digest
