"""Tables and figures from stored runs. Needs only each run's config.toml, run.json and eval.csv."""

import json
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd

from marl_vad.config.files import check_writable
from marl_vad.config.settings import UsageError
from marl_vad.evaluation.merit import REFERENCE, like_beside_like, summarise
from marl_vad.reporting.figures import draw_agents, draw_curves
from marl_vad.reporting.leaderboard import write_leaderboard
from marl_vad.reporting.marl_eval import marl_eval
from marl_vad.reporting.verdict import Verdict
from marl_vad.reporting.wording import Report, literal, table, tables_by_seeds
from marl_vad.storage.atomic import replace_table, replace_text
from marl_vad.storage.collect import Comparison, collect
from marl_vad.storage.protocol import task_folders

LEGEND = (
    "A return is an episode's summed reward per agent, averaged over agents. Early is the first quarter of "
    "training and final its last tenth. Brackets and bands are 95% t-intervals over seeds; differences are "
    "paired by seed. An arm is called ahead or behind only after Bonferroni's correction for a section's verdicts. "
    "A score is 0 at blind's return and 1 at state's, and the threshold is midway between "
    "their final returns."
)


def write_report(
    folders: Sequence[str | Path],
    out: str | Path | None = None,
    *,
    baseline: str | None = None,
    arms: Sequence[str] | None = None,
    until: int | None = None,
) -> Report:
    """Compare the runs in `folders`, and write to `out`; by default to `report` in the first of them.

    Each of `arms`, or every arm, is judged on its steps up to `until`, against `baseline` or else `pixel`.
    Folders that `bench` wrote get the suite's leaderboard.
    """
    baseline, arms = baseline and baseline.strip().lower(), [arm.strip().lower() for arm in arms or ()]
    if all(task_folders(Path(folder)) for folder in folders):
        choices: dict[str, Any] = {"baseline": baseline, "arms": arms, "until": until}
        return write_leaderboard([Path(folder) for folder in folders], None if out is None else Path(out), **choices)
    wanted = [*arms, baseline or REFERENCE] if arms else None
    comparisons, left_out = collect([Path(folder) for folder in folders], wanted, until)
    for arm in filter(None, [*arms, baseline]):
        if not any(arm in comparison.arms for comparison in comparisons):
            why = next((f"; {path}: {why}" for path, why in left_out.items() if path.parent.name == arm), "")
            raise UsageError(f"these folders hold no runs of {arm} to report{why}")
    out = Path(folders[0]) / "report" if out is None else Path(out)
    check_writable(out)

    page, digest = ["# Report", LEGEND], []
    verdicts = [Verdict(comparison, baseline) for comparison in comparisons]
    if len(comparisons) > 1:
        page.append("These runs differ in algorithm or task, so gains are worked out within each section.")
    for verdict in verdicts:
        comparison = verdict.comparison
        heading = [f"## {_title(comparison)}", *_apart(comparison, comparisons)]
        tables = tables_by_seeds(comparison.curves, verdict.baseline, verdict.confounded, verdict.names)
        sentences = "\n".join(f"- {sentence}" for sentence in verdict.sentences())
        notes = _cautions(comparison) + _unequal_settings(verdict) + _watched(comparison)
        page += [*heading, sentences, *chain(*tables), *notes, *_figures(verdict, out), _times(comparison)]
        digest += [*heading, *(own[0] for own in tables), sentences, *notes]
    if len(comparisons) > 1:
        labelled = (_named(verdict, f"{verdict.comparison.label} ") for verdict in verdicts)
        draw_curves(pd.concat(labelled, ignore_index=True), "All runs", out / "curves.png")
        page += ["## All runs", "![Reward curves of all runs](curves.png)"]
    if left_out:
        named = ["## Left out", "\n".join(f"- {literal(path)}: {literal(why)}" for path, why in left_out.items())]
        page[2:2], digest = named, digest + named

    summary = pd.concat(map(_summary, verdicts), ignore_index=True)
    replace_table(out / "summary.csv", summary)
    replace_text(out / "marl_eval.json", json.dumps(marl_eval(verdicts)) + "\n")
    replace_text(out / "report.md", "\n\n".join(page) + "\n")
    return Report(out, summary, "\n\n".join(digest))


def _summary(verdict: Verdict) -> pd.DataFrame:
    """Its rows of summary.csv. Where arms ran different seeds, the `shared_` gains are those to set side by side."""
    comparison, summary = verdict.comparison, verdict.summary
    summary = summary.assign(algorithm=comparison.task.algorithm, comparison=comparison.label)
    runs = pd.DataFrame(
        {"privileged": bool(run.record.get("privileged")), "unstable_seeds": run.instability is not None}
        for run in comparison.runs
    )
    marks = runs.groupby([run.identity.arm for run in comparison.runs]).agg(
        {"privileged": "any", "unstable_seeds": "sum"}
    )
    summary = summary.assign(baseline=verdict.baseline, measure=comparison.measure).join(marks, on="arm")
    shared, *others = like_beside_like(comparison.curves)
    if others and shared.arm.nunique() == len(summary):
        gains = summarise(shared, verdict.baseline, verdict.confounded).set_index("arm").filter(regex="^seeds$|_gain")
        summary = summary.join(gains.add_prefix("shared_"), on="arm")
    return summary


def _title(comparison: Comparison) -> str:
    task, steps = comparison.task, comparison.curves.env_steps.max()
    game = task.task
    part = "the first " * any(run.identity.env_steps > steps for run in comparison.runs)
    return f"{task.algorithm.upper()} on {game}, {part}{steps:,} steps"


def _apart(comparison: Comparison, comparisons: Sequence[Comparison]) -> list[str]:
    own = comparison.runs[0].conditions
    names = dict.fromkeys(name for other in comparisons for name in own.task_against(other.runs[0].conditions))
    return [f"Here {', '.join(literal(f'{name} = {own.values.get(name)}') for name in names)}."] if names else []


def _named(verdict: Verdict, prefix: str = "") -> pd.DataFrame:
    curves = verdict.comparison.curves
    return curves.assign(arm=prefix + curves.arm.map(verdict.names))


def _figures(verdict: Verdict, out: Path) -> list[str]:
    comparison, curves = verdict.comparison, _named(verdict)
    suffix = f"-{comparison.label}" if comparison.label else ""
    draw_curves(curves, _title(comparison), out / f"curves{suffix}.png", comparison.measure)
    links = [f"![Reward curves](curves{suffix}.png)"]
    if "return_agent_0" in curves:
        draw_agents(curves, comparison.runs[0].settings["pixel_agents"], out / f"agents{suffix}.png")
        links.append(f"![Reward curves by agent](agents{suffix}.png)")
    return links


def _cautions(comparison: Comparison) -> list[str]:
    notes = [
        f"{arm} is privileged: its loss reads the other agents' true actions, which no pixel shows."
        for arm, run in comparison.arms.items()
        if run.record.get("privileged")
    ]
    if comparison.measure != "return_mean":
        agent = comparison.measure.removeprefix("return_").replace("_", " ")
        notes.append(f"The game has two sides, so every return here is that of {agent}, which is under test.")
    if unstable := [f"- {literal(run.path)}: {literal(run.instability)}" for run in comparison.runs if run.instability]:
        notes += ["These runs were unstable, and are averaged in:", "\n".join(unstable)]
    return notes


def _unequal_settings(verdict: Verdict) -> list[str]:
    """Whatever differs between arms besides what makes them arms, so that no unfair comparison goes unsaid."""
    arms = {arm: run.conditions for arm, run in verdict.comparison.arms.items()}
    seeing = [arm for arm, own in arms.items() if own.sees_pixels]
    base = verdict.baseline if verdict.baseline in arms else [*seeing, *arms][0]
    lines = [
        f"- {arm}: {', '.join(literal(f'{name} = {value}') for name, (value, _) in changed.items())}"
        for arm, own in arms.items()
        if (changed := own.arm_against(arms[base]))
    ]
    return [f"Settings that differ from {base}'s:", "\n".join(lines)] if lines else []


def _watched(comparison: Comparison) -> list[str]:
    return [
        f"Before its {run.identity.env_steps:,} steps, {arm} watched {frames:,} frames of video."
        for arm, run in comparison.arms.items()
        if (frames := run.record.get("frames_watched"))
    ]


def _times(comparison: Comparison) -> str:
    names = ["compile_seconds", "train_seconds", "eval_seconds"]
    records = pd.DataFrame([run.record | {"arm": run.identity.arm} for run in comparison.runs])
    means = records.reindex(columns=["arm", *names]).groupby("arm", sort=False).mean()
    rows = [[str(arm), *(f"{seconds:.1f}" for seconds in row)] for arm, row in means.iterrows()]
    return table(["Seconds per run", "Compiling", "Training", "Evaluating"], rows)
