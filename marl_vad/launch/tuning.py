"""The search that every arm of the suite gets: the same trials, on the tuning tasks, on seeds that aren't published."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import optuna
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
from marl_vad.studies.entries import Suite, load_suite, search_centre, shared_settings
from marl_vad.studies.layers import read_config

REACH = 10.0
"""A setting is searched from its untuned value divided by this, to that value times this."""
FIRST_TRIALS = ((1.0, 1.0), (3.0, 3.0), (0.3, 2.0), (2.0, 0.3))
"""Multiples of the untuned rate and weight. They train together; TPE then proposes one trial at a time."""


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

        The sampler is seeded, so a search that starts again proposes the same trials, and finds their runs stored.
        """
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        suite = self._suite({"arms": arms} if arms else {}, self.config)
        entries = self._definitions(arms, suite[TUNING_TASKS[0]].runs)
        centres = {run.arm: search_centre(flatten(run.model_dump())) for run in suite[TUNING_TASKS[0]].runs}
        if fixed := [arm for arm, centre in centres.items() if not centre]:
            raise UsageError(f"{fixed[0]} has nothing to tune")
        check_entries(suite, self.preset)
        studies = {arm: _new_study(centre) for arm, centre in centres.items()}
        rows, trials = [], dict[str, Table]()
        for count in [min(len(FIRST_TRIALS), self.trials), *[1] * (self.trials - len(FIRST_TRIALS))]:
            asked = [(arm, studies[arm].ask(_space(centres[arm]))) for arm in entries for _ in range(count)]
            values = {f"{arm}{TRIAL}{trial.number}": _rounded(trial.params) for arm, trial in asked}
            define = {
                name: merge(entries[arm], nest(values[name])) for (arm, _), name in zip(asked, values, strict=True)
            }
            trials |= define
            scores = self._scores(define)
            for (arm, trial), name in zip(asked, values, strict=True):
                score = scores.loc[name].mean(skipna=False)
                if pd.isna(score):
                    studies[arm].tell(trial, state=optuna.trial.TrialState.FAIL)
                else:
                    studies[arm].tell(trial, score)
                rows.append({"arm": arm, "trial": trial.number, "score": score, **scores.loc[name], **values[name]})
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


def _new_study(centre: dict[str, float]) -> optuna.Study:
    sampler = optuna.samplers.TPESampler(n_startup_trials=len(FIRST_TRIALS), seed=0)
    study = optuna.create_study(sampler=sampler, direction="maximize")
    for multiples in FIRST_TRIALS:
        study.enqueue_trial({name: centre[name] * by for name, by in zip(centre, multiples, strict=False)})
    return study


def _space(centre: dict[str, float]) -> dict[str, optuna.distributions.BaseDistribution]:
    return {
        name: optuna.distributions.FloatDistribution(value / REACH, value * REACH, log=True)
        for name, value in centre.items()
    }


def _rounded(values: dict[str, float]) -> dict[str, float]:
    return {name: float(f"{value:.2g}") for name, value in values.items()}
