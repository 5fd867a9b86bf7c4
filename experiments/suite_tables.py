"""The tables and the picture of docs/suite.md."""

from pathlib import Path

import jax
from matplotlib.figure import Figure
from published import results, scores

from marl_vad.config.run import task_config
from marl_vad.config.suite import EXPERT, FLOOR, TASKS
from marl_vad.evaluation.scores import by_seed
from marl_vad.rendering.backgrounds import make_background
from marl_vad.rendering.render import render
from marl_vad.rendering.scene import Scene
from marl_vad.reporting.wording import table
from marl_vad.tasks.interface import make_task


def suite_tasks() -> str:
    steps = results("suite").groupby("task").env_steps.max()
    rows = [
        [
            f"`{name}`",
            task.summary,
            task.question,
            "yes" if task.tuned_on else "no",
            str(task.version),
            f"{steps[name]:,}",
        ]
        for name, task in TASKS.items()
    ]
    return table(["Task", "Is", "Asks", "Tuned on", "Version", "Steps"], rows)


def suite_scale() -> str:
    rows = []
    for task in TASKS:
        floor, expert = (by_seed(scores("suite"), arm, "final_return")[task] for arm in (FLOOR, EXPERT))
        numbers = (f"{own.mean():.2f} ± {own.std():.2f}" for own in (floor, expert))
        rows.append([f"`{task}`", *numbers, f"{(expert.mean() - floor.mean()) / floor.std():.1f}"])
    return table(["Task", "`blind`", "`expert`", "The gap, in `blind`'s standard deviations"], rows)


def draw_suite(path: Path) -> None:
    """A first frame of each task, as agent 0 sees it."""
    figure, key = Figure(figsize=(8, 4.4), layout="constrained"), jax.random.key(3)
    for axes, name in zip(figure.subplots(2, 4).flat, TASKS, strict=True):
        config = task_config({"task": name})
        task, background = make_task(config), make_background(config.render)
        scene = task.picture(task.reset(key), 0)
        assert isinstance(scene, Scene)
        axes.imshow(render(scene, config.render.size, background, background.first_backdrop(key)))
        axes.set(title=name, xticks=[], yticks=[])
    figure.savefig(path, dpi=90)


TABLES = (suite_tasks, suite_scale)
