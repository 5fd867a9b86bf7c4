"""The search that every arm of the suite gets: the same trials, on the tuning tasks, on seeds that aren't published."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import tomli_w

from marl_vad.config.files import read_toml
from marl_vad.config.run import RunConfig
from marl_vad.config.settings import Table, UsageError, flatten, known_to, merge, nest
from marl_vad.config.suite import EXPERT, FLOOR, REFERENCE, TRIAL, TUNING, TUNING_TASKS
from marl_vad.evaluation.scores import run_scores, scale_ends
from marl_vad.storage.atomic import replace_table, replace_text
from marl_vad.storage.folder import RunFolder
from marl_vad.storage.protocol import check_entries
from marl_vad.storage.results import as_table, find_runs
from marl_vad.storage.stored_run import FINISHED
from marl_vad.studies.arms import resolve_arm
from marl_vad.studies.entries import SEARCHED, Suite, load_suite, search_centre, shared_settings
from marl_vad.studies.layers import read_config

FIRST_ROUND = (0, 1, -1, -2)
"""Powers of the first setting's factor, from its untuned value: a loss's weight can fall to a hundredth."""

Trial = dict[str, float]


@dataclass(frozen=True)
class Search:
    preset: str | None
    config: Path | None
    seeds: list[int]
    trials: int
    out: Path
    train: Callable[[Suite, Path], None]
    """Trains a suite's runs into a folder. One that diverges is left as failed."""

    def run(self, arms: list[str] | None) -> pd.DataFrame:
        """Write each arm's trials, put its best in tuned.toml beside any other arm's, and return the trials.

        A search that starts again proposes the same trials, and finds their runs stored.
        """
        suite = self._suite({"arms": arms} if arms else {}, self.config)
        entries = self._definitions(arms, suite[TUNING_TASKS[0]].runs)
        centres = {run.arm: search_centre(flatten(run.model_dump())) for run in suite[TUNING_TASKS[0]].runs}
        if fixed := [arm for arm, centre in centres.items() if not centre]:
            raise UsageError(f"{fixed[0]} has nothing to tune")
        check_entries(suite, self.preset)
        factors = {run.arm: SEARCHED[run.agent.observes] for run in suite[TUNING_TASKS[0]].runs}
        tried: dict[str, list[tuple[Trial, float]]] = {arm: [] for arm in entries}
        rows, trials = list[Table](), dict[str, Table]()
        while (done := len(rows) // len(entries)) < self.trials:
            asked = {
                f"{arm}{TRIAL}{number}": (arm, number, trial)
                for arm in entries
                for number, trial in enumerate(next_round(centres[arm], factors[arm], tried[arm]), done)
                if number < self.trials
            }
            trials |= (define := {name: merge(entries[arm], nest(trial)) for name, (arm, _, trial) in asked.items()})
            scores = self._scores(define)
            for name, (arm, number, trial) in asked.items():
                tried[arm].append((trial, score := scores.loc[name].mean(skipna=False)))
                rows.append({"arm": arm, "trial": number, "score": score, **scores.loc[name], **trial})
        table = pd.DataFrame(rows).sort_values(["arm", "trial"], ignore_index=True)
        for arm in entries:
            replace_table(self.out / "trials" / f"{arm}.csv", table[table.arm == arm].dropna(axis=1, how="all"))
        self._write_best(list(entries), trials, table)
        return table

    def _suite(self, settings: Table, config: Path | None = None) -> Suite:
        return load_suite(TUNING_TASKS, self.preset, config, settings | {"seeds": self.seeds})

    def _definitions(self, arms: list[str] | None, runs: Sequence[RunConfig]) -> dict[str, Table]:
        """All that makes each arm what it is, so that its trials and its entry need no other file."""
        written = {} if self.config is None else read_config(self.config)
        changes = dict(resolve_arm(arm.strip(), written.get("define", {})) for arm in arms or written["arms"])
        if any("sweep" in table for table in (written, *changes.values())):
            raise UsageError(f"{self.config} has a sweep, and tune makes its own trials; take it out, or use compare")
        shared = {run.arm: known_to(type(run), shared_settings(written)) for run in runs}
        return {arm: merge({"like": REFERENCE}, shared[arm], changes[arm]) for arm in changes}

    def _scores(self, define: Table) -> pd.DataFrame:
        """A row per trial and a column per task; NaN where a run failed."""
        suite, home = self._suite({"arms": [FLOOR, EXPERT, *define], "define": define}), self.out / TUNING
        self.train(suite, home)
        paths = [RunFolder.of(home / task, run).path for task, study in suite.items() for run in study.runs]
        results = as_table(find_runs(paths).runs)
        ends = scale_ends(results)
        runs = run_scores(results[results.status == FINISHED], ends).groupby(["arm", "task"]).score
        means = runs.mean().where(runs.count() == len(set(self.seeds))).unstack()
        return means.reindex(index=list(define), columns=[task for task in TUNING_TASKS if task in ends.index])

    def _write_best(self, arms: list[str], trials: dict[str, Table], table: pd.DataFrame) -> None:
        path = self.out / "tuned.toml"
        define = read_toml(path).get("define", {}) if path.exists() else {}
        for arm in arms:
            own = table[table.arm == arm]
            if own.score.isna().all():
                raise UsageError(f"every trial of {arm} failed; the runs in {self.out / TUNING} say why")
            define[arm] = trials[f"{arm}{TRIAL}{own.trial[own.score.idxmax()]}"]
        replace_text(path, tomli_w.dumps({"arms": list(define), "define": define}))


def next_round(centre: Trial, factors: dict[str, float], tried: list[tuple[Trial, float]]) -> list[Trial]:
    """The first round spreads along the first setting. Each later one steps to both sides of the best trial so far.

    The settings take turns, and a step's logarithm halves once each has had one. A trial that failed scores NaN.
    """
    names, turn = list(centre), (len(tried) - len(FIRST_ROUND)) // 2 + 1 if tried else 0
    best = max((own for own in tried if pd.notna(own[1])), key=lambda own: own[1], default=(centre,))[0]
    name, step = names[turn % len(names)], 0.5 ** (turn // len(names))
    powers = (step, -step) if tried else FIRST_ROUND
    return [best | {name: float(f"{best[name] * factors[name] ** power:.2g}")} for power in powers]
