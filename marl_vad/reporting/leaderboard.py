"""The suite's leaderboard: the user's arms beside the published ones, as Markdown, CSV, LaTeX and figures."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from marl_vad.config.files import check_writable
from marl_vad.config.settings import UsageError
from marl_vad.config.suite import EXPERT, FLOOR, SEEDS, TASKS
from marl_vad.evaluation.intervals import Estimate
from marl_vad.evaluation.scores import ALL, FAVOURS_COPYING, leaderboard, normalised, run_returns, scale_ends
from marl_vad.reporting.suite_figures import draw_aggregates, draw_profiles, draw_strengths
from marl_vad.reporting.wording import Report, bracketed, interval, literal, table
from marl_vad.storage.atomic import replace_table, replace_text
from marl_vad.storage.protocol import read_entries
from marl_vad.storage.published import SUITE
from marl_vad.storage.stored_run import StoredRun

LEGEND = (
    "A score is the mean return over all evaluations after step 0, where 0 is blind's final return and 1 the expert's. "
    "The suite score is its mean over tasks, with a 95% stratified bootstrap interval. A lead is paired by seed, with "
    "a 95% t-interval, and has a * if it is still clear of 0 after Bonferroni's correction for the number of leads. "
    f"An arm with fewer than {len(SEEDS)} seeds is provisional: seeds differ in their evaluation episodes, so set it "
    "beside another arm by its lead, not by its score."
)
LEARNS = 0.1
"""A baseline whose suite score is lower has learned next to nothing."""


def write_leaderboard(
    folders: Sequence[Path],
    out: Path | None = None,
    *,
    baseline: str | None = None,
    arms: Sequence[str] | None = None,
    until: int | None = None,
    preset: str | None = None,
) -> Report:
    """Of the tasks that `folders` hold. With a `preset`, it is of that budget, and has no published runs."""
    entries = read_entries(list(folders), preset)
    if not entries.runs:
        why = "".join(f"; {path}: {reason}" for path, reason in list(entries.left_out.items())[:1])
        raise UsageError(f"no run here can stand on the leaderboard{why}")
    own = {run.identity.arm: run.conditions.values["agent.loss"] for run in entries.runs}
    tasks = [task for task in TASKS if any(run.identity.task == task for run in entries.runs)]
    published = [] if preset else [run for run in read_entries([SUITE]).runs if run.identity.task in tasks]
    published = [_beside(run, own) for run in published]
    runs = entries.runs + [run for run in published if run.identity.arm not in own]
    facts = _facts(runs)
    if unknown := [arm for arm in [*(arms or ()), baseline] if arm and arm not in facts.index]:
        raise UsageError(f"there are no runs of {unknown[0]}; choose from {', '.join(facts.index)}")

    ends = scale_ends(returns_of(published or entries.runs))
    scores = normalised(returns_of(runs, until), ends).sort_values("task", key=lambda task: task.map(tasks.index))
    if scores.empty:
        raise UsageError(f"a score needs runs of {FLOOR}, and of an {EXPERT} who leads it, and no task here has them")
    baselines = {arm: baseline or _without_loss(facts, arm) for arm in facts.index}
    shown = {*arms, *(baselines[arm] for arm in arms)} if arms else set(facts.index)
    scores = scores[scores.arm.isin(shown)]
    board = _with_facts(leaderboard(scores, baselines), runs, facts)

    out = folders[0] / "report" if out is None else out
    check_writable(out)
    is_published = [folder.resolve() for folder in folders] == [SUITE.resolve()]
    notes = _notes(board, facts, set() if is_published else own.keys() & {run.identity.arm for run in published})
    notes += [f"{task} has no scale, as no {EXPERT} leads {FLOOR} there." for task in tasks if task not in ends.index]
    if entries.left_out:
        lines = (f"- {literal(path)}: {literal(why)}" for path, why in entries.left_out.items())
        notes += ["Kept off the leaderboard:", "\n".join(lines)]
    title = _title(list(scores.task.unique()), until, preset)
    digest = "\n\n".join([title, markdown(overall(board)), *notes])
    page = [digest, LEGEND, "## By task", markdown(by_task(board)), "![Scores by task](strengths.png)"]
    draw_strengths(board, out / "strengths.png")
    if everywhere := list(board.arm[board.task == ALL]):
        draw_aggregates(board, out / "aggregates.png")
        draw_profiles(scores, everywhere, out / "profiles.png")
        page += ["![Aggregates](aggregates.png)", "![Performance profiles](profiles.png)"]
    replace_table(out / "leaderboard.csv", board)
    replace_text(out / "leaderboard.tex", overall(board).replace("–", "--").to_latex(index=False, escape=True))
    replace_text(out / "report.md", "\n\n".join(page) + "\n")
    return Report(out, board, digest)


def returns_of(runs: Sequence[StoredRun], until: int | None = None) -> pd.DataFrame:
    """`run_returns`, of each run's steps up to `until`."""
    tags = ({"task": run.identity.task, "arm": run.identity.arm, "seed": run.identity.seed} for run in runs)
    curves = pd.concat([run.curve.assign(**own) for run, own in zip(runs, tags, strict=True)], ignore_index=True)
    returns = run_returns(curves[curves.env_steps <= until] if until else curves)
    if returns.whole.isna().any():
        raise UsageError(f"--until {until:,} leaves a run no evaluation after step 0; give a later step")
    return returns


def overall(board: pd.DataFrame) -> pd.DataFrame:
    """The rows for all tasks together, as text."""
    columns = [
        "Arm",
        "Encoder",
        "Seeds",
        "Suite score",
        f"Without {FAVOURS_COPYING}",
        "IQM",
        "Final",
        "Lead",
        "Over",
        "Seconds a run",
    ]
    rows = [
        [row.arm + " (privileged)" * row.privileged, row.encoder, f"{row.seeds}" + " (provisional)" * row.provisional]
        + [interval(row, "score"), bracketed(Estimate(row.get(f"score_without_{FAVOURS_COPYING}", math.nan)))]
        + [f"{row.iqm:z.2f}", f"{row.final_normalised:z.2f}"]
        + [interval(row, "lead", "+.2f") + "*" * row.lead_is_real, row.baseline if row.paired_seeds else "–"]
        + [f"{row.seconds:.0f}"]
        for _, row in board[board.task == ALL].iterrows()
    ]
    return pd.DataFrame(rows, columns=columns)


def by_task(board: pd.DataFrame) -> pd.DataFrame:
    """Each arm's score on each task, as text."""
    rows = board[board.task != ALL]
    cells = rows.assign(text=rows.apply(interval, axis=1, name="score")).pivot(
        index="arm", columns="task", values="text"
    )
    return cells.loc[board.arm.unique(), rows.task.unique()].fillna("–").rename_axis("Arm").reset_index()


def markdown(cells: pd.DataFrame) -> str:
    return table(list(cells.columns), cells.to_numpy().tolist())


def _beside(run: StoredRun, losses: dict[str, str]) -> StoredRun:
    """A published run, under another name if the user's own loss has taken its arm's."""
    arm, loss = run.identity.arm, run.conditions.values["agent.loss"]
    if losses.get(arm, loss) == loss:
        return run
    return replace(run, identity=run.identity.model_copy(update={"arm": f"{arm}.published"}))


def _facts(runs: Sequence[StoredRun]) -> pd.DataFrame:
    rows = [
        {
            "arm": run.identity.arm,
            "encoder": run.encoder,
            "has_loss": run.conditions.values["agent.loss"] != "none" or run.conditions.values["agent.imitates"],
            "privileged": bool(run.record.get("privileged")),
            "unstable": run.instability is not None,
        }
        for run in runs
    ]
    how = {"encoder": "first", "has_loss": "any", "privileged": "any", "unstable": "sum"}
    return pd.DataFrame(rows).groupby("arm", sort=False).agg(how)


def _without_loss(facts: pd.DataFrame, arm: str) -> str:
    """The arm that shows what this one's loss adds; for one with no loss, the floor."""
    if not facts.has_loss[arm]:
        return FLOOR
    built_in = {"slots": "pixel"}.get(facts.encoder[arm], facts.encoder[arm])
    alike = facts.index[(facts.encoder == facts.encoder[arm]) & ~facts.has_loss]
    return built_in if built_in in alike or alike.empty else alike[0]


def _with_facts(board: pd.DataFrame, runs: Sequence[StoredRun], facts: pd.DataFrame) -> pd.DataFrame:
    times = pd.DataFrame({"arm": run.identity.arm, "task": run.identity.task, "seconds": run.seconds} for run in runs)
    fastest = times.groupby(["arm", "task"], as_index=False).min()  # the others may have shared their machine
    times = pd.concat([fastest, fastest.assign(task=ALL)])
    board = board.join(facts[["encoder", "privileged"]], on="arm")
    board = board.join(times.groupby(["arm", "task"]).mean(), on=["arm", "task"])
    first = ["arm", "task", "encoder", "seeds", "score", "score_low", "score_high", "final_normalised"]
    return board[[*first, *board.columns.drop(first)]]


def _title(tasks: list[str], until: int | None, preset: str | None) -> str:
    parts = ["all tasks" if len(tasks) == len(TASKS) else ", ".join(tasks)]
    parts += [f"the first {until:,} steps"] if until else []
    parts += [f"at the budget of the preset {preset}, which no published run has"] if preset else []
    return f"# Leaderboard: {'; '.join(parts)}"


def _notes(board: pd.DataFrame, facts: pd.DataFrame, replaced: set[str]) -> list[str]:
    rows = board[board.task == ALL].set_index("arm")
    idle = [arm for arm in rows.baseline.dropna().unique() if arm != FLOOR and rows.score[arm] < LEARNS]
    notes = [f"{arm} learns next to nothing, so a lead over it says only that an arm learns at all." for arm in idle]
    for arm in board.arm.unique():
        if arm not in rows.index:
            notes.append(f"{arm} has no suite score, as it has no seed on every one of these tasks.")
        elif facts.has_loss[arm] and not rows.paired_seeds[arm]:
            notes.append(f"{arm} has no lead, as it shares no seed with a baseline: run its encoder with no loss too.")
        if facts.unstable[arm]:
            notes.append(f"{facts.unstable[arm]} of {arm}'s runs were unstable, and are averaged in.")
    return notes + [f"{arm} shows your runs, in place of the published ones." for arm in sorted(replaced)]
