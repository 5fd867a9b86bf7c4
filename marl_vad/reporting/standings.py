"""Every figure of a report, as one table: a row per task and arm, and in a suite per arm for all tasks together."""

from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from marl_vad.config.schedule import WINDOWS
from marl_vad.config.settings import UsageError
from marl_vad.config.suite import FLOOR, REFERENCE, Edition
from marl_vad.evaluation.intervals import Sample, interquartile_mean, is_real, mean_interval
from marl_vad.evaluation.scores import RUN, gain, on_ranked_seeds, run_scores, scale_ends
from marl_vad.storage.collect import Contest
from marl_vad.storage.results import as_table
from marl_vad.storage.stored_run import FAILED, FINISHED, StoredRun
from marl_vad.studies.entries import SEARCHED

ALL = "all"
"""The task of the rows that sum up every task."""
FIGURES = ["score", "final_normalised", *(f"{window}_return" for window in WINDOWS)]


@dataclass(frozen=True)
class Standings:
    contest: Contest
    asked: str | None = None
    """A baseline that the user chose. Arms are judged against it whatever else differs."""
    until: int | None = None

    @cached_property
    def arms(self) -> dict[str, dict[str, StoredRun]]:
        """By section, a run of each arm. The others differ from it only in their seed."""
        return {label: {run.arm: run for run in runs} for label, runs in self.contest.sections.items() if runs}

    @cached_property
    def results(self) -> pd.DataFrame:
        """As `load_results` gives them, with each section's label as its task."""
        return pd.concat([as_table(self.contest.sections[label]).assign(task=label) for label in self.arms])

    @cached_property
    def curves(self) -> pd.DataFrame:
        """The results up to `until`. Runs evaluate at different steps, and none gets further than the first to end."""
        results = self.results.reset_index(drop=True)
        if not self.until:
            return results
        last = results[results.env_steps <= self.until].groupby(RUN).env_steps.max()
        curves = results[results.env_steps <= results.task.map(last.groupby("task").min())]
        if (curves.groupby(RUN).size() < 2).any():
            raise UsageError(f"--until {self.until:,} leaves a run no evaluation after step 0; give a later step")
        return curves

    @cached_property
    def runs(self) -> pd.DataFrame:
        """A row per run, with its scores and what is known of it."""
        facts = self.results.drop_duplicates(RUN).set_index(RUN)
        facts = facts.assign(failed=facts.status == FAILED, seconds=facts.seconds.where(facts.status == FINISHED))
        return run_scores(self.curves, scale_ends(self.scored(self.results))).join(facts, on=RUN)

    def scored(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Those that an arm's own figures come from. Its leads and gains take every seed."""
        return on_ranked_seeds(rows, self.contest.edition)

    @property
    def summed(self) -> tuple[str, ...]:
        """The tasks of the suite score. Any other has only its own section."""
        return self.contest.edition.tasks if self.contest.edition else ()

    @property
    def official(self) -> tuple[str, ...]:
        """The sections in which the suite's protocol holds."""
        return (ALL, *self.summed)

    @property
    def scaled(self) -> pd.DataFrame:
        """The runs of those tasks that have a scale."""
        return self.runs[self.runs.task.isin(self.summed)].dropna(subset="final_normalised")

    @cached_property
    def table(self) -> pd.DataFrame:
        runs, scaled = self.runs, self.scaled
        sections = [(label, runs[runs.task == label]) for label in self.arms]
        if not (edition := self.contest.edition):
            return pd.concat([self._rows([section]) for section in sections], ignore_index=True)
        families = (self._rows(own) for own in ([(ALL, scaled[~scaled.arm.isin(self.contest.mixed)])], sections))
        table = pd.concat([rows for rows in families if len(rows)], ignore_index=True)
        faulty = [arm for arm, faults in self.contest.faults.items() if faults]
        table["provisional"] = table.arm.isin(faulty) | (table.seeds < edition.ranked_seeds)
        table["provisional"] &= table.task.isin(self.official)
        ranked = table[~(table.provisional | table.privileged)]
        table["rank"] = ranked.groupby("task").score.rank(method="min", ascending=False)
        places = table.assign(place=table.groupby("task", sort=False).ngroup())
        return table.loc[places.sort_values(["place", "provisional", "score"], ascending=[True, True, False]).index]

    def baseline(self, label: str, arm: str) -> str | None:
        """For a loss, the arm that differs from it in nothing else. Other arms have a fixed one."""
        if label == ALL:
            found = {self.baseline(own, arm) for own in self.summed if arm in self.arms.get(own, ())}
            return found.pop() if len(found) == 1 else None
        arms, run = self.arms[label], self.arms[label][arm]
        if self.asked or not run.has_loss:
            fixed = self.asked or (FLOOR if self.contest.is_suite else REFERENCE)
            return fixed if fixed in arms and fixed != arm else None
        return next((other.arm for other in self.without_loss(label, arm) if not _confounds(run, other)), None)

    def without_loss(self, label: str, arm: str) -> list[StoredRun]:
        """The arms that observe what this one does and have no loss, the most like it first."""
        run = self.arms[label][arm]
        alike = (
            own for own in self.arms[label].values() if own.setting("agent.observes") == run.setting("agent.observes")
        )
        return sorted((own for own in alike if not own.has_loss), key=lambda own: len(_confounds(run, own)))

    def _rows(self, sections: list[tuple[str, pd.DataFrame]]) -> pd.DataFrame:
        """These are one family of leads. A published lead's family is the published ones, so that it never changes."""
        rows, paired = [], []
        for label, runs in sections:
            tables, scored = _by_seed(runs), _by_seed(self.scored(runs))
            edition = self.contest.edition if label == ALL else None
            for arm in scored:
                baseline = self.baseline(label, arm)
                lead = (tables[arm] - tables.get(baseline or "", np.nan)).score.dropna().mean(axis=1).to_numpy()
                row = {"arm": arm, "task": label} | _figures(runs[runs.arm == arm], scored[arm], edition)
                row |= {"baseline": baseline if len(lead) else None, "paired_seeds": len(lead)}
                row |= mean_interval(lead).columns("lead")
                # Blind's return may be all but 0, so a share of it is given only on request.
                if baseline and len(lead) and label != ALL and (self.asked or baseline != FLOOR):
                    row |= _gains(tables, arm, baseline)
                rows.append(row)
                paired.append((arm in self.contest.published and label in self.official, lead))
        return pd.DataFrame(rows).assign(lead_is_real=_are_real(paired))


def _confounds(run: StoredRun, other: StoredRun) -> set[str]:
    """Lengths differ within a section only where that was asked for."""
    return set(run.conditions.confounds(other.conditions)) - {"env_steps", *SEARCHED[run.setting("agent.observes")]}


def _by_seed(runs: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Each arm's figures by task, on the seeds that it ran on all of them."""
    whole = runs[runs.groupby(["arm", "seed"]).task.transform("size") == runs.task.nunique()]
    arms = whole.groupby("arm", sort=False)
    return {str(arm): own.pivot(index="seed", columns="task", values=FIGURES).astype(float) for arm, own in arms}


def _figures(runs: pd.DataFrame, by_seed: pd.DataFrame, edition: Edition | None) -> dict[str, Any]:
    """Across the tasks of an edition, or on one task."""
    first, scores = runs.iloc[0], by_seed.score
    row: dict[str, Any] = {"encoder": first.encoder, "seeds": len(by_seed)}
    for name in FIGURES[:2] if edition else FIGURES:
        row |= mean_interval(by_seed[name].to_numpy()).columns(name)
    row |= interquartile_mean(scores.to_numpy()).columns("iqm")
    if edition and 0 < (apart := scores.filter(edition.apart_tasks)).shape[1] < scores.shape[1]:
        row |= mean_interval(apart.to_numpy()).columns(f"score_{edition.apart}")
    marks = {
        "failed_seeds": runs.failed.sum(),
        "unstable_seeds": runs.unstable.sum(),
        "privileged": runs.privileged.any(),
    }
    fastest = runs.groupby("task").seconds.min().mean()  # the other seeds may have shared their machine
    return row | marks | {"seconds": fastest, "algorithm": first.algorithm, "measure": first.measure}


def _gains(tables: dict[str, pd.DataFrame], arm: str, baseline: str) -> dict[str, float]:
    """Where arms ran different seeds, the `shared_` gains are those to set side by side."""
    seeds = [set(table.index) for table in tables.values()]
    sets, shared = {"": set(tables[arm].index) & set(tables[baseline].index)}, set.intersection(*seeds)
    sets |= {"shared_": shared} if shared and shared != set.union(*seeds) else {}
    columns: dict[str, float] = {"shared_seeds": len(shared)} if "shared_" in sets else {}
    for (prefix, own), window in product(sets.items(), WINDOWS):
        pair = (tables[name][f"{window}_return"].loc[sorted(own)].to_numpy() for name in (arm, baseline))
        columns |= gain(*pair).columns(f"{prefix}{window}_gain")
    return columns


def _are_real(paired: list[tuple[bool, Sample]]) -> list[bool]:
    tested = [published for published, lead in paired if len(lead) > 1]
    return [is_real(lead, sum(tested) if published else len(tested)) for published, lead in paired]
