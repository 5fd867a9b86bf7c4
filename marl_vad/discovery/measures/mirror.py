"""Mirror scores (thesis, eqs. 4.3 to 4.5)."""

import itertools

import numpy as np
from jaxtyping import Bool, Float, Int

TOP = 5
"""The thesis looks at this many features per action."""


def shared_moments(
    features: Float[np.ndarray, "T B N F"],
    actions: Int[np.ndarray, "T B N"],
    counted: Bool[np.ndarray, "T B"],
    num_actions: int,
) -> Float[np.ndarray, "A M N F"]:
    """For each action, the agents' features at moments when all of them take it (eq. 4.3).

    The moment is what pairs one agent's sample with another's. Every action gets as many as the rarest has.
    """
    groups = [features[counted & (actions == action).all(-1)] for action in range(num_actions)]
    fewest, rng = min(map(len, groups)), np.random.default_rng(0)
    return np.stack([rng.choice(group, fewest, replace=False) for group in groups])


def mirror_scores(moments: Float[np.ndarray, "A M N F"]) -> Float[np.ndarray, "A F"]:
    """Each feature's |Pearson r| between two agents, averaged over the pairs of agents. A constant one scores 0."""
    centred = moments - moments.mean(1, keepdims=True, dtype=np.float64)
    unit = centred / np.maximum(np.linalg.norm(centred, axis=1, keepdims=True), 1e-9)
    pairs = itertools.combinations(np.moveaxis(unit, 2, 0), 2)
    return np.mean([np.abs((one * other).sum(1)) for one, other in pairs], 0)


def top_mean(scores: Float[np.ndarray, "A F"]) -> Float[np.ndarray, " A"]:
    return np.sort(scores)[:, -TOP:].mean(-1)


def shuffled_top_mean(moments: Float[np.ndarray, "A M N F"], shuffles: int = 20) -> Float[np.ndarray, " A"]:
    """The same with each agent's moments in an order of its own, and the top features chosen afresh."""
    rng, agents = np.random.default_rng(0), np.moveaxis(moments, 2, 0)
    shuffled = (np.stack([rng.permutation(own, axis=1) for own in agents], 2) for _ in range(shuffles))
    return np.mean([top_mean(mirror_scores(one)) for one in shuffled], 0)
