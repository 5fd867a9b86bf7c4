"""The tables and the picture of docs/suite.md."""

from functools import cache
from pathlib import Path

import jax
import pandas as pd
from calibrate import HOME, SETTINGS, study
from matplotlib.figure import Figure

from marl_vad.config.suite import EXPERT, FLOOR, TASKS
from marl_vad.config.world import WorldConfig
from marl_vad.evaluation.scores import normalised, scale_ends
from marl_vad.rendering.backgrounds import make_background
from marl_vad.rendering.render import render
from marl_vad.rendering.scene import Scene
from marl_vad.reporting.leaderboard import returns_of
from marl_vad.reporting.wording import table
from marl_vad.storage.collect import find_runs, read_runs
from marl_vad.storage.published import SUITE
from marl_vad.tasks.interface import make_task

REFERENCES = ("state", "state-imitator")


@cache
def returns(folder: Path) -> pd.DataFrame:
    runs, left_out = read_runs(find_runs([folder]))
    if left_out:
        raise ValueError(f"a published study may leave no run out: {left_out}")
    return returns_of(runs)


def suite_tasks() -> str:
    rows = [
        [f"`{name}`", task.summary, task.question, "yes" if task.tuned_on else "no", str(task.version)]
        + [f"{study(name).runs[0].env_steps:,}"]
        for name, task in TASKS.items()
    ]
    return table(["Task", "Is", "Asks", "Tuned on", "Version", "Steps"], rows)


def suite_scale() -> str:
    rows = []
    for task in TASKS:
        floor, expert = (returns(SUITE / task / arm).final for arm in (FLOOR, EXPERT))
        numbers = (f"{own.mean():.2f} ± {own.std():.2f}" for own in (floor, expert))
        rows.append([f"`{task}`", *numbers, f"{(expert.mean() - floor.mean()) / floor.std():.1f}"])
    return table(["Task", "`blind`", "`expert`", "The gap, in `blind`'s standard deviations"], rows)


def calibration() -> str:
    arms, rows = [*REFERENCES, "pixel", "recon"], []
    for setting in SETTINGS:
        own = returns(HOME / setting)
        runs = normalised(own, scale_ends(own))
        scores = runs.groupby("arm").score.mean().reindex(arms)
        cells = [*scores, scores[list(REFERENCES)].max() - scores["recon"]]
        rows.append([f"`{setting}`", str(runs.seed.nunique()), *("–" if pd.isna(x) else f"{x:z.2f}" for x in cells)])
    return table(["Setting", "Seeds", *(f"`{arm}`" for arm in arms), "Room above `recon`"], rows)


def suite_trials() -> str:
    trials, rows = {path.stem: pd.read_csv(path) for path in sorted(SUITE.glob("trials/*.csv"))}, []
    for arm, own in trials.items():
        best = own.loc[own.score.idxmax()].filter(like=".").dropna()
        scores = (f"**{score:.2f}**" if score == own.score.max() else f"{score:.2f}" for score in own.score)
        rows.append([f"`{arm}`", ", ".join(scores), ", ".join(f"`{name}` {value:g}" for name, value in best.items())])
    return table(["Arm", "Its trials' scores", "Its setting"], rows)


def draw_suite(path: Path) -> None:
    """A first frame of each task, as agent 0 sees it."""
    figure, key = Figure(figsize=(8, 4.4), layout="constrained"), jax.random.key(3)
    for axes, name in zip(figure.subplots(2, 4).flat, TASKS, strict=True):
        config = study(name).runs[0].part(WorldConfig)
        task, background = make_task(config), make_background(config.render)
        scene = task.picture(task.reset(key), 0)
        assert isinstance(scene, Scene)
        axes.imshow(render(scene, config.render.size, background, background.first_backdrop(key)))
        axes.set(title=name, xticks=[], yticks=[])
    figure.savefig(path, dpi=90)


TABLES = (suite_tasks, suite_scale, calibration, suite_trials)
