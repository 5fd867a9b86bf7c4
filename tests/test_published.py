import re
import runpy

import pandas as pd
import pytest

from marl_vad import load_study
from marl_vad.analysis.merit import summarise
from marl_vad.runs.folder import RunFolder


@pytest.fixture(scope="module")
def tables(root):
    return runpy.run_path(str(root / "experiments/tables.py"))


def test_the_docs_show_what_is_in_results(tables):
    pages = {path.name: path.read_text("utf-8") for path in tables["pages"]()}
    assert sum(len(tables["BLOCK"].findall(page)) for page in pages.values()) >= 10
    for name, page in pages.items():
        assert page == tables["refreshed"](page), f"{name} is stale: run python experiments/tables.py"


def test_stored_reports_are_those_of_the_stored_runs(root, tables):
    for name in tables["REPORTS"]:
        stored, fresh = (
            pd.read_csv(root / "results" / name / "report/summary.csv"),
            summarise(tables["curves"](name)),
        )
        assert stored.final_return.tolist() == pytest.approx(fresh.final_return.tolist())


def test_each_study_file_asks_for_exactly_the_published_runs(root):
    for path in (root / "experiments").glob("*.toml"):
        out = root / "results" / path.stem
        if path.stem != "thesis":
            runs = load_study(config=path).runs
            assert [RunFolder.of(out, config).config() for config in runs] == list(runs)
            assert len(list(out.glob("*/seed_*"))) == len(runs)


def test_links_in_the_docs_lead_somewhere(tables):
    for path in tables["pages"]():
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", path.read_text("utf-8")):
            assert (path.parent / target).exists(), f"{path.name} links to {target}"
