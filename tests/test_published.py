import re

import pandas as pd
import pytest
import tables
from published import RESULTS, ROOT, results, scores

from marl_vad import load_study
from marl_vad.config.suite import CURRENT, TRIALS
from marl_vad.evaluation.scores import on_ranked_seeds, run_scores, scale_ends
from marl_vad.launch.reproducing import published_suite
from marl_vad.reporting.report import read_contest
from marl_vad.reporting.standings import Standings
from marl_vad.reporting.verdict import cautions
from marl_vad.storage.conditions import Conditions
from marl_vad.storage.packed import read_pack
from marl_vad.storage.protocol import read_entries
from marl_vad.storage.results import find_runs
from marl_vad.studies.entries import load_suite
from marl_vad.studies.shipped import published_studies

ONE = {"task": "centred", "seeds": [0]}


def assert_asks_for(studies, home):
    """The studies, by folder, ask for the runs that `home` holds, and for no others."""
    stored = {run.path: run for run in read_pack(home) if run.path.parts[-4] != "tuning"}
    asked = {home / name / run.arm / f"seed_{run.seed}": run for name, study in studies.items() for run in study.runs}
    assert asked.keys() == stored.keys()
    for path in {path.parent: path for path in stored}.values():
        assert not Conditions.asked(asked[path]).against(stored[path].conditions), path


def test_the_docs_show_what_is_in_results():
    pages = {path.name: path.read_text("utf-8") for path in tables.pages()}
    assert sum(len(tables.BLOCK.findall(page)) for page in pages.values()) >= 10
    for name, page in pages.items():
        assert page == tables.refreshed(page), f"{name} is stale: run python experiments/tables.py"


@pytest.mark.parametrize("study", tables.REPORTS)
def test_stored_reports_are_those_of_the_stored_runs(study):
    (path,) = (RESULTS / study).glob("report/[sl]*.csv")
    stored = pd.read_csv(path).set_index(["task", "arm"]).final_return
    runs = on_ranked_seeds(scores(study), CURRENT) if study == CURRENT.study else scores(study)
    expected = runs.groupby(["task", "arm"]).final_return.mean()
    assert stored[expected.index].tolist() == pytest.approx(expected.tolist())


@pytest.mark.parametrize("study", published_studies())
def test_each_study_file_asks_for_exactly_the_published_runs(study):
    """So no default can move a published study."""
    several = results(study).task.nunique() > 1
    studies = published_suite(study, results(study)) if several else {".": load_study(config=study)}
    assert_asks_for(studies, RESULTS / study)


def test_a_report_names_a_published_run_by_its_study_and_not_by_where_it_is_installed():
    standings = Standings(read_contest(["suite"]))
    notes = "\n".join(cautions(standings, standings.table.query("task == 'recipe'")))
    assert "- `suite/recipe/blind/seed_9`: " in notes and str(RESULTS) not in notes


def test_no_published_auroc_or_ari_passes_one():
    assert max(map(float, re.findall(r"\d\.\d+", tables.TABLES["found"]()))) <= 1


def test_links_in_the_docs_lead_somewhere():
    for path in tables.pages():
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", path.read_text("utf-8")):
            assert (path.parent / target).exists(), f"{path.name} links to {target}"


def test_each_arm_of_the_suite_has_its_best_trial_s_settings():
    trials = run_scores(results("suite/tuning"), scale_ends(results("suite/tuning"))).groupby("arm").score.mean()
    families = trials.drop(["blind", "expert"]).groupby(lambda name: name.partition(".")[0])
    assert set(families.size()) == {TRIALS}
    stored = {run.arm: run.conditions for run in read_pack(RESULTS / "suite") if run.task == "centred"}
    assert not any(stored[arm].against(stored[best]) for arm, best in families.idxmax().items())
    assert set(families.groups) == set(results("suite").arm) - {"blind", "expert"}


@pytest.mark.parametrize("study", ["suite", "suite-1"])
def test_the_suite_s_published_arms_follow_its_protocol(study):
    faults = read_entries(find_runs([study]), [RESULTS / study]).faults
    assert faults.keys() == {run.arm for run in load_study(config=study, settings=ONE).runs}
    assert not any(faults.values())


def test_bench_trains_a_built_in_arm_as_it_was_published():
    arms = [run.arm for run in load_study(config="suite", settings=ONE).runs]
    for task, study in load_suite(None, settings={"arms": arms, "seeds": [0]}).items():
        assert study.runs == load_study(config="suite", settings={"task": task, "seeds": [0]}).runs


def test_the_example_of_load_results(capsys):
    exec(*re.findall(r"```python\n(.*?)```", (ROOT / "docs/run-folders.md").read_text("utf-8"), re.DOTALL), {})
    assert "pursuit" in capsys.readouterr().out
