"""Uncertainty over seeds."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float
from scipy import stats

Sample = Float[np.ndarray, " seeds"]
LEVEL = 0.05
"""The chance that noise is called real, in all of a family of comparisons."""


class Estimate(NamedTuple):
    """A value with its 95% interval, which is NaN where there is none."""

    value: float
    low: float = np.nan
    high: float = np.nan

    def columns(self, name: str) -> dict[str, float]:
        return {name: self.value, f"{name}_low": self.low, f"{name}_high": self.high}

    def within(self, least: float, most: float) -> "Estimate":
        """For a measure with a range. The true value lies in it, so the interval loses no coverage."""
        return Estimate(self.value, *map(float, np.clip([self.low, self.high], least, most)))


def over_seeds(values: Float[np.ndarray, "seeds ..."], statistic: Callable[[np.ndarray], Any]) -> Estimate:
    """A statistic of all runs, with a jackknife's t-interval. One seed gets none.

    A seed is left out of every task at once, since tasks share its layouts and its first weights.
    With ten seeds a percentile bootstrap would cover about 90%.
    """
    count = len(values)
    value = float(statistic(values)) if count else np.nan
    if count < 2:
        return Estimate(value)
    spread = np.std([statistic(np.delete(values, seed, axis=0)) for seed in range(count)])
    half = float(_quantile(count, 1) * spread * np.sqrt(count - 1))
    return Estimate(value, value - half, value + half)


def mean_interval(values: Float[np.ndarray, "seeds ..."]) -> Estimate:
    """For the mean, the jackknife's interval is Student's, of each seed's mean."""
    return over_seeds(values, np.mean)


def interquartile_mean(values: Float[np.ndarray, "seeds ..."]) -> Estimate:
    """The mean of the middle half of all runs (Agarwal et al., 2021)."""

    def middle(runs: np.ndarray) -> float:
        cut = runs.size // 4
        return np.sort(runs, axis=None)[cut : runs.size - cut].mean()

    return over_seeds(values, middle)


def is_real(differences: Sample, comparisons: int) -> bool:
    """Whether their mean differs from 0 by a t-test, with Bonferroni's correction."""
    count = len(differences)
    return count > 1 and bool(abs(differences.mean()) > margin(differences, comparisons) / np.sqrt(count))


def margin(sample: Sample, comparisons: int) -> float:
    """How far noise like this sample's may take one value from its mean, in a family of comparisons."""
    return float(_quantile(len(sample), comparisons) * sample.std(ddof=1))


def _quantile(count: int, comparisons: int) -> float:
    return stats.t.isf(LEVEL / (2 * comparisons), count - 1)
