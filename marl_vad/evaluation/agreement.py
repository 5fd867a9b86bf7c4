"""Whether new runs of an arm agree with the published runs of the same seeds."""

import numpy as np
import pandas as pd

from marl_vad.evaluation.intervals import Sample, margin

LEAST_TOLERANCE = 0.1
"""Of a normalised score. An arm that seldom learns may do so on a new run, though on no published one."""
ROUNDING = 1e-4
"""Relative to a raw return. It stands in for noise where every seed has the same."""


def agreement(new: pd.DataFrame, published: pd.DataFrame) -> pd.DataFrame:
    """A row per task and arm, from two tables of `run_scores`.

    On another processor a seed keeps its evaluation episodes, and its training takes another course. With s the spread
    of that course, m pairs agree if their mean difference is within t · s · √(2/m), at a level shared among the rows.
    """
    rows, groups = [], new.groupby(["task", "arm"], sort=False)
    for (task, arm), own in groups:
        scores = published[published.task == task].pivot(index="seed", columns="arm", values="score")
        theirs = scores[arm][own.seed].mean()
        least = LEAST_TOLERANCE if own.final_normalised.notna().all() else ROUNDING * abs(theirs)
        tolerance = max(least, margin(_courses(scores, arm), len(groups)) * np.sqrt(2 / len(own)))
        rows.append({"task": task, "arm": arm, "new": own.score.mean(), "published": theirs, "tolerance": tolerance})
    table = pd.DataFrame(rows)
    return table.assign(agrees=(table.new - table.published).abs() <= table.tolerance)


def _courses(scores: pd.DataFrame, arm: str) -> Sample:
    """An arm's scores by seed, less each seed's luck as the other arms show it, unless they only add noise."""
    scores = scores.dropna(subset=arm)
    luck = (scores - scores.mean()).drop(columns=arm).median(axis=1).fillna(0)
    return min(scores[arm], scores[arm] - luck, key=np.std).to_numpy(float)
