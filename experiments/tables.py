"""Redraw every report in results/, and rewrite the tables of the README and docs from them.

    python experiments/tables.py

A table stands between the lines `<!-- table: NAME -->` and `<!-- end -->`.
"""

import json
import os
import re
from collections.abc import Callable
from functools import partial
from itertools import chain
from pathlib import Path

import dense_tables
import discovery_tables
import footage_tables
import leaderboard_tables
import memory
import pandas as pd
import study_tables
import suite_tables
import variant_tables
from published import REPORTS, RESULTS, ROOT, curves, difference, scores, summary
from speed_tables import dense_speed_tables, mirror_speed_table, speed_tables

from marl_vad import write_report
from marl_vad.reporting.observe import observe
from marl_vad.reporting.wording import interval, table, tables_by_seeds

PAGES = (
    dense_tables,
    study_tables,
    discovery_tables,
    variant_tables,
    footage_tables,
    suite_tables,
    leaderboard_tables,
    memory,
)
BASELINES = {"ablations": "pixel", "spread-mappo": "recon"}
"""For the reports that would choose none: ablations differ from `pixel` on purpose, and the other has no `pixel`."""
BLOCK = re.compile(r"<!-- table: (\w+) -->\n.*?<!-- end -->", re.DOTALL)


def tuning() -> str:
    final, rows = summary("tuning").final_return, []
    for arm in study_tables.PIXEL_ARMS:
        trials = [final[f"{arm}-{level}"] for level in ("low", "mid", "high")]
        rows.append([arm, *(f"**{value:.2f}**" if value == max(trials) else f"{value:.2f}" for value in trials)])
    return table(["Arm", "Low", "Middle", "High"], rows)


def baselines() -> str:
    rows = [
        [name.upper(), str(arm), interval(row, "final_return"), difference(name, str(arm), "blind")]
        for name in ("mappo", "vdn")
        for arm, row in summary(name).iterrows()
    ]
    return table(["Algorithm", "Arm", "Final return", "Lead over blind"], rows)


def tag() -> str:
    rows = [
        [row.arm, interval(row, "final_return"), interval(row, "early_return")] for _, row in summary("tag").iterrows()
    ]
    return table(["Arm", "Agent 0's final return", "Its early return"], rows)


def latent_actions() -> str:
    names = ("action_information", "action_information_shuffled_max", "action_entropy")
    rows = [
        [str(run.seed), f"{run.agents_tracked:.1%}", *(f"{run[name]:.3f}" for name in names)]
        for _, run in scores("quick").iterrows()
    ]
    return table(["Seed", "Agents with a slot", "Mutual information", "Highest of 100 shuffles", "Ceiling"], rows)


def recovery() -> str:
    fits, rows = pd.read_csv(RESULTS / "observer/recovery.csv"), []
    for model, own in fits.groupby("true_model", sort=False):
        sigmas = [f"{x.median():.2f} ({x.min():.2f} to {x.max():.2f})" for _, x in own.groupby("true_sigma").sigma]
        rows.append([model, f"{(own.model == model).sum()} of {len(own)}", *sigmas, f"{own.lapse.median():.3f}"])
    return table(["Made by", "Ranked first", *(f"σ = {sigma:g}" for sigma in fits.true_sigma.unique()), "Lapse"], rows)


TABLES: dict[str, Callable[[], str]] = {
    **{make.__name__: make for make in (tuning, baselines, tag, latent_actions, recovery)},
    **{make.__name__: make for page in PAGES for make in page.TABLES},
    **{
        name: partial(lambda name: "\n\n".join(chain(*tables_by_seeds(curves(name)))), name)
        for name in REPORTS.keys() - {"tag"}
    },
    "speed": lambda: speed_tables(json.loads((RESULTS / "speed.json").read_text())),
    "speed_dense": lambda: dense_speed_tables(json.loads((RESULTS / "speed-dense.json").read_text())),
    "speed_mirror": lambda: mirror_speed_table(json.loads((RESULTS / "speed-mirror.json").read_text())),
}


def refreshed(page: str) -> str:
    """The page with each of its tables made anew."""
    return BLOCK.sub(lambda match: f"<!-- table: {match[1]} -->\n{TABLES[match[1]]()}\n<!-- end -->", page)


def pages() -> list[Path]:
    return sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


if __name__ == "__main__":
    os.chdir(RESULTS)
    for name, folders in REPORTS.items():
        write_report(folders, baseline=BASELINES.get(name))
    write_report(["suite"])
    discovery_tables.write_reports()
    variant_tables.write_reports()
    observe(None, RESULTS / "observer")
    study_tables.draw_tracks(RESULTS / "tracks.png")
    dense_tables.draw_tasks(RESULTS / "every-pixel.png")
    suite_tables.draw_suite(ROOT / "docs/tasks.png")
    for path in pages():
        path.write_text(refreshed(path.read_text("utf-8")), "utf-8")
