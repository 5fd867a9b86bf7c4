"""Redraw every report in results/, and rewrite the tables of the README and docs from them.

    python experiments/tables.py

A table stands between the lines `<!-- table: NAME -->` and `<!-- end -->`.
"""

import json
import re
from collections.abc import Callable
from pathlib import Path

import agent_tables
import discovery_tables
import footage_tables
import own_trainers
import pandas as pd
import side_tables
import suite_tables
from published import RESULTS, ROOT, folders
from speed import speed_table

from marl_vad import write_report
from marl_vad.reporting.observe import observe
from marl_vad.reporting.probing import MEASURED, probe
from marl_vad.reporting.wording import table
from marl_vad.storage.folder import RunFolder
from marl_vad.studies.shipped import published_studies

PAGES = (agent_tables, discovery_tables, footage_tables, side_tables, suite_tables)
REPORTS = [name for name in published_studies() if name not in ("suite-1", "tracker", "uninformed")]
"""The studies whose reports are kept."""
BLOCK = re.compile(r"<!-- table: (\w+) -->\n.*?<!-- end -->", re.DOTALL)


def recovery() -> str:
    fits, rows = pd.read_csv(RESULTS / "observer/recovery.csv"), []
    for model, own in fits.groupby("true_model", sort=False):
        sigmas = [f"{x.median():.2f} ({x.min():.2f} to {x.max():.2f})" for _, x in own.groupby("true_sigma").sigma]
        rows.append([model, f"{(own.model == model).sum()} of {len(own)}", *sigmas, f"{own.lapse.median():.3f}"])
    return table(["Made by", "Ranked first", *(f"σ = {sigma:g}" for sigma in fits.true_sigma.unique()), "Lapse"], rows)


TABLES: dict[str, Callable[[], str]] = {
    "recovery": recovery,
    **{make.__name__: make for page in (*PAGES, own_trainers) for make in page.TABLES},
    "speed": lambda: speed_table(json.loads((RESULTS / "speed.json").read_text())),
}


def refreshed(page: str) -> str:
    """The page with each of its tables made anew."""
    return BLOCK.sub(lambda match: f"<!-- table: {match[1]} -->\n{TABLES[match[1]]()}\n<!-- end -->", page)


def pages() -> list[Path]:
    return sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), RESULTS / "discovery/README.md"])


if __name__ == "__main__":
    for name in REPORTS:
        write_report([RESULTS / name])
    probed = sorted(file.parent for file in folders("suite").glob(f"*/*/seed_*/{MEASURED}"))
    probe(list(map(RunFolder, probed)), RESULTS / "suite/report")
    discovery_tables.write_reports()
    observe(None, RESULTS / "observer")
    suite_tables.draw_comparison(RESULTS / "comparison.png")
    suite_tables.draw_suite(ROOT / "docs/tasks.png")
    for path in pages():
        path.write_text(refreshed(path.read_text("utf-8")), "utf-8")
