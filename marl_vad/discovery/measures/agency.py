"""Telling agents from objects without labels."""

import numpy as np
from jaxtyping import Bool, Float

FEWEST = 4
"""Transitions that a score needs."""


def agency(explanations: Float[np.ndarray, "T ... A"], counted: Bool[np.ndarray, "T ..."]) -> np.ndarray:
    """What a slot's track gains, in nats per step, if the slot may change its latent action.

    `explanations` is the log-likelihood of each step under each action. The score sets the best action of each
    step against the best single action for all steps. Whatever rests, drifts or falls needs only one, and scores 0.
    """
    explanations = np.where(counted[..., None], explanations, 0)
    return track_mean(explanations.max(-1), counted) - track_mean(explanations, counted[..., None]).max(-1)


def track_mean(values: Float[np.ndarray, "T ..."], counted: Bool[np.ndarray, "T ..."]) -> np.ndarray:
    """The mean over the counted steps; NaN if they are too few."""
    count = counted.sum(0)
    return np.where(counted, values, 0).sum(0) / np.where(count >= FEWEST, count, np.nan)
