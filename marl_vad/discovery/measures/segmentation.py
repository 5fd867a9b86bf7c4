"""Slots' masks against true ones. A negative label is the background."""

import numpy as np
from jaxtyping import Bool, Int
from scipy.optimize import linear_sum_assignment


def foreground_ari(
    truth: Int[np.ndarray, "T B H W"], masks: Int[np.ndarray, "T B H W"], real: Bool[np.ndarray, "T B"]
) -> float:
    """The adjusted Rand index over the true foreground, averaged over episodes.

    It is taken over all of an episode's frames at once, as for SAVi, so a thing that changes slot costs.
    """
    from sklearn.metrics import adjusted_rand_score  # so that `Discovered` opens a run without the extra

    inside = (truth >= 0) & real[..., None, None]
    scores = [adjusted_rand_score(truth[:, b][own], masks[:, b][own]) for b, own in enumerate(inside.swapaxes(0, 1))]
    return float(np.mean(scores))


def match_slots(
    truth: Int[np.ndarray, "T B H W"], masks: Int[np.ndarray, "T B H W"], num_things: int, num_slots: int
) -> Int[np.ndarray, "T B E"]:
    """Each thing's slot in each frame, one to one, by the greatest overlap; -1 if it overlaps none that is left."""
    frames = truth.shape[0] * truth.shape[1]
    truth, masks, shape = truth.reshape(frames, -1), masks.reshape(frames, -1), truth.shape[:2]
    frame, pixel = np.nonzero((truth >= 0) & (masks >= 0))
    overlaps = np.zeros((frames, num_things, num_slots), int)
    np.add.at(overlaps, (frame, truth[frame, pixel], masks[frame, pixel]), 1)
    matched = np.full((frames, num_things), -1)
    for own, overlap in zip(matched, overlaps, strict=True):
        things, slots = linear_sum_assignment(overlap, maximize=True)
        own[things] = np.where(overlap[things, slots] > 0, slots, -1)
    return matched.reshape(*shape, num_things)
