"""Fitting each theory's σ and lapse rate to counts of responses."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy import optimize

from marl_vad.observer.inference import RESPONSES, THEORIES, p_cop, respond
from marl_vad.observer.maze import Trial

SIGMAS, LAPSES = (0.02, 50.0), (1e-6, 1.0)
"""The ranges searched. Most predictions are certain, so with no lapses one stray response would rule a theory out."""
Counts = Int[np.ndarray, "trials 3"]
"""Of each of `RESPONSES`."""


class Fit(NamedTuple):
    model: str
    sigma: float
    lapse: float
    log_likelihood: float
    """Of the responses as a sequence, in nats."""


def fit_responses(trials: Sequence[Trial], counts: Counts, temperature: float | None = None) -> list[Fit]:
    """Each theory's maximum-likelihood fit, best first. All have two free parameters."""
    counts = np.asarray(counts)
    if counts.shape != (len(trials), len(RESPONSES)) or not (counts >= 0).all() or not counts.any():
        raise ValueError(f"counts must have the shape ({len(trials)}, 3), be 0 or more, and not all be 0")
    fits = [_fit(theory, _posteriors(theory, trials, temperature), counts) for theory in THEORIES]
    return sorted(fits, key=lambda fit: -fit.log_likelihood)


def simulate_responses(
    theory: str, trials: Sequence[Trial], observers: int, sigma: float = 1.0, lapse: float = 0.0, seed: int = 0
) -> Counts:
    """Counts from this many observers who all hold the theory."""
    return np.random.default_rng(seed).multinomial(observers, respond(_posteriors(theory, trials, None), sigma, lapse))


def _posteriors(theory: str, trials: Sequence[Trial], temperature: float | None) -> Float[np.ndarray, " trials"]:
    known = {trial: p_cop(theory, trial, temperature) for trial in set(trials)}
    return np.array([known[trial] for trial in trials])


def _fit(theory: str, posteriors: Float[np.ndarray, " trials"], counts: Counts) -> Fit:
    def surprise(logs: Float[np.ndarray, "2"]) -> float:
        return -(counts * np.log(respond(posteriors, *np.exp(logs)))).sum() / counts.sum()

    best = optimize.minimize(surprise, np.log([1.0, 0.1]), bounds=np.log([SIGMAS, LAPSES]), tol=1e-12)
    sigma, lapse = np.exp(best.x)
    return Fit(theory, float(sigma), float(lapse), float(-best.fun * counts.sum()))
