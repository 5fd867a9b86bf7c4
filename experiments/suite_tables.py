"""The tables and the pictures of the suite, in the README, docs/suite.md and docs/results.md."""

import json
from pathlib import Path

import jax
import pandas as pd
import seaborn as sns
from matplotlib.figure import Figure
from published import folders, lead, mean_of, results, scores

from marl_vad.config.run import task_config
from marl_vad.config.suite import EXPERT, FLOOR, HELD_OUT, QUESTIONS, REFERENCE, TASKS, TRIAL, TUNING_TASKS
from marl_vad.evaluation.intervals import mean_interval
from marl_vad.evaluation.scores import by_seed, gain, run_scores, scale_ends
from marl_vad.rendering.backgrounds import make_background
from marl_vad.rendering.render import render
from marl_vad.rendering.scene import Scene
from marl_vad.reporting.figures import plot_arms, save_with_legend
from marl_vad.reporting.wording import bracketed, table
from marl_vad.tasks.interface import make_task

FINAL, NORMALISED, BASELINES = "final_return", "final_normalised", ["cnn", REFERENCE]
HEADLINE = {
    "state": "the true state",
    "cnn": "pixels, through a small CNN",
    "vad": "pixels, through slots, with L_VAD",
    REFERENCE: "pixels, through slots",
}


def on(*tasks: str) -> pd.DataFrame:
    return scores("suite")[scores("suite").task.isin(tasks)]


def means(column: str = "score") -> pd.DataFrame:
    """A row per task, and a column per arm that learns, the best first."""
    own = scores("suite").pivot_table(column, "task", "arm").loc[list(TASKS)].drop(columns=[FLOOR, EXPERT])
    return own[own.mean().sort_values(ascending=False).index]


def suite_headline() -> str:
    rows = [[what, mean_of(on("centred"), arm), mean_of(on(*TASKS), arm)] for arm, what in HEADLINE.items()]
    return table(["The agent sees", "Score on that task", "Over all nine"], rows)


def suite_tasks() -> str:
    steps = results("suite").groupby("task").env_steps.max()
    return table(["Task", "Asks", "Steps"], [[f"`{name}`", QUESTIONS[name], f"{steps[name]:,}"] for name in TASKS])


def suite_rules() -> str:
    finals, rows = means(NORMALISED), []
    control = scores("uninformed").groupby("task")[NORMALISED].mean()
    for task in TASKS:
        floor, expert = (by_seed(on(task), arm, FINAL)[task] for arm in (FLOOR, EXPERT))
        rules = [
            (finals.loc[task, BASELINES].max(), 0.3),
            (means().state[task] - means().loc[task, BASELINES].max(), 0.15),
            *([(finals.state[task] - control[task], 0.3)] if task in control else []),
        ]
        cells = [f"{value:z.2f}" if value >= least else f"**{value:z.2f}**" for value, least in rules]
        scale = (expert.mean() - floor.mean()) / floor.std() if floor.std() else float("inf")
        ends = [f"{floor.mean():z.1f}", f"{expert.mean():.1f}", f"{scale:.0f}".replace("inf", "∞")]
        rows.append([f"`{task}`", *ends, *cells, "–"][:7])
    return table(["Task", "`blind`", "`expert`", "Scale", "Baseline", "Room", "Needs the other"], rows)


def suite_scores() -> str:
    groups = {f"`{task}`": [task] for task in TASKS} | {"**held out**": list(HELD_OUT), "**all**": list(TASKS)}
    pairs = [("vad", REFERENCE), ("recon", REFERENCE), ("vad", "recon"), ("vad", "cnn")]
    rows = [
        [name, *(f"{own:z.2f}" for own in means().loc[tasks].mean()), *(lead(on(*tasks), *pair) for pair in pairs)]
        for name, tasks in groups.items()
    ]
    return table(["Task", *(f"`{arm}`" for arm in means()), *("`{}` − `{}`".format(*pair) for pair in pairs)], rows)


def thesis_gains() -> str:
    runs = on("spread")
    paired = runs[runs.seed.isin(runs.seed[runs.arm == "vad"])]
    ours = [
        gain(*(by_seed(paired, arm, column).spread.to_numpy() for arm in ("vad", REFERENCE)))
        for column in ("early_return", FINAL)
    ]
    rows = [["`vad` over `pixel`, on `spread`", *(bracketed(own, "+z.1%") for own in ours)]]
    return table(["", "Early gain", "Final gain"], [*rows, ["The thesis's table 5.1", "+21.8%", "+7.6%"]])


def tuning() -> str:
    trials = run_scores(results("suite/tuning"), scale_ends(results("suite/tuning"))).groupby("arm").score.mean()
    best = trials.groupby(lambda name: name.partition(TRIAL)[0]).max()[means().columns]
    published = means().loc[list(TUNING_TASKS)].mean()
    rows = [["Best trial", *best.map("{:z.2f}".format)], ["Published seeds", *published.map("{:z.2f}".format)]]
    return table(["On the tuning tasks", *(f"`{arm}`" for arm in best.index)], rows)


def transfer() -> str:
    """What each change does to the last evaluation, on the task's scale."""
    changes = {
        "`team`, beside another seed's agents": "return_crossed",
        "`cluttered`, on a texture": "return_on_texture",
    }
    arms, ends, rows = [arm for arm in means() if arm != "state"], scale_ends(results("suite")), []
    for (name, column), task in zip(changes.items(), ("team", "cluttered"), strict=True):
        rows.append([name])
        for arm in arms:
            files = sorted(folders("suite").glob(f"{task}/{arm}/*/scores.json"))
            own = pd.DataFrame(json.loads(file.read_text()) for file in files)
            change = (own[column] - own.return_mean) / (ends[EXPERT] - ends[FLOOR])[task]
            rows[-1].append(bracketed(mean_interval(change.to_numpy()), "+z.2f"))
    return table(["Change in normalised return", *(f"`{arm}`" for arm in arms)], rows)


def draw_comparison(path: Path) -> None:
    curves = results("suite").query("task == 'centred'").set_index("arm").loc[[*HEADLINE, FLOOR]].reset_index()
    with sns.axes_style("whitegrid"):
        figure = Figure(figsize=(5.2, 3.2), layout="constrained")
        plot_arms(axes := figure.subplots(), curves, "return_mean")
        names = ["true state", "CNN", "slots with L_VAD", "slots, no loss", "sees nothing"]
        for line, name in zip(axes.lines, names, strict=True):
            line.set_label(name)
        axes.set(ylabel="episode return")
        save_with_legend(figure, path, dpi=110)


def draw_suite(path: Path) -> None:
    """A first frame of each task, as agent 0 sees it."""
    figure, key = Figure(figsize=(9, 1.25), layout="constrained"), jax.random.key(3)
    for axes, name in zip(figure.subplots(1, len(TASKS)), TASKS, strict=True):
        config = task_config({"task": name})
        task, background = make_task(config), make_background(config.render)
        scene = task.picture(task.reset(key), 0)
        assert isinstance(scene, Scene)
        seen = scene.through(config.render.camera)
        axes.imshow(render(seen, config.render.size, background, background.first_backdrop(key)))
        axes.set_title(name, size=9)
        axes.set(xticks=[], yticks=[])
    figure.savefig(path, dpi=110)


TABLES = (suite_headline, suite_tasks, suite_rules, suite_scores, thesis_gains, tuning, transfer)
