"""The tables and the pictures of the suite, in the README, docs/suite.md and docs/results.md."""

from pathlib import Path

import jax
import pandas as pd
import seaborn as sns
from matplotlib.figure import Figure
from published import RESULTS, evaluated, lead, mean_of, results, scale, scores

from marl_vad.config.run import task_config
from marl_vad.config.suite import CURRENT, EXPERT, FLOOR, HELD_OUT, QUESTIONS, REFERENCE, TASKS, TRIAL, TUNING_TASKS
from marl_vad.evaluation.intervals import mean_interval
from marl_vad.evaluation.scores import by_seed, gain, leads, on_ranked_seeds, run_scores, scale_ends
from marl_vad.rendering.backgrounds import make_background
from marl_vad.rendering.render import render
from marl_vad.rendering.scene import Scene
from marl_vad.reporting.figures import plot_arms, save_with_legend
from marl_vad.reporting.wording import bracketed, table
from marl_vad.tasks.interface import make_task

FINAL, NORMALISED, BASELINES = "final_return", "final_normalised", ["cnn", REFERENCE]
MINDS = ("pursuit", "adversary", "recipe")
"""The tasks on which it pays to model another agent."""
HEADLINE = {
    "state": "the true state",
    "cnn": "pixels, through a small CNN",
    "vad": "pixels, through slots, with L_VAD",
    REFERENCE: "pixels, through slots",
}


def on(*tasks: str) -> pd.DataFrame:
    """Every seed, for differences."""
    return scores("suite")[scores("suite").task.isin(tasks)]


def ranked(*tasks: str) -> pd.DataFrame:
    """The seeds that all arms have, for their own scores."""
    return on_ranked_seeds(on(*tasks), CURRENT)


def means(column: str = "score") -> pd.DataFrame:
    """A row per task, and a column per arm that learns, the best first."""
    own = ranked(*TASKS).pivot_table(column, "task", "arm").loc[list(TASKS)].drop(columns=[FLOOR, EXPERT])
    return own[own.mean().sort_values(ascending=False).index]


def suite_headline() -> str:
    rows = [[what, mean_of(ranked("centred"), arm), mean_of(ranked(*TASKS), arm)] for arm, what in HEADLINE.items()]
    return table(["The agent sees", "Score on that task", "Over all nine"], rows)


def suite_tasks() -> str:
    steps = results("suite").groupby("task").env_steps.max()
    return table(["Task", "Asks", "Steps"], [[f"`{name}`", QUESTIONS[name], f"{steps[name]:,}"] for name in TASKS])


def suite_rules() -> str:
    finals, rows = means(NORMALISED), []
    control = scores("uninformed").groupby("task")[NORMALISED].mean()
    for task in TASKS:
        (floor, expert), noise = scale().loc[task], by_seed(on(task), FLOOR, FINAL)[task].std()
        rules = [
            (finals.loc[task, BASELINES].max(), 0.3),
            (min(leads(on(task), "state", arm).mean() for arm in BASELINES), 0.15),
            *([(finals.state[task] - control[task], 0.3)] if task in control else []),
        ]
        cells = [f"{value:z.2f}" if value >= least else f"**{value:z.2f}**" for value, least in rules]
        ends = [f"{floor:z.1f}", f"{expert:.1f}", f"{(expert - floor) / noise:.0f}"]
        rows.append([f"`{task}`", *ends, *cells, "–"][:7])
    return table(["Task", "`blind`", "`expert`", "Scale", "Baseline", "Room", "Needs the other"], rows)


def suite_scores() -> str:
    own = means().T.assign(**{"Held out": means().loc[list(HELD_OUT)].mean()})
    rows = [[f"`{arm}`", *row.map("{:z.2f}".format), mean_of(ranked(*TASKS), str(arm))] for arm, row in own.iterrows()]
    return table(["Arm", *(f"`{task}`" for task in TASKS), "Held out", "All"], rows)


def suite_leads() -> str:
    """Each loss against its agent with none, and the tasks on which that interval leaves out zero."""
    board, rows = pd.read_csv(RESULTS / "suite/report/leaderboard.csv"), []
    losses = board[board.baseline.isin(BASELINES) & board.task.isin(TASKS)]
    for (baseline, arm), own in losses.groupby(["baseline", "arm"]):
        names = own.task.map("`{}`".format).where(~own.lead_is_real, own.task.map("**`{}`**".format))
        where = [", ".join(names[side]) or "–" for side in (own.lead_low > 0, own.lead_high < 0)]
        rows.append(
            [f"`{arm}` − `{baseline}`", *(lead(on(*tasks), arm, baseline) for tasks in (TASKS, HELD_OUT)), *where]
        )
    return table(["Lead", "All", "Held out", "Helps on", "Harms on"], rows)


def suite_agents() -> str:
    """How much more each loss that both agents have gives slots than the CNN, on the seeds that all four arms ran."""
    losses = [arm for arm in means() if f"{arm}-cnn" in means()]

    def more(loss: str) -> str:
        slots, plain, cnn, plain_cnn = (by_seed(on(*TASKS), arm) for arm in (loss, REFERENCE, f"{loss}-cnn", "cnn"))
        return bracketed(mean_interval((slots - plain - cnn + plain_cnn).dropna().to_numpy()), "+z.2f")

    rows = [
        ["Lead on slots, less that on the CNN", *map(more, losses)],
        ["Slots with it, less the CNN with none", *(lead(on(*TASKS), loss, "cnn") for loss in losses)],
    ]
    return table(["Over all nine", *map("`{}`".format, losses)], rows)


def suite_minds() -> str:
    groups = [*([task] for task in MINDS), TASKS]
    pairs = [("vad", "recon"), ("vad", "savi"), ("vad-cnn", "recon-cnn"), ("liam-cnn", "recon-cnn")]
    rows = [["`{}` − `{}`".format(*pair), *(lead(on(*tasks), *pair) for tasks in groups)] for pair in pairs]
    return table(["Lead", *(f"`{task}`" for task in MINDS), "All nine"], rows)


def thesis_gains() -> str:
    rows = []
    for pair in (("vad-cnn", "cnn"), ("vad", REFERENCE)):
        returns = (on("spread").pivot(index="seed", columns="arm", values=own) for own in ("early_return", FINAL))
        gains = (gain(*own[list(pair)].dropna().to_numpy().T) for own in returns)
        rows.append(["`{}` over `{}`".format(*pair), *(bracketed(own, "+z.1%") for own in gains)])
    return table(["On `spread`", "Early gain", "Final gain"], [*rows, ["The thesis's table 5.1", "+21.8%", "+7.6%"]])


def tuning() -> str:
    trials = run_scores(results("suite/tuning"), scale_ends(results("suite/tuning"))).groupby("arm").score.mean()
    best = trials.groupby(lambda name: name.partition(TRIAL)[0]).max()[means().columns]
    published = means().loc[list(TUNING_TASKS)].mean()
    rows = [["Best trial", *best.map("{:z.2f}".format)], ["Published seeds", *published.map("{:z.2f}".format)]]
    return table(["On the tuning tasks", *(f"`{arm}`" for arm in best.index)], rows)


def transfer() -> str:
    """What each change does to the last evaluation, on the task's scale."""

    def change(arm: str, task: str, column: str) -> str:
        own = evaluated("suite", f"{task}/{arm}")
        shares = (own[column] - own.return_mean) / (scale()[EXPERT] - scale()[FLOOR])[task]
        return bracketed(mean_interval(shares.to_numpy()), "+z.2f")

    rows = [
        [f"`{arm}`", change(arm, "team", "return_crossed"), change(arm, "cluttered", "return_on_texture")]
        for arm in means().drop(columns="state")
    ]
    return table(
        ["Change in normalised return", "`team`, beside another seed's agents", "`cluttered`, on a texture"], rows
    )


def draw_comparison(path: Path) -> None:
    curves = on_ranked_seeds(results("suite"), CURRENT).query("task == 'centred'")
    curves = curves.set_index("arm").loc[[*HEADLINE, FLOOR]].reset_index()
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


TABLES = (
    suite_headline,
    suite_tasks,
    suite_rules,
    suite_scores,
    suite_leads,
    suite_agents,
    suite_minds,
    thesis_gains,
    tuning,
    transfer,
)
