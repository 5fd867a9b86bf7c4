"""Scoring tracks against true places: IDF1 (Ristani et al., 2016), and which track follows which thing.

`truth` has a row per frame and thing, with the columns frame, thing, agent, x, y and radius.
`tracks` has a row per frame and track, with frame, slot, x and y. A track is on a thing when within its radius.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float, Int, Shaped
from scipy.optimize import linear_sum_assignment


class IdentityCounts(NamedTuple):
    """Rows of each table. They add up over clips."""

    matched: int
    true: int
    found: int

    @property
    def idf1(self) -> float:
        return 2 * self.matched / (self.true + self.found)


def identity_counts(truth: pd.DataFrame, tracks: pd.DataFrame) -> IdentityCounts:
    """Over the agents, each paired with one track for the whole clip so that the most rows match.

    As with MOTChallenge's distractors, a row that is on some other thing counts neither way.
    """
    near = _near(truth, tracks := tracks.reset_index(drop=True))
    # Within a frame, agents choose first and then the nearest.
    worth = np.where(near.agent, len(near), 0) + 1 - near.distance / near.radius / 2
    things, rows, is_agent = near.thing.to_numpy(), near.row.to_numpy(), near.agent.to_numpy(bool)
    excused: list[int] = []
    for own in near.groupby("frame").indices.values():
        paired = own[_best_pairs(things[own], rows[own], worth.to_numpy()[own])]
        excused += rows[paired[~is_agent[paired]]].tolist()
    matched = _paired_tracks(near[is_agent & ~near.row.isin(excused)]).rows.sum()
    return IdentityCounts(int(matched), int(truth.agent.sum()), len(tracks) - len(excused))


def followers(truth: pd.DataFrame, tracks: pd.DataFrame) -> dict[str, int]:
    """The track of each thing that has one, when they are paired for the whole clip."""
    return _paired_tracks(_near(truth, tracks.reset_index(drop=True))).set_index("thing").slot.to_dict()


def _near(truth: pd.DataFrame, tracks: pd.DataFrame) -> pd.DataFrame:
    pairs = truth.merge(tracks[["frame", "slot", "x", "y"]].reset_index(names="row"), on="frame", suffixes=("", "2"))
    return pairs.assign(distance=np.hypot(pairs.x - pairs.x2, pairs.y - pairs.y2)).query("distance <= radius")


def _paired_tracks(near: pd.DataFrame) -> pd.DataFrame:
    shared = near.groupby(["thing", "slot"]).size().reset_index(name="rows")
    return shared.iloc[_best_pairs(shared.thing.to_numpy(), shared.slot.to_numpy(), shared.rows.to_numpy())]


def _best_pairs(
    left: Shaped[np.ndarray, " N"], right: Shaped[np.ndarray, " N"], worth: Float[np.ndarray, " N"]
) -> Int[np.ndarray, " chosen"]:
    """Of N possible pairs, the numbers of those that are worth most together while nothing is paired twice."""
    (rows, lefts), (columns, rights) = pd.factorize(left), pd.factorize(right)
    numbers = np.full((len(lefts), len(rights)), -1)
    numbers[rows, columns] = np.arange(len(worth))
    chosen = numbers[linear_sum_assignment(np.append(worth, 0)[numbers], maximize=True)]
    return chosen[chosen >= 0]
