"""Fit the observer to simulated responses, to see whether it recovers the theory and the σ that made them.

python experiments/observer.py
"""

import itertools
from pathlib import Path

import numpy as np
import pandas as pd

from marl_vad import observer

TRIALS, OBSERVERS, LAPSE = 100, 20, 0.05
SIGMAS, REPEATS = (0.5, 1.0, 2.0), 10


def recovery() -> pd.DataFrame:
    every, rows = observer.all_trials(), []
    for seed, (theory, sigma, _) in enumerate(itertools.product(observer.THEORIES, SIGMAS, range(REPEATS))):
        trials = [every[index] for index in np.random.default_rng([1, seed]).choice(len(every), TRIALS, replace=False)]
        counts = observer.simulate_responses(theory, trials, OBSERVERS, sigma, LAPSE, seed)
        best = observer.fit_responses(trials, counts)[0]
        rows.append({"true_model": theory, "true_sigma": sigma, "seed": seed} | best._asdict())
    return pd.DataFrame(rows)


if __name__ == "__main__":
    recovery().to_csv(Path(__file__).parents[1] / "results/observer/recovery.csv", index=False, float_format="%.6g")
