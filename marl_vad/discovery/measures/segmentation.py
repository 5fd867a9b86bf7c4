"""Slots' masks against true ones. A negative label is the background."""

import numpy as np
from jaxtyping import Bool, Float, Int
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


def nearest_slots(
    truth: Int[np.ndarray, "T B H W"], position: Float[np.ndarray, "T B K 2"]
) -> Int[np.ndarray, "T B H W"]:
    """Masks in which each pixel of the true foreground has the slot that is nearest to it."""
    *frame, row, column = inside = np.nonzero(truth >= 0)
    pixels = np.stack([2 * column + 1, -2 * row - 1], -1) / truth.shape[-1] + (-1, 1)
    masks = np.full(truth.shape, -1, np.int16)
    masks[inside] = ((position[*frame] - pixels[:, None].astype(np.float32)) ** 2).sum(-1).argmin(-1)
    return masks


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
