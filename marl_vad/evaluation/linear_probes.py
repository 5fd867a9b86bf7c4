"""What a linear map can read from an agent's numbers. It is fitted on half of the episodes, and scored on the rest."""

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy import linalg

RIDGE = 1e-2
"""The penalty on the weights of standardised inputs, per row."""
LEAST_SPREAD = 0.1
"""As a share of the inputs' mean one, so that a unit that seldom fires isn't blown up."""

Inputs = Float[np.ndarray, "T B F"]
Counted = Bool[np.ndarray, "T B"]


def explained(inputs: Inputs, targets: Float[np.ndarray, "T B D"], counted: Counted) -> float:
    """R²: the share of the targets' variance that the map accounts for."""
    guesses, truth = _held_out(inputs, targets, counted)
    return float(1 - ((guesses - truth) ** 2).sum() / ((truth - truth.mean(0)) ** 2).sum())


def accuracy(inputs: Inputs, labels: Int[np.ndarray, "T B"], counted: Counted) -> float:
    """How often the largest of its outputs, one for each label, is the right one."""
    guesses, truth = _held_out(inputs, np.eye(labels.max() + 1)[labels], counted)
    return float((guesses.argmax(-1) == truth.argmax(-1)).mean())


def _held_out(
    inputs: Inputs, targets: Float[np.ndarray, "T B D"], counted: Counted
) -> tuple[Float[np.ndarray, "n D"], Float[np.ndarray, "n D"]]:
    early = np.arange(counted.shape[1]) < counted.shape[1] // 2
    fitted, scored = counted & early, counted & ~early
    spread = inputs[fitted].std(0, float)
    inputs = (inputs - inputs[fitted].mean(0, float)) / (spread + LEAST_SPREAD * spread.mean() + 1e-9)
    x, mean = inputs[fitted], targets[fitted].mean(0)
    weights = linalg.solve(x.T @ x + RIDGE * len(x) * np.eye(x.shape[1]), x.T @ (targets[fitted] - mean))
    return inputs[scored] @ weights + mean, targets[scored]
