"""From what the agent saw, to what it believes, wants and does, and back to its type. Sections are the appendix's."""

from collections.abc import Collection

import numpy as np
from jaxtyping import Bool, Float
from scipy import special

from marl_vad.observer.maze import DIRECTIONS, ROOMS, Trial, check_choice

THEORIES = ("LS", "PR", "XV", "AK")
RESPONSES = ("cop", "robber", "unsure")

Belief = Float[np.ndarray, "6"]
"""Over `ROOMS`."""
PerMove = Float[np.ndarray, "3"]
"""Over `DIRECTIONS`."""


def seen_rooms(theory: str, facing: str, closed: Collection[str] = ()) -> Bool[np.ndarray, "6"]:
    """The rooms that the agent sees (A.1). Under LS and XV it must face them; under LS and PR doors hide them."""
    check_choice("theory", theory, THEORIES)
    check_choice("facing", facing, DIRECTIONS)
    faced = np.array([room[:-1] == facing for room in ROOMS])
    unhidden = np.array([room[-1] == "1" or room[:-1] not in closed for room in ROOMS])
    return (faced | (theory in ("PR", "AK"))) & (unhidden | (theory in ("XV", "AK")))


def belief(seen: Bool[np.ndarray, "6"], room: str) -> Belief:
    """Where the agent takes an object in `room` to be: there if it saw it, otherwise in any unseen room."""
    check_choice("room", room, ROOMS)
    there = np.array(ROOMS) == room
    possible = there if seen[there].any() else ~seen
    return possible / possible.sum()


def cop_utility(other: Belief) -> PerMove:
    """The chance that the other agent lies that way (A.2)."""
    return other.reshape(3, 2).sum(-1)


def robber_utility(other: Belief, loot: Belief) -> PerMove:
    """A point for each room that can be reached without meeting the other agent, and one for loot in it (A.2)."""
    (near_safe, far_safe), (near_loot, far_loot) = 1 - other.reshape(3, 2).T, loot.reshape(3, 2).T
    return near_safe * (1 + near_loot + far_safe * (1 + far_loot))


def choice(utility: PerMove, temperature: float | None = None) -> PerMove:
    """The chance of each move: in proportion to its utility or, given a temperature, by a softmax."""
    return utility / utility.sum() if temperature is None else np.exp(_log_choice(utility, temperature))


def p_cop(theory: str, trial: Trial, temperature: float | None = None, prior: float = 0.5) -> float:
    """The posterior probability that the agent is a cop, given its move."""
    if not 0 < prior < 1:
        raise ValueError(f"prior must lie between 0 and 1; got {prior}")
    seen = seen_rooms(theory, trial.facing, trial.closed)
    other, loot = belief(seen, trial.other), belief(seen, trial.loot)
    utilities, move = (cop_utility(other), robber_utility(other, loot)), DIRECTIONS.index(trial.move)
    cop, robber = (_log_choice(utility, temperature)[move] for utility in utilities)
    return float(special.expit(cop - robber + special.logit(prior)))


def respond(
    posterior: Float[np.ndarray, "*trials"] | float, sigma: float = 1.0, lapse: float = 0.0
) -> Float[np.ndarray, "*trials 3"]:
    """The chance of each of `RESPONSES` (A.3), when a share `lapse` of them is given at random.

    Uncertainty is the posterior's entropy in bits, to the power `sigma`.
    """
    if not (sigma > 0 and 0 <= lapse <= 1):
        raise ValueError(f"sigma must be above 0 and lapse from 0 to 1; got {sigma} and {lapse}")
    cop = np.asarray(posterior, float)
    uncertainty = np.minimum((special.entr(cop) + special.entr(1 - cop)) / np.log(2), 1) ** sigma
    meant = np.stack([cop, 1 - cop, uncertainty], -1) / (1 + uncertainty[..., None])
    return (1 - lapse) * meant + lapse / len(RESPONSES)


def _log_choice(utility: PerMove, temperature: float | None) -> PerMove:
    """In logs, so that a cold softmax leaves neither type with a chance of exactly 0."""
    if temperature is None:
        return special.xlogy(1, choice(utility))
    if not temperature > 0:
        raise ValueError(f"temperature must be above 0; got {temperature}")
    return special.log_softmax(utility / temperature)
