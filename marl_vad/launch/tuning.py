"""The search that every arm of the suite gets: the same trials, on the tuning tasks, on seeds that aren't published."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import optuna
import pandas as pd
import tomli_w

from marl_vad.config.arms import ARMS
from marl_vad.config.entries import Suite, load_suite, search_centre
from marl_vad.config.files import read_toml
from marl_vad.config.layers import read_config
from marl_vad.config.run import RunConfig
from marl_vad.config.settings import Table, UsageError, merge, nest
from marl_vad.config.sources import is_source
from marl_vad.config.suite import EXPERT, FLOOR, TRIAL, TUNING_TASKS
from marl_vad.evaluation.scores import normalised, scale_ends
from marl_vad.reporting.leaderboard import returns_of
from marl_vad.storage.atomic import replace_table, replace_text
from marl_vad.storage.collect import read_runs
from marl_vad.storage.folder import RunFolder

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
        entries = {run.arm: run for run in self._suite({"arms": arms} if arms else {})[TUNING_TASKS[0]].runs}
        if fixed := [arm for arm, run in entries.items() if not search_centre(run)]:
            raise UsageError(f"{fixed[0]} has nothing to tune")
        studies = {arm: _new_study(search_centre(run)) for arm, run in entries.items()}
        rows = []
        for count in [min(len(FIRST_TRIALS), self.trials), *[1] * (self.trials - len(FIRST_TRIALS))]:
            asked = [(arm, studies[arm].ask(_space(entries[arm]))) for arm in entries for _ in range(count)]
            values = {f"{arm}{TRIAL}{trial.number}": _rounded(trial.params) for arm, trial in asked}
            define = {
                name: merge(self._definition(entries[arm]), nest(values[name]))
                for (arm, _), name in zip(asked, values, strict=True)
            }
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
        self._write_best(entries, table)
        return table

    def _suite(self, settings: Table) -> Suite:
        return load_suite(TUNING_TASKS, self.preset, self.config, settings | {"seeds": self.seeds})

    def _definition(self, run: RunConfig) -> Table:
        """What makes a new arm into this one."""
        built_in = run.arm in ARMS and not any(map(is_source, run.agent.losses))
        return {"like": run.arm if built_in or run.arm in self._defined() else f"{run.arm}={run.agent.loss}"}

    def _defined(self) -> Table:
        return {} if self.config is None else read_config(self.config).get("define", {})

    def _scores(self, define: Table) -> pd.DataFrame:
        """A row per trial and a column per task; NaN where a run failed."""
        suite, home = self._suite({"arms": [FLOOR, EXPERT, *define], "define": define}), self.out / "tuning"
        self.train(suite, home)
        paths = [RunFolder.of(home / task, run).path for task, study in suite.items() for run in study.runs]
        returns = returns_of(read_runs(paths)[0])
        ends = scale_ends(returns)
        runs = normalised(returns, ends).groupby(["arm", "task"]).score
        means = runs.mean().where(runs.count() == len(set(self.seeds))).unstack()
        return means.reindex(index=list(define), columns=[task for task in TUNING_TASKS if task in ends.index])

    def _write_best(self, entries: dict[str, RunConfig], table: pd.DataFrame) -> None:
        path = self.out / "tuned.toml"
        earlier = read_toml(path) if path.exists() else {}
        define = earlier.get("define", {})
        for arm, run in entries.items():
            own = table[table.arm == arm].dropna(subset="score")
            if own.empty:
                raise UsageError(f"every trial of {arm} failed; the runs in {self.out / 'tuning'} say why")
            like = {} if (like := self._definition(run)) == {"like": arm} else like
            define[arm] = like | nest({name: float(own[name][own.score.idxmax()]) for name in search_centre(run)})
        base = {} if self.config is None else {"extends": str(self.config.resolve())}
        replace_text(path, tomli_w.dumps(earlier | base | {"arms": list(define), "define": define}))


def _new_study(centre: dict[str, float]) -> optuna.Study:
    sampler = optuna.samplers.TPESampler(n_startup_trials=len(FIRST_TRIALS), seed=0)
    study = optuna.create_study(sampler=sampler, direction="maximize")
    for multiples in FIRST_TRIALS:
        study.enqueue_trial({name: centre[name] * by for name, by in zip(centre, multiples, strict=False)})
    return study


def _space(run: RunConfig) -> dict[str, optuna.distributions.BaseDistribution]:
    return {
        name: optuna.distributions.FloatDistribution(value / REACH, value * REACH, log=True)
        for name, value in search_centre(run).items()
    }


def _rounded(values: dict[str, float]) -> dict[str, float]:
    return {name: float(f"{value:.2g}") for name, value in values.items()}
