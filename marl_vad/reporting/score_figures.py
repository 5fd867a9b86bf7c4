"""A suite's figures, from rows of the standings with each arm's marked `name`. They are one column of a paper wide."""

from pathlib import Path

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.figure import Figure

from marl_vad.evaluation.scores import by_seed
from marl_vad.reporting.figures import arm_styles, save

COLUMN = 3.4
"""Inches."""
ROW, LETTER, LETTERS = 0.17, 0.06, 28
LOOK = {"font.size": 7, "xtick.labelsize": 7, "ytick.labelsize": 7, "axes.labelsize": 7, "legend.fontsize": 7}


def _width(rows: pd.DataFrame) -> float:
    """More than a column, only where a long name would squeeze the panel."""
    return COLUMN + LETTER * max(0, rows.name.str.len().max() - LETTERS)


def draw_strengths(board: pd.DataFrame, path: Path) -> None:
    """Each arm's score on each task, the darker the higher."""
    scores = board.pivot(index="arm", columns="task", values="score").loc[board.arm.unique(), board.task.unique()]
    scores = scores.rename(board.drop_duplicates("arm").set_index("arm").name)
    with sns.plotting_context(LOOK):
        figure = Figure(figsize=(_width(board), 0.8 + ROW * len(scores)), layout="constrained")
        axes = figure.subplots()
        labels = (scores.round(2) + 0).map(lambda score: f"{score:.2f}".replace("0.", "."))
        options = {"vmin": 0, "vmax": 1, "cmap": "Blues", "cbar": False, "xticklabels": True, "yticklabels": True}
        sns.heatmap(scores, annot=labels, fmt="", annot_kws={"size": 6}, linewidths=0.5, ax=axes, **options)
        axes.set(xlabel="", ylabel="")
        axes.tick_params(length=0)
        axes.tick_params("x", rotation=90)
        axes.tick_params("y", rotation=0)
        save(figure, path, dpi=200)


def draw_aggregates(rows: pd.DataFrame, path: Path) -> None:
    """The suite score and the interquartile mean, with their intervals (Agarwal et al., 2021)."""
    styles = arm_styles(list(rows.arm))
    with sns.axes_style("whitegrid"), sns.plotting_context(LOOK):
        figure = Figure(figsize=(_width(rows), 0.6 + ROW * len(rows)), layout="constrained")
        panels = figure.subplots(1, 2, sharey=True, sharex=True)
        for axes, name, label in zip(panels, ("score", "iqm"), ("suite score", "interquartile mean"), strict=True):
            for place, (_, row) in enumerate(rows.iterrows()):
                colour, _, marker = styles[row.arm]
                axes.plot([row[f"{name}_low"], row[f"{name}_high"]], [place, place], color=colour)
                axes.plot(row[name], place, marker, color=colour, markersize=3)
            axes.set(xlabel=label, yticks=range(len(rows)), yticklabels=rows.name, ylim=(len(rows) - 0.5, -0.5))
        save(figure, path, dpi=200)


def draw_profiles(runs: pd.DataFrame, rows: pd.DataFrame, path: Path) -> None:
    """The share of an arm's runs, over all tasks, that score above each threshold (Agarwal et al., 2021)."""
    names = rows.set_index("arm").name
    thresholds = np.linspace(min(runs.score.min(), 0), max(runs.score.max(), 1), 201)
    with sns.axes_style("whitegrid"), sns.plotting_context(LOOK):
        figure = Figure(figsize=(_width(rows), 2.2 + ROW * len(names) / 2), layout="constrained")
        axes = figure.subplots()
        for arm, (colour, dashes, marker) in arm_styles(list(names.index)).items():
            above = (by_seed(runs, arm).to_numpy().reshape(-1, 1) > thresholds).mean(0)
            style: dict = {"color": colour, "ls": dashes, "lw": 1, "marker": marker, "ms": 3, "markevery": 25}
            axes.plot(thresholds, above, label=names[arm], **style)
        axes.set(xlabel="score", ylabel="share of runs above it")
        figure.legend(loc="outside lower center", ncols=2, frameon=False, columnspacing=1)
        save(figure, path, dpi=200)
