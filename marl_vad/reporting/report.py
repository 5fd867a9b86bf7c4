"""The report of any runs, a study's or a suite's: Markdown, CSV, LaTeX and figures."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from marl_vad.config.files import check_writable
from marl_vad.config.settings import UsageError
from marl_vad.config.suite import EXPERT, FLOOR
from marl_vad.reporting.figures import draw_agents, draw_curves
from marl_vad.reporting.marl_eval import marl_eval
from marl_vad.reporting.score_figures import draw_aggregates, draw_profiles, draw_strengths
from marl_vad.reporting.standings import ALL, Standings
from marl_vad.reporting.verdict import cautions, cells, marked, verdicts
from marl_vad.reporting.wording import NOTHING, bullets, literal, table
from marl_vad.storage import published
from marl_vad.storage.atomic import replace_table, replace_text
from marl_vad.storage.collect import Contest, collect, varying
from marl_vad.storage.protocol import beside_published, read_entries
from marl_vad.storage.results import find_runs
from marl_vad.studies import shipped

LEGEND = (
    "A return is an episode's summed reward per agent. A score is its mean over all evaluations after step 0, where 0 "
    f"is {FLOOR}'s final return and 1 the {EXPERT}'s; without those two arms it stays a raw mean return. Early is the "
    "first quarter of training, and final its last tenth. A lead is a difference of scores, and a gain one of returns "
    "as a share of the baseline's; both are paired by seed. Brackets and bands are 95% intervals over whole seeds. "
    "A lead has a * if it is still clear of 0 after Bonferroni's correction for the number of leads. Seconds are "
    "the fastest seed's, on whichever machine trained it, so they compare only arms that had the same idle one. "
    "For L_VAD, Muppidi (2025, table 5.1) reports an early gain of +21.8% and a final one of +7.6%."
)
PUBLISHED_REPORTS = Path("runs/published")


@dataclass(frozen=True)
class Report:
    folder: Path
    summary: pd.DataFrame
    """What summary.csv or leaderboard.csv holds."""
    digest: str
    """The main tables, the verdicts and the runs left out."""


def write_report(
    folders: Sequence[str | Path],
    out: str | Path | None = None,
    *,
    baseline: str | None = None,
    arms: Sequence[str] | None = None,
    until: int | None = None,
) -> Report:
    """Compare the runs in `folders`, and write to `out`; by default to `report` in the first of them.

    Each of `arms`, or every arm, is judged on its steps up to `until`, against `baseline` or else itself with no loss.
    Folders that `bench` wrote get the suite's leaderboard. A published study's name will do for a folder.
    """
    baseline, arms = baseline and baseline.strip().lower(), [arm.strip().lower() for arm in arms or ()]
    standings = Standings(contest := read_contest(folders, until), baseline, until)
    rows = _chosen(standings, arms)
    if out is None:
        by_name = published.locate_results(first := Path(folders[0])) != first
        out = PUBLISHED_REPORTS / first if by_name else first / "report"
    check_writable(out := Path(out))

    rows = rows.assign(name=rows.apply(marked, axis=1))
    curves = standings.curves.merge(rows[["task", "arm", "name"]]).assign(arm=lambda own: own.pop("name"))
    page, digest = [_title(standings)], []
    for label, own in rows.groupby("task", sort=False):
        text = cells(own)
        section = [*_heading(standings, str(label)), table(list(text), text.to_numpy().tolist())]
        if label not in standings.summed or ALL not in set(rows.task):
            section += [verdicts(standings, own), *cautions(standings, own)]
            digest += section
        page += [*section, *_figures(standings, rows, curves, str(label), out)]
    if len(standings.arms) > 1 and not contest.is_suite:
        draw_curves(curves.assign(arm=curves.task + " " + curves.arm), "All runs", out / "curves.png")
        page += ["## All runs", "![Reward curves of all runs](curves.png)"]
    notes = _not_ranked(standings, set(rows.arm)) + _left_out(contest, arms)

    stem, main = "leaderboard" if contest.is_suite else "summary", rows[rows.task == ALL]
    names = {label: next(iter(own.values())).task for label, own in standings.arms.items()}
    summary = rows.drop(columns="name").assign(comparison=rows.task, task=rows.task.replace(names))
    replace_table(out / f"{stem}.csv", summary)
    replace_text(out / f"{stem}.tex", _latex(main if len(main) else rows))
    replace_text(out / "marl_eval.json", json.dumps(marl_eval(standings, curves)) + "\n")
    replace_text(out / "report.md", "\n\n".join(filter(None, [page[0], LEGEND, *notes, *page[1:]])) + "\n")
    return Report(out, summary.reset_index(drop=True), "\n\n".join(filter(None, [page[0], *digest, *notes])))


def read_contest(folders: Sequence[str | Path], until: int | None = None) -> Contest:
    """A study's runs by section, or a suite's entries beside the published arms."""
    sources = list(map(published.locate_results, folders))
    if not (found := find_runs(sources)).is_suite:
        return collect(found, until)
    entries = read_entries(found, sources, until)
    if not any(entries.sections.values()):
        path, why = next(iter(entries.left_out.items()))
        raise UsageError(f"no run here can stand on the leaderboard; {path}: {why}")
    if entries.edition and {own.resolve() for own in sources} == {(shipped.RESULTS / entries.edition.study).resolve()}:
        return replace(entries, published=frozenset(entries.faults), faults={})
    return entries if entries.preset else beside_published(entries)


def _chosen(standings: Standings, arms: list[str]) -> pd.DataFrame:
    """The rows of these arms and of their baselines, or all."""
    rows = standings.table
    for arm in {*arms, standings.asked} - {None, *rows.arm}:
        left_out = standings.contest.left_out.items()
        why = next((f"{path}: {why}" for path, why in left_out if path.parent.name == arm), None)
        raise UsageError(
            f"there are no runs of {arm} to report; {why or 'choose from ' + ', '.join(rows.arm.unique())}"
        )
    return rows[rows.arm.isin([*arms, standings.asked, *rows.baseline[rows.arm.isin(arms)]])] if arms else rows


def _title(standings: Standings) -> str:
    if not (edition := (contest := standings.contest).edition):
        return "# Report"
    parts = ["all tasks" if tuple(standings.arms) == edition.tasks else ", ".join(standings.arms)]
    parts += [f"the first {standings.until:,} steps"] if standings.until else []
    parts += [f"at the budget of the preset {contest.preset}, which no published run has"] if contest.preset else []
    return f"# Leaderboard, version {edition.version}: {'; '.join(parts)}"


def _heading(standings: Standings, label: str) -> list[str]:
    if label == ALL:
        return []
    firsts = {own: runs[0] for own, runs in standings.contest.sections.items() if runs}
    here = [literal(f"{name} = {firsts[label].setting(name)}") for name in varying(firsts[label], firsts.values())]
    return [f"## {_section_title(standings, label)}", f"Here {', '.join(here)}." * bool(here)]


def _section_title(standings: Standings, label: str) -> str:
    runs, steps = list(standings.arms[label].values()), standings.curves.env_steps[standings.curves.task == label].max()
    part = "the first " * any(run.setting("env_steps") > steps for run in runs)
    return f"{runs[0].algorithm.upper()} on {runs[0].task}, {part}{steps:,} steps"


def _figures(standings: Standings, rows: pd.DataFrame, curves: pd.DataFrame, label: str, out: Path) -> list[str]:
    """A suite's tasks share their figures."""
    if label == ALL:
        draw_strengths(rows, out / "strengths.png")
        draw_aggregates(overall := rows[rows.task == ALL], out / "aggregates.png")
        draw_profiles(standings.scored(standings.scaled), overall, out / "profiles.png")
        return [f"![{name.capitalize()}]({name}.png)" for name in ("strengths", "aggregates", "profiles")]
    if label in standings.summed:
        return []
    own, suffix = curves[curves.task == label].dropna(axis=1, how="all"), f"-{label}" * (len(standings.arms) > 1)
    draw_curves(own, _section_title(standings, label), out / f"curves{suffix}.png")
    links = [f"![Reward curves](curves{suffix}.png)"]
    if "return_agent_0" in own:
        draw_agents(own, standings.contest.sections[label][0].setting("pixel_agents"), out / f"agents{suffix}.png")
        links.append(f"![Reward curves by agent](agents{suffix}.png)")
    return links


def _not_ranked(standings: Standings, shown: set[str]) -> list[str]:
    if not standings.contest.is_suite:
        return []
    rows, faults = standings.table, standings.contest.faults
    raw = rows.task[rows.final_normalised.isna()].unique()
    lines = [f"{task} has no scale, as no {EXPERT} leads {FLOOR} there, and is in no suite score." for task in raw]
    for arm in (arm for arm in faults if faults[arm] and arm in shown):
        state = "is provisional" if arm in set(rows.arm[rows.task == ALL]) else "has no suite score"
        lines.append(
            f"{arm} {state}: {literal(faults[arm][0])}" + "; `marl-vad verify` says more" * (len(faults[arm]) > 1)
        )
    return ["Not ranked:", bullets(lines)] if lines else []


def _left_out(contest: Contest, arms: list[str]) -> list[str]:
    named = {path: why for path, why in contest.left_out.items() if not arms or path.parent.name in arms}
    return ["Left out:", bullets(f"{literal(path)}: {literal(why)}" for path, why in named.items())] if named else []


def _latex(rows: pd.DataFrame) -> str:
    """A table for each section."""
    tables = (
        f"% {label}\n" + cells(own).replace(NOTHING, "--").to_latex(index=False, escape=True)
        for label, own in rows.groupby("task", sort=False)
    )
    return "\n".join(tables)
