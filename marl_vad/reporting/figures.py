"""Reward curves: the mean over seeds, with its 95% t-interval as a band."""

import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from marl_vad.evaluation.intervals import mean_interval
from marl_vad.storage.atomic import replacing

COLOURS = {
    **{"state": "#222222", "blind": "#999999", "pixel": "#d55e00", "vad": "#0072b2", "vad-self": "#56b4e9"},
    **{"recon": "#009e73", "savi": "#cc79a7", "spr": "#e69f00", "inverse": "#8c564b"},
    **{"cnn": "#c9b400", "keypoints": "#9933cc", "expert": "#000000", "state-imitator": "#555577"},
    **{"curl": "#e7298a", "drq": "#00b8c4", "reward": "#a50f15", "bco": "#1b5e20", "vad-mirror": "#3f007d"},
    **{"spr-keypoints": "#7f5a00", "curl-keypoints": "#f4a6c6", "drq-keypoints": "#006d77"},
}
MARKERS = "sxo^vDP<>*hpd1234+XH|"
"""They tell arms apart in grey. A built-in arm has the one at its place in `COLOURS`."""
OTHER_COLOURS = ("#6a3d9a", "#a6a600", "#e7298a", "#00b8c4", "#a50f15", "#1b5e20", "#7986cb", "#ff8a65", "#263f7a")
DASHES = ("-", "--", ":", "-.", (0, (6, 1, 1, 1, 1, 1)), (0, (8, 3)))
MOST_BANDS = 12
"""More would hide the curves."""
LEGEND_ROWS = 15


def draw_curves(curves: pd.DataFrame, title: str, path: Path) -> None:
    """A curve per arm."""
    with sns.axes_style("whitegrid"):
        figure = Figure(figsize=(6.4, 4.2), layout="constrained")
        axes = figure.subplots()
        plot_arms(axes, curves, "return_mean")
        axes.set(title=title, ylabel="episode return per agent")
        save_with_legend(figure, path, dpi=110)


def draw_agents(curves: pd.DataFrame, under_test: list[int], path: Path) -> None:
    """A panel per agent, as in the thesis's figure 4.6."""
    agents = sorted(int(name.rpartition("_")[2]) for name in curves.filter(regex=r"^return_agent_[0-9]+$"))
    with sns.axes_style("whitegrid"):
        figure = Figure(layout="constrained")
        for axes, agent in zip(panels(figure, len(agents), 3.8), agents, strict=True):
            plot_arms(axes, curves, f"return_agent_{agent}")
            role = "observes as the arm says" if agent in under_test else "not under test"
            axes.set(title=f"agent {agent}: {role}", ylabel="episode return")
        save_with_legend(figure, path, dpi=100)


def panels(figure: Figure, count: int, width: float) -> list[Axes]:
    """In rows of up to four. The figure takes their size."""
    columns = min(count, 4)
    rows = -(-count // columns)
    figure.set_size_inches(width * columns, 3.6 * rows)
    return [figure.add_subplot(rows, columns, place + 1) for place in range(count)]


def plot_arms(axes: Axes, curves: pd.DataFrame, column: str, bands: bool = True) -> None:
    styles = arm_styles(list(curves.arm.unique()))
    for place, (arm, (colour, dashes, marker)) in enumerate(styles.items()):
        by_step = curves[curves.arm == arm].groupby("env_steps")[column]
        steps, (mean, low, high) = list(by_step.groups), np.transpose([mean_interval(x.to_numpy()) for _, x in by_step])
        axes.plot(
            steps,
            mean,
            color=colour,
            linestyle=dashes,
            label=arm,
            marker=marker,
            markersize=4,
            markevery=(place % 4, 4),
        )
        if bands and len(styles) <= MOST_BANDS:
            axes.fill_between(steps, low, high, color=colour, alpha=0.15, linewidth=0)
    axes.set(xlabel="environment steps", xlim=(0, curves.env_steps.max()))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))


def arm_styles(arms: Sequence[str]) -> dict[str, tuple[str, str | tuple, str]]:
    """A colour, dashes and a marker for each, which follow from its name unless another arm has taken them."""
    styles: dict[str, tuple[str, str | tuple, str]] = {}
    for arm in arms:
        name = arm.partition(" (")[0]  # without its marks
        first = zlib.crc32(name.encode()) % len(OTHER_COLOURS)
        colours = [COLOURS[name]] if name in COLOURS else OTHER_COLOURS[first:] + OTHER_COLOURS[:first]
        choices = [(colour, dashes) for dashes in DASHES for colour in colours]
        taken = [style[:2] for style in styles.values()]
        marker = MARKERS[list(COLOURS).index(name) if name in COLOURS else zlib.crc32(name.encode()) % len(MARKERS)]
        styles[arm] = *next((style for style in choices if style not in taken), choices[0]), marker
    return styles


def save_with_legend(figure: Figure, path: Path, dpi: int) -> None:
    """The last panel's legend goes to the right, and the figure grows by its width."""
    handles, labels = figure.axes[-1].get_legend_handles_labels()
    columns = -(-len(labels) // LEGEND_ROWS)
    legend = figure.legend(handles, labels, loc="outside right upper", ncols=columns, frameon=False, handlelength=2.5)
    figure.set_figwidth(figure.get_figwidth() + legend.get_window_extent().width / figure.dpi)
    save(figure, path, dpi)


def save(figure: Figure, path: Path, dpi: int) -> None:
    """As a PNG, and beside it as a PDF with the TrueType fonts that publishers ask for."""
    with replacing(path) as draft:
        figure.savefig(draft, dpi=dpi)
    with replacing(path.with_suffix(".pdf")) as draft, rc_context({"pdf.fonttype": 42}):
        figure.savefig(draft, metadata={"CreationDate": None})
