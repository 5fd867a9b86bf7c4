import re

import calibrate
import pandas as pd
import pytest
import tables
from dense_tables import trial_returns
from published import REPORTS, RESULTS, ROOT, summary

from marl_vad import load_study
from marl_vad.config.files import read_toml
from marl_vad.config.run import PIXELS_ONLY
from marl_vad.config.settings import differences
from marl_vad.config.shipped import shipped
from marl_vad.config.suite import BASELINES
from marl_vad.storage.folder import RunFolder
from marl_vad.storage.published import SUITE
from marl_vad.storage.resuming import check_resumable
from marl_vad.storage.submission import faults


def test_the_docs_show_what_is_in_results():
    pages = {path.name: path.read_text("utf-8") for path in tables.pages()}
    assert sum(len(tables.BLOCK.findall(page)) for page in pages.values()) >= 10
    for name, page in pages.items():
        assert page == tables.refreshed(page), f"{name} is stale: run python experiments/tables.py"


def test_stored_reports_are_those_of_the_stored_runs():
    for name in REPORTS:
        stored = pd.read_csv(RESULTS / name / "report/summary.csv")
        assert stored.final_return.tolist() == pytest.approx(summary(name).final_return.tolist())


@pytest.mark.parametrize("study", sorted({path.stem for path in ROOT.glob("experiments/*.toml")} - {"thesis"}))
def test_each_study_file_asks_for_exactly_the_published_runs(study):
    runs = load_study(config=ROOT / f"experiments/{study}.toml").runs
    assert len(list((RESULTS / study).glob("*/seed_*"))) == len(runs)
    for config in runs:
        changed = differences(RunFolder.of(RESULTS / study, config).config().model_dump(), config.model_dump())
        if config.agent.observes != "pixels":  # tracks share these runs; true entities have only three features
            changed = [name for name in changed if not name.startswith((*PIXELS_ONLY, "policy.readout_features"))]
        assert not changed


def test_each_arm_of_plain_has_its_best_trials_settings():
    trials = {config.arm: config for config in load_study(config=ROOT / "experiments/tuning-plain.toml").runs}
    for config in load_study(config=ROOT / "experiments/plain.toml", settings={"seeds": [0]}).runs:
        if config.agent.observes == "pixels":
            own = summary("tuning-plain").final_return.filter(regex=rf"^{config.arm}\.")
            assert len(own) == 7
            assert set(differences(trials[own.idxmax()].model_dump(), config.model_dump())) == {
                "arm",
                "seed",
                "total_steps",
            }


def test_no_published_auroc_or_ari_passes_one():
    assert max(map(float, re.findall(r"\d\.\d+", tables.TABLES["found"]()))) <= 1


def test_links_in_the_docs_lead_somewhere():
    for path in tables.pages():
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", path.read_text("utf-8")):
            assert (path.parent / target).exists(), f"{path.name} links to {target}"


def test_each_arm_of_partners_has_its_best_trial_s_rate():
    means = trial_returns().mean(axis=1)
    assert set(means.groupby(level=0).size()) == {4}
    rates = {run.arm: run.ppo.encoder_rate for run in load_study(config="textured").runs if run.sees_pixels}
    assert rates == dict(means.groupby(level=0).idxmax().tolist())


def test_the_suite_s_published_arms_follow_its_protocol():
    """So a task's settings can't change while its version and its runs stay."""
    found = faults(SUITE)
    assert found.keys() == set(BASELINES) and not any(found.values())


def test_a_task_brings_the_settings_that_tuning_found():
    assert shipped("tuned") == read_toml(SUITE / "tuned.toml")["define"]


@pytest.mark.parametrize("setting", calibrate.SETTINGS)
def test_the_calibration_asks_for_exactly_the_published_runs(setting):
    runs = calibrate.study(setting).runs
    assert len(list((calibrate.HOME / setting).glob("*/seed_*/run.json"))) == len(runs)
    for run in runs:
        check_resumable(RunFolder.of(calibrate.HOME / setting, run), run)
