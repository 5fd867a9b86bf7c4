"""`mirror`: do agents' slots fire alike for the same action? (thesis, section 4.3 and figures 4.7 to 4.11)"""

import functools
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from marl_vad.config.files import check_writable
from marl_vad.config.settings import UsageError
from marl_vad.discovery.measured import NAMES, Runs, find_runs, measured, over_seeds, write_page
from marl_vad.discovery.measures.mirror import TOP, mirror_scores, shared_moments, shuffled_top_mean, top_mean
from marl_vad.discovery.worlds.catalogue import MOVES
from marl_vad.reporting.wording import table
from marl_vad.storage.atomic import replacing

EPISODES = 4
"""Times a run's scored_episodes: all three agents seldom take one action at once."""
FEWEST, PLOTTED, GRID_WIDTH = 3, 30, 8
AGENTS = ["agent_1", "agent_2", "agent_3"]


def mirror(paths: Sequence[Path], out: Path) -> str:
    """Write mirror.csv, mirror.md and a figure per action to `out`, and return the page."""
    check_writable(out)
    runs = find_runs(paths, ["mpe"])
    rows = mirror_results(runs)
    first = min(runs, key=lambda path: (runs[path].arm != "vad", runs[path].seed))
    features = measured({first: runs[first]}, "mirror-features.csv", _features)
    page = [
        "# Mirror scores",
        f"The mean of each action's {TOP} highest mirror scores, over {rows.moments.min()} moments or more per action. "
        "Brackets are 95% t-intervals over seeds.",
        mirror_table(rows),
        f"The figures show {NAMES[runs[first].arm]}'s seed {runs[first].seed}.",
        *(f"![{action}](mirror-{action}.png)" for action in MOVES),
    ]
    write_page(out, "mirror", rows, "\n\n".join(page))
    for action, own in features.groupby("action"):
        _draw(own, str(action), out / f"mirror-{action}.png")
    return "\n\n".join(page[:3])


def mirror_results(runs: Runs) -> pd.DataFrame:
    return measured(runs, "mirror.csv", _scores)


def mirror_table(rows: pd.DataFrame) -> str:
    lines = [
        [f"{name}{suffix}", *(over_seeds(own[own.action == action], column, ".2f") for action in MOVES)]
        for model, name in NAMES.items()
        if len(own := rows[rows.model == model])
        for column, suffix in (("score", ""), ("shuffled", ", shuffled pairs"))
    ]
    return table(["Model", *(action.capitalize() for action in MOVES)], lines)


@functools.lru_cache(maxsize=64)
def _moments(path: Path) -> np.ndarray:
    from marl_vad.discovery.model import Discovered

    model = Discovered(path)
    held_out = model.view("novel", EPISODES * model.config.scored_episodes)
    counted = held_out.matched[..., : len(AGENTS)].min(-1) >= 0
    counted[0] = False  # no action has shown yet
    features = held_out.of_things(held_out.perception.features)[:, :, : len(AGENTS)]
    moments = shared_moments(features, np.asarray(held_out.truth.actions), counted, len(MOVES))
    if moments.shape[1] < FEWEST:
        raise UsageError(f"{path} has too few moments at which all three agents have a slot and take one action")
    return moments


def _scores(path: Path) -> pd.DataFrame:
    moments = _moments(path)
    scores = {"score": top_mean(mirror_scores(moments)), "shuffled": shuffled_top_mean(moments)}
    return pd.DataFrame({"action": MOVES, "moments": moments.shape[1]} | scores)


def _features(path: Path) -> pd.DataFrame:
    """Per action: each feature's score and mean, as moment -1; then the first few moments of the top features."""
    moments, tables = _moments(path), []
    for action, own, scores in zip(MOVES, moments, mirror_scores(moments), strict=True):
        top = np.argsort(-scores)[:TOP]
        for moment, values in enumerate([own.mean(0), *own[:PLOTTED]], -1):
            columns = {"action": action, "moment": moment, "feature": np.arange(len(scores)), "score": scores}
            rows = pd.DataFrame(columns | dict(zip(AGENTS, values, strict=True)))
            tables.append(rows if moment < 0 else rows.iloc[top])
    return pd.concat(tables)


def _draw(features: pd.DataFrame, action: str, path: Path) -> None:
    means = features[features.moment < 0].set_index("feature")
    top, names = means.nlargest(TOP, "score"), [agent.replace("_", " ") for agent in AGENTS]
    figure = Figure(figsize=(12, 3.8), layout="constrained")
    left, middle, right = figure.add_subplot(131), figure.add_subplot(132, projection="3d"), figure.add_subplot(133)
    labels = [f"F{feature}\n{score:.2f}" for feature, score in top.score.items()]
    colours = {"cmap": "vlag", "center": 0}
    sns.heatmap(top[AGENTS].T, annot=True, fmt=".2f", xticklabels=labels, yticklabels=names, ax=left, **colours)
    left.set(title=f"{action}: mean of the top features", xlabel="feature and its mirror score")
    for feature in top.index:
        moments = features[(features.feature == feature) & (features.moment >= 0)]
        middle.scatter(*moments[AGENTS].to_numpy().T, label=f"F{feature}")
    middle.set(title="a point per moment", xlabel=names[0], ylabel=names[1], zlabel=names[2])
    middle.set_box_aspect(None, zoom=0.85)
    middle.legend(fontsize=8, loc="upper left")
    grid = np.pad(means[AGENTS].mean(axis=1), (0, -len(means) % GRID_WIDTH), constant_values=np.nan)
    sns.heatmap(grid.reshape(-1, GRID_WIDTH), yticklabels=list(range(0, len(grid), GRID_WIDTH)), ax=right, **colours)
    for feature in top.index:
        right.add_patch(Rectangle((feature % GRID_WIDTH, feature // GRID_WIDTH), 1, 1, fill=False, linewidth=2))
    right.set(title="mean of every feature; the top ones boxed")
    with replacing(path) as draft:
        figure.savefig(draft, dpi=80)
