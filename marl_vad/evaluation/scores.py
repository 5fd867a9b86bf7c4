"""The score, from rows of `task, arm, seed, env_steps, return_mean`. docs/suite.md defines it."""

import numpy as np
import pandas as pd

from marl_vad.config.schedule import WINDOWS
from marl_vad.config.suite import EXPERT, FLOOR, Edition
from marl_vad.evaluation.intervals import Estimate, Sample, mean_interval

RUN = ["task", "arm", "seed"]


def run_returns(results: pd.DataFrame) -> pd.DataFrame:
    """A row per run: its `whole_return`, over all evaluations after step 0, its `early_return` and `final_return`."""
    share = results.env_steps / results.groupby(RUN).env_steps.transform("max")
    inside = {
        f"{name}_return": results.return_mean.where(share.between(*window, inclusive="right"))
        for name, window in {"whole": (0.0, 1.0), **WINDOWS}.items()
    }
    return results[RUN].assign(**inside).groupby(RUN, sort=False).mean().reset_index()


def scale_ends(results: pd.DataFrame) -> pd.DataFrame:
    """The final returns that are 0 and 1, for each task that has both arms and an expert who leads."""
    finals = run_returns(results).groupby(["task", "arm"]).final_return.mean()
    ends = finals.unstack().reindex(columns=[FLOOR, EXPERT])
    return ends[ends[EXPERT] > ends[FLOOR]]


def run_scores(results: pd.DataFrame, ends: pd.DataFrame) -> pd.DataFrame:
    """`run_returns`, with each run's `score` and `final_normalised`. On a task without ends the score is raw."""
    runs = run_returns(results)
    floor, span = (
        ends.reindex(runs.task)[FLOOR].to_numpy(),
        (ends[EXPERT] - ends[FLOOR]).reindex(runs.task).to_numpy(),
    )
    score = ((runs.whole_return - floor) / span).fillna(runs.whole_return)
    return runs.assign(score=score, final_normalised=(runs.final_return - floor) / span)


def on_ranked_seeds(rows: pd.DataFrame, edition: Edition | None) -> pd.DataFrame:
    """Without an arm's other seeds, on each of the edition's tasks where it has all those that a rank needs.

    A seed's luck is larger than most gaps between arms, so more seeds would move an arm past those that lack them.
    """
    if not edition:
        return rows
    due = rows.seed.where(rows.seed < edition.ranked_seeds)
    has_all = rows.assign(due=due).groupby(["task", "arm"]).due.transform("nunique") == edition.ranked_seeds
    return rows[due.notna() | ~(has_all & rows.task.isin(edition.tasks))]


def by_seed(runs: pd.DataFrame, arm: str, column: str = "score") -> pd.DataFrame:
    """One arm's values, with a column for every task of `runs`, on the seeds that it ran on all of them."""
    own = runs[runs.arm == arm].pivot(index="seed", columns="task", values=column)
    return own.reindex(columns=runs.task.unique()).dropna()


def leads(runs: pd.DataFrame, arm: str, other: str, column: str = "score") -> Sample:
    """For each seed that both ran, the difference of their values, averaged over the tasks of `runs`."""
    return (by_seed(runs, arm, column) - by_seed(runs, other, column)).dropna().mean(axis=1).to_numpy()


def gain(returns: Sample, baseline: Sample) -> Estimate:
    """The thesis's figure: the difference of returns, paired by seed, as a share of the baseline's."""
    size = abs(baseline.mean()) or np.nan
    return Estimate(*(bound / size for bound in mean_interval(returns - baseline)))
