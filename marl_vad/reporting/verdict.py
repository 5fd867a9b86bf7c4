"""The standings in words: a table, how each arm stands against its baseline, and what a reader must know."""

import numpy as np
import pandas as pd

from marl_vad.config.suite import EDITIONS, FLOOR
from marl_vad.evaluation.intervals import Estimate
from marl_vad.reporting.standings import ALL, Standings
from marl_vad.reporting.wording import NOTHING, bracketed, bullets, interval, literal
from marl_vad.storage.conditions import Differences
from marl_vad.storage.stored_run import FAILED, StoredRun
from marl_vad.studies.shipped import RESULTS

LEARNS = 0.1
"""A baseline whose score is lower has learned next to nothing."""


def marked(row: pd.Series) -> str:
    """An arm's name, as every table and figure shows it."""
    marks = ["privileged"] * row.privileged + [f"{row.failed_seeds} failed"] * (row.failed_seeds > 0)
    marks += ["unstable"] * (row.unstable_seeds > 0) + ["provisional"] * row.get("provisional", False)
    return f"{row.arm} ({', '.join(marks)})" if marks else row.arm


def cells(rows: pd.DataFrame) -> pd.DataFrame:
    """Rows of the standings as text, without the columns that none of them has."""

    def line(row: pd.Series) -> dict[str, str]:
        def number(name: str, style: str = "z.2f") -> str:
            return bracketed(Estimate(row.get(name, np.nan)), style)

        over = f"{row.baseline}" + f" (n = {row.paired_seeds})" * (row.paired_seeds != row.seeds)
        return {
            "Rank": number("rank", ".0f"),
            "Arm": marked(row),
            "Encoder": row.encoder,
            "Seeds": str(row.seeds),
            "Mean return" if np.isnan(row.final_normalised) else "Score": interval(row, "score"),
            **{own.apart.replace("_", " ").capitalize(): number(f"score_{own.apart}") for own in EDITIONS},
            "IQM": number("iqm") if row.task == ALL else NOTHING,
            "Final": number("final_normalised"),
            "Final return": interval(row, "final_return"),
            "Lead": interval(row, "lead", "+z.2f") + "*" * row.lead_is_real,
            "Over": over if row.paired_seeds else NOTHING,
            "Early gain": interval(row, "early_gain", "+z.1%"),
            "Final gain": interval(row, "final_gain", "+z.1%"),
            "Seconds a run": number("seconds", ".0f"),
        }

    text = pd.DataFrame([line(row) for _, row in rows.iterrows()])
    return text.loc[:, (text != NOTHING).any()]


def verdicts(standings: Standings, rows: pd.DataFrame) -> str:
    """A line for each arm of a section that is not a published one."""
    own = rows[~(rows.arm.isin(standings.contest.published) & rows.task.isin(standings.official))]
    return bullets(filter(None, (_verdict(standings, row) for _, row in own.iterrows())))


def cautions(standings: Standings, rows: pd.DataFrame) -> list[str]:
    label, scaled = rows.task.iloc[0], rows.dropna(subset="final_normalised")
    idle = scaled.arm[scaled.arm.isin(rows.baseline) & (scaled.arm != FLOOR) & (scaled.score < LEARNS)]
    notes = [f"{arm} learns next to nothing, so a lead over it says only that an arm learns at all." for arm in idle]
    notes += [f"{arm} is privileged: it reads the other agents' true actions." for arm in rows.arm[rows.privileged]]
    if rows.seeds.nunique() > 1:
        notes.append("Arms ran different seeds, and a seed has its own episodes: set them side by side by their leads.")
    if (rows.paired_seeds > rows.seeds).any():
        notes.append("Scores are on the seeds that every ranked arm has, and a lead is on all n that both arms ran.")
    if (measure := rows.measure.iloc[0]) != "return_mean":
        agents = measure.replace("return_", "").replace("_", " ").replace("+", " and ")
        notes.append(f"The game has two sides, so a return here is that of {agents}, under test.")
    sections = standings.contest.sections
    runs = [run for own in sections if label in (ALL, own) for run in sections[own] if run.arm in set(rows.arm)]
    for arm, run in {run.arm: run for run in runs}.items():
        if frames := run.record.get("frames_watched"):
            notes.append(f"Before its {run.setting('env_steps'):,} steps, {arm} watched {frames:,} frames of video.")
    lists = {
        "These runs failed. From there on, each keeps the worse of its first and its last evaluation:": [
            f"{_place(run)}: {literal(run.record['error'])}" for run in runs if run.status == FAILED
        ],
        "These runs were unstable, and count like any other:": [
            f"{_place(run)}: {literal(run.record['unstable'])}" for run in runs if run.record.get("unstable")
        ],
    }
    return notes + [part for title, lines in lists.items() if lines for part in (title, bullets(lines))]


def _place(run: StoredRun) -> str:
    """A published run has no folder, and where the package is installed is no part of a report."""
    return literal(run.path.relative_to(RESULTS).as_posix() if run.path.is_relative_to(RESULTS) else run.path)


def _verdict(standings: Standings, row: pd.Series) -> str | None:
    label = row.task if row.task != ALL else next(own for own, arms in standings.arms.items() if row.arm in arms)
    run, name, baseline = standings.arms[label][row.arm], marked(row), standings.baseline(row.task, row.arm)
    if baseline is None:
        if not run.has_loss or row.arm == standings.asked:
            return None
        for nearest in standings.without_loss(label, row.arm):
            return (
                f"There is no verdict on {name}: it differs from {nearest.arm} in more than its loss, with "
                f"{_listed(run.conditions.beside_the_loss(nearest.conditions))}. Run those settings with no loss too, "
                f"or compare them as they are with `--baseline {nearest.arm}`."
            )
        return f"There is no verdict on {name}: it needs runs with no loss, or a `--baseline`."
    if not row.paired_seeds:
        return f"{name} can't be compared with {baseline}: they share no seed."
    lead = f"(lead {interval(row, 'lead', '+z.2f')})"
    standing = f"{'ahead of' if row.lead > 0 else 'behind'} {baseline} {lead}"
    if row.lead_is_real:
        sentence = f"{name} is {standing}."
    elif row.lead_low > 0 or row.lead_high < 0:
        sentence = f"{name} seems {standing}, but among this report's comparisons that may be chance."
    else:
        sentence = (
            f"{'These runs' if row.paired_seeds > 1 else 'One seed'} can't tell {name} and {baseline} apart {lead}."
        )
    if besides := _listed(run.conditions.beside_the_loss(standings.arms[label][baseline].conditions)):
        sentence += f" It also differs in {besides}."
    return sentence


def _listed(differences: Differences) -> str:
    return ", ".join(literal(f"{name} = {own}, not {theirs}") for name, (own, theirs) in differences.items())
