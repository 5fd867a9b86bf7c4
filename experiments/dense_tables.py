"""The tables and the figure of docs/every-pixel.md."""

import json
from pathlib import Path

import pandas as pd
import seaborn as sns
from matplotlib.figure import Figure
from published import folders, lead, results, scores

from marl_vad.config.suite import FLOOR
from marl_vad.evaluation.intervals import mean_interval
from marl_vad.evaluation.scores import by_seed, leads
from marl_vad.reporting.figures import panels, plot_arms, save_with_legend
from marl_vad.reporting.wording import bracketed, table

TASKS, FINAL = ("partners", "textured"), "final_return"
ARMS = ("state", "blind", "pixel", "cnn", "keypoints", "vad", "recon", "vad-no-cells")


def _arms(study: str) -> str:
    runs, rows = scores(study), []
    gap = leads(runs, "state", FLOOR, FINAL).mean()
    for arm in (arm for arm in ARMS if arm in set(runs.arm)):
        closed = (
            "–" if arm in ("state", FLOOR) else bracketed(mean_interval(leads(runs, arm, FLOOR, FINAL) / gap), "z.0%")
        )
        final = bracketed(mean_interval(by_seed(runs, arm, FINAL).to_numpy()))
        rows.append([arm, final, closed, lead(runs, arm, "vad", FINAL), *[_tracked(study, arm)] * (study in TASKS)])
    header = [f"Arm of `{study}`", "Final return", "Gap closed", "Minus `vad`'s return", "Things with a slot"]
    return table(header[: len(rows[0])], rows)


def _tracked(study: str, arm: str) -> str:
    stored = [json.loads(path.read_text()) for path in folders(study).glob(f"{arm}/*/scores.json")]
    share = pd.Series([own.get("things_tracked") for own in stored], dtype=float).mean()
    return "–" if pd.isna(share) else f"{share:.0%}"


def dense_arms() -> str:
    return "\n\n".join(map(_arms, TASKS))


def dense_long() -> str:
    return _arms("partners-long")


def thesis_small() -> str:
    final = scores("thesis-small").pivot(index="seed", columns="arm", values=FINAL)[["blind", "vad", "state"]]
    closed = (final.vad - final.blind) / (final.state - final.blind)
    rows = [[str(seed), *(f"{x:.2f}" for x in own), f"{closed[seed]:.0%}"] for seed, own in final.iterrows()]
    return table(["Seed", *(f"`{arm}`'s final return" for arm in final), "Gap closed"], rows)


TABLES = (dense_arms, dense_long, thesis_small)


def draw_tasks(path: Path) -> None:
    with sns.axes_style("whitegrid"):
        figure = Figure(layout="constrained")
        for axes, task in zip(panels(figure, len(TASKS), 5.1), TASKS, strict=True):
            shown = results(task).set_index("arm").loc[list(ARMS[:-1])].reset_index()
            plot_arms(axes, shown, "return_mean")
            axes.set(title=task, ylabel="episode return per agent", ylim=(-16.5, -8.4))
        save_with_legend(figure, path, dpi=100)
