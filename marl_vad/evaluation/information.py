"""How much latent actions say about true ones. For measurement only: no learner sees any of this."""

import numpy as np
from jaxtyping import Float, Int
from scipy import stats

SHUFFLES = 100


def mutual_information(one: Int[np.ndarray, " S"], other: Int[np.ndarray, " S"]) -> float:
    """In nats: H(one) + H(other) - H(one, other)."""
    counts = stats.contingency.crosstab(one, other).count
    return max(0.0, float(stats.entropy(counts.sum(0)) + stats.entropy(counts.sum(1)) - stats.entropy(counts.ravel())))


def action_information(
    codes: Int[np.ndarray, "T B K"],
    slot_positions: Float[np.ndarray, "T+1 B K 2"],
    agent_positions: Float[np.ndarray, "T+1 B N 2"],
    actions: Int[np.ndarray, "T B N"],
    lag: int,
    reach: float,
) -> dict[str, float]:
    """Mutual information, in nats, between each agent's action and the code of the slot that tracks it.

    An agent's slot is the one nearest to it, if within `reach` at both ends of the transition. The code of
    frames t and t+1 is paired with the action of step t - lag. The control pairs it with another episode's.
    """
    distances = np.linalg.norm(agent_positions[:, :, :, None] - slot_positions[:, :, None], axis=-1)
    distances = np.maximum(distances[:-1], distances[1:])[lag:]
    tracked = distances.min(-1) < reach
    own_codes = np.take_along_axis(codes[lag:], distances.argmin(-1), -1)[tracked]
    causes = actions[: len(actions) - lag]
    if not tracked.any():
        return {"agents_tracked": 0.0}
    rng = np.random.default_rng(0)
    shuffled = [mutual_information(own_codes, rng.permutation(causes, axis=1)[tracked]) for _ in range(SHUFFLES)]
    return {
        "agents_tracked": float(tracked.mean()),
        "action_information": mutual_information(own_codes, causes[tracked]),
        "action_information_shuffled": float(np.mean(shuffled)),
        "action_information_shuffled_max": max(shuffled),
        "action_entropy": mutual_information(causes[tracked], causes[tracked]),
    }
