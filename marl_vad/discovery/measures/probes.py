"""Linear probes (thesis, eqs. 4.1 and 4.2), and its four measures of generalisation (section 4.1.1).

Every probe is fitted on the first half of the episodes, and scored on the second.
"""

import warnings

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int
from sklearn.dummy import DummyClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

Labels = Int[np.ndarray, "T B"]
Counted = Bool[np.ndarray, "T B"]


def hits(features: Float[np.ndarray, "T B F"], labels: Labels, counted: Counted) -> Bool[np.ndarray, " scored"]:
    """Where a probe on these features is right."""
    fitted, scored = _halves(counted)
    varied = len(np.unique(labels[fitted])) > 1
    probe = make_pipeline(StandardScaler(), LogisticRegression(tol=1e-3)) if varied else DummyClassifier()
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return probe.fit(features[fitted], labels[fitted]).predict(features[scored]) == labels[scored]


def best_slot_accuracy(features: Float[np.ndarray, "T B K F"], labels: Labels, counted: Counted) -> float:
    """The thesis's protocol: a probe per slot, and at each step the best of them. The label thus picks the slot."""
    return float(np.any([hits(own, labels, counted) for own in np.moveaxis(features, 2, 0)], 0).mean())


def majority_accuracy(labels: Labels, counted: Counted) -> float:
    fitted, scored = _halves(counted)
    return float((labels[scored] == np.bincount(labels[fitted]).argmax()).mean())


def generalisation(accuracy: pd.DataFrame) -> pd.DataFrame:
    """The four measures, by model, from one seed's rows of `model`, `condition`, `agent` and `accuracy`.

    The drop is from familiar to novel scenes, for the agents that both have. The gap is from those agents to the
    new one, within novel scenes. The advantage is over SAVi in novel scenes, and the improvement is how many
    times larger SAVi's drop is. A measure that doesn't apply is NaN.
    """
    known = accuracy.agent.isin(accuracy.agent[accuracy.condition == "familiar"])
    novel = accuracy.condition == "novel"
    before, after, newcomer, overall = (
        accuracy[rows].groupby("model").accuracy.mean() for rows in (~novel, novel & known, ~known, novel)
    )
    drop = 1 - after / before
    measures = pd.DataFrame(
        {
            "performance_drop": drop,
            "novel_agent_gap": newcomer / after - 1,
            "generalisation_advantage": overall - overall.get("savi", np.nan),
            "relative_improvement": (drop.get("savi", np.nan) / drop).where((drop > 0) & (drop.get("savi", 0) > 0)),
        }
    )
    measures.loc[measures.index == "savi", ["generalisation_advantage", "relative_improvement"]] = np.nan
    return measures


def _halves(counted: Counted) -> tuple[Counted, Counted]:
    first = np.arange(counted.shape[1]) < counted.shape[1] // 2
    return counted & first, counted & ~first
