"""The studies in results/, read for the docs' tables."""

import json
from functools import cache
from pathlib import Path

import pandas as pd
import seaborn as sns
from matplotlib.figure import Figure

from marl_vad.evaluation.merit import paired_difference, summarise
from marl_vad.reporting.figures import plot_arms, save_with_legend
from marl_vad.reporting.wording import bracketed
from marl_vad.storage.collect import collect

ROOT = Path(__file__).parents[1]
RESULTS = ROOT / "results"
TRACKS = ("plain", "lookalikes", "clean")
REPORTS = {
    **{name: [name] for name in (*TRACKS, "quick", "wide", "jaxmarl", "mappo", "vdn", "tag", "continuous")},
    **{name: [name] for name in ("partners", "textured", "partners-long", "thesis-small", "spread-mappo")},
    "rivals": ["rivals", "quick"],
    "ablations": ["ablations", "plain/pixel", "plain/vad"],
}
"""The folders of results/ that each report compares. Tuning has tables only."""


@cache
def curves(name: str) -> pd.DataFrame:
    (comparison,), left_out = collect([RESULTS / folder for folder in REPORTS.get(name, [name])])
    if left_out:
        raise ValueError(f"a published study may leave no run out: {left_out}")
    return comparison.curves


@cache
def summary(name: str) -> pd.DataFrame:
    return summarise(curves(name)).set_index("arm", drop=False).rename_axis(None)


def difference(name: str, arm: str, other: str) -> str:
    """In final return, paired by seed."""
    return "–" if arm == other else bracketed(paired_difference(curves(name), arm, other), "+.2f")


@cache
def scores(name: str) -> pd.DataFrame:
    """A row per run that has a scores.json."""
    return pd.DataFrame(
        {"arm": path.parents[1].name, "seed": int(path.parent.name.removeprefix("seed_"))}
        | json.loads(path.read_text())
        for path in sorted((RESULTS / name).glob("*/seed_*/scores.json"))
    )


def draw_panels(panels: dict[str, pd.DataFrame], path: Path, lowest: float) -> None:
    """Reward curves side by side, by title."""
    with sns.axes_style("whitegrid"):
        figure = Figure(figsize=(10.3, 3.5), layout="constrained")
        for axes, (title, shown) in zip(figure.subplots(1, len(panels), sharey=True), panels.items(), strict=True):
            plot_arms(axes, shown, "return_mean")
            axes.set(title=title, ylabel="episode return per agent", ylim=(lowest, None))
        save_with_legend(figure, path, dpi=100)
