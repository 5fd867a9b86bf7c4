"""New runs of a published study, set against the published ones."""

from pathlib import Path

import pandas as pd
import seaborn as sns
from matplotlib.figure import Figure

from marl_vad.config.suite import EDITIONS
from marl_vad.evaluation.agreement import agreement
from marl_vad.evaluation.scores import RUN, on_ranked_seeds, run_scores, scale_ends
from marl_vad.reporting.figures import arm_styles, panels, plot_arms, save_with_legend
from marl_vad.reporting.wording import table
from marl_vad.storage.atomic import replace_table, replace_text
from marl_vad.storage.stored_run import FAILED

TEST = (
    "Each figure is a score, or a mean return where the study has no expert, on the same seeds. The tolerance is how "
    "far another course of training may move it; the 5% chance of a false alarm is shared among the rows."
)


def write_reproduction(study: str, new: pd.DataFrame, published: pd.DataFrame, out: Path) -> tuple[str, bool]:
    """From two tables of `load_results`. Returns the verdicts as Markdown, and whether every arm agrees."""
    edition = next((own for own in EDITIONS if own.study == study), None)
    ends = scale_ends(on_ranked_seeds(published, edition))
    verdicts = agreement(run_scores(new, ends), run_scores(published, ends))
    failed = new[new.status == FAILED].groupby(["task", "arm"]).seed.nunique()
    verdicts["failed_seeds"] = [failed.get((row.task, row.arm), 0) for row in verdicts.itertuples()]
    rows = [
        [row.task, row.arm + f" ({row.failed_seeds} failed)" * (row.failed_seeds > 0), f"{row.new:z.2f}"]
        + [f"{row.published:z.2f} ± {row.tolerance:.2f}", "yes" if row.agrees else "**no**"]
        for _, row in verdicts.iterrows()
    ]
    differing = ", ".join(verdicts.arm[~verdicts.agrees].unique())
    sentence = f"These arms disagree with the published runs: {differing}." if differing else "Every arm agrees."
    digest = "\n\n".join([table(["Task", "Arm", "Here", "Published", "Agrees"], rows), TEST, sentence])
    _draw(new, published.merge(new[RUN].drop_duplicates()), out / "reproduction.png")
    replace_table(out / "reproduction.csv", verdicts)
    replace_text(out / "reproduction.md", f"# Reproducing {study}\n\n{digest}\n\n![Curves](reproduction.png)\n")
    return digest, not differing


def _draw(new: pd.DataFrame, published: pd.DataFrame, path: Path) -> None:
    with sns.axes_style("whitegrid"):
        figure, tasks = Figure(layout="constrained"), new.groupby("task", sort=False)
        for axes, (task, own) in zip(panels(figure, len(tasks), 5.0), tasks, strict=True):
            for arm, (colour, *_) in arm_styles(list(own.arm.unique())).items():
                steps = published[(published.arm == arm) & (published.task == task)].groupby("env_steps").return_mean
                axes.fill_between(list(steps.groups), steps.min(), steps.max(), color=colour, alpha=0.2, linewidth=0)
            plot_arms(axes, own, "return_mean", bands=False)
            axes.set(title=f"{task}: new means, over the published range", ylabel="episode return")
        save_with_legend(figure, path, dpi=110)
