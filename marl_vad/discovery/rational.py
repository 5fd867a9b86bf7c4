"""`rational`: with the wall gone, does the model expect the ball to go straight? (thesis, section 4.1.5)"""

from collections.abc import Sequence
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from marl_vad.config.files import check_writable
from marl_vad.discovery.measured import NAMES, Runs, find_runs, measured, over_seeds, write_page
from marl_vad.discovery.measures.paths import path_measures
from marl_vad.discovery.worlds.catalogue import CONDITIONS, LENGTH
from marl_vad.reporting.wording import table
from marl_vad.storage.atomic import replacing

SEEN, PLOTTED = 1, 3
"""The last frame that the model is shown, in which the ball is still at rest; and scenes in the figure."""
SCENES = {"familiar": "wall", "novel": "no wall"}
MEASURES = ("straightness", "height", "progress")


def rational(paths: Sequence[Path], out: Path) -> str:
    """Write rational.csv, rational.md and rational.png to `out`, and return the page."""
    check_writable(out)
    runs = find_runs(paths, ["jump"])
    rows = rational_results(runs)
    page = [
        "# Rational action",
        "The ball's path as imagined from rest, in a frame 2 high. Brackets are 95% t-intervals over seeds.",
        rational_table(rows),
    ]
    write_page(out, "rational", rows, "\n\n".join([*page, "![Imagined paths, a line per seed](rational.png)"]))
    _draw(measured(runs, "rational-paths.csv", _examples), out / "rational.png")
    return "\n\n".join(page)


def rational_results(runs: Runs) -> pd.DataFrame:
    return measured(runs, "rational.csv", _scores)


def rational_table(rows: pd.DataFrame) -> str:
    lines = []
    for condition, scene in SCENES.items():
        own = rows[rows.condition == condition]
        lines += [
            [scene, name, *(over_seeds(own[own.model == model], measure, ".2f") for measure in MEASURES)]
            for model, name in NAMES.items()
            if model in set(own.model)
        ]
        lines.append([scene, "the expert", *(f"{own[f'expert_{measure}'].mean():.2f}" for measure in MEASURES)])
    return table(["Scene", "Model", *(measure.capitalize() for measure in MEASURES)], lines)


def _paths(path: Path, condition: str, **episodes: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The ball's imagined path `T B 2`, every thing's true one `T B E 2`, and their sizes `B E 2`."""
    from marl_vad.discovery.footage import drawn
    from marl_vad.discovery.model import Discovered

    model = Discovered(path)
    held_out = model.view(condition, **episodes)
    frames = drawn(jax.tree.map(lambda x: x[: SEEN + 1], held_out.truth))
    imagined, slot = model.imagine(frames, LENGTH - SEEN - 1), held_out.matched[SEEN, :, 0]
    truth = np.asarray(held_out.truth.position[SEEN:])
    ball = np.where(slot[:, None] >= 0, imagined[:, np.arange(len(slot)), slot], truth[0, :, 0])  # lost: it stays
    return ball, truth, np.asarray(held_out.truth.size[SEEN])


def _scores(path: Path) -> pd.DataFrame:
    rows = []
    for condition in CONDITIONS:
        ball, truth, _ = _paths(path, condition)
        row: dict[str, object] = {"condition": condition, "scenes": ball.shape[1]}
        for prefix, own in (("", ball), ("expert_", truth[:, :, 0])):
            row |= {prefix + name: values.mean() for name, values in path_measures(own, truth[-1, :, 0]).items()}
        rows.append(row)
    return pd.DataFrame(rows)


def _examples(path: Path) -> pd.DataFrame:
    tables = []
    for condition in CONDITIONS:
        ball, truth, size = _paths(path, condition, count=PLOTTED, seed=0)  # every seed is drawn on the same scenes
        for scene in range(PLOTTED):
            pairs = {"": ball[:, scene], "wall_size_": size[scene, 2]}
            pairs |= {f"{name}_": truth[:, scene, thing] for thing, name in enumerate(("expert", "goal", "wall"))}
            columns = {name + axis: pair[..., i] for name, pair in pairs.items() for i, axis in enumerate("xy")}
            tables.append(pd.DataFrame({"condition": condition, "scene": scene} | columns))
    return pd.concat(tables).round(3)


def _draw(paths: pd.DataFrame, path: Path) -> None:
    figure = Figure(figsize=(10.5, 4.4), layout="constrained")
    panels = figure.subplots(len(SCENES), PLOTTED, sharex=True, sharey=True)
    for axes, ((condition, scene), own) in zip(panels.flat, paths.groupby(["condition", "scene"]), strict=True):
        first, expert = own.iloc[0], own.iloc[: LENGTH - SEEN]
        corner = first.wall_x - first.wall_size_x, first.wall_y - first.wall_size_y
        axes.add_patch(Rectangle(corner, 2 * first.wall_size_x, 2 * first.wall_size_y, color="0.3", linewidth=0))
        axes.plot(expert.expert_x, expert.expert_y, "--", color="black", label="the expert")
        axes.plot(first.goal_x, first.goal_y, "s", color="#009e73", markersize=13, label="goal")
        lines = {"hue": "model", "units": "seed", "palette": {"VAD": "#0072b2", "SAVi": "#d55e00"}, "alpha": 0.7}
        sns.lineplot(own.assign(model=own.model.map(NAMES)), x="x", y="y", estimator=None, sort=False, ax=axes, **lines)
        axes.get_legend().remove()
        axes.set(title=f"scene {scene + 1}, {SCENES[condition]}", xlim=(-1, 1), ylim=(-0.8, 0.5), xlabel="", ylabel="")
    figure.legend(*panels[0, 0].get_legend_handles_labels(), loc="outside right upper", frameon=False)
    with replacing(path) as draft:
        figure.savefig(draft, dpi=90)
