"""A track, and how a clip's tracks move."""

from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, UInt8

from marl_vad.discovery.tracking.overlaps import LEAST_SHOWN
from marl_vad.discovery.tracking.regions import Region

FEWEST_FRAMES = 3
"""Frames in which a thing must show alone. Until then it may be a piece of another."""
ADAPTATION = 0.1
"""How fast a track's colours follow those of its thing, while that is alone."""
STEADY = 1.6
"""Steps show how things move if the thing is alone, and its area changes by less than this factor."""


class Motion(NamedTuple):
    """How a clip's things move."""

    momentum: float
    """The share of a step that the next one repeats: near 1 for what glides, and near 0 on a grid."""
    spread: float
    """By how many pixels that guess misses."""
    flicker: float = np.inf
    """How much a thing's marks change as it moves. Where things turn, it is so large that marks don't count."""
    speed: float = 0.0
    """A brisk step, in pixels. A thing that starts, stops or turns at once misses the guess by about this much."""


@dataclass
class Track:
    look: Region
    """The thing when it was last alone and of its usual size."""
    histogram: Float[np.ndarray, " bins"]
    seen: dict[int, Region]
    """By frame."""
    alone: int = 1
    step: Float[np.ndarray, " 2"] = field(default_factory=lambda: np.zeros(2))

    @property
    def last(self) -> int:
        return next(reversed(self.seen))

    def expected(self, frame: int, momentum: float) -> Float[np.ndarray, " 2"]:
        return self.seen[self.last].centre + self.step * (momentum ** np.arange(1, frame - self.last + 1)).sum()

    def extend(self, frame: int, region: Region, alone: bool) -> None:
        self.step = (region.centre - self.seen[self.last].centre) / (frame - self.last)
        self.seen[frame] = region
        if alone:
            self.alone += 1
            rate = 1 if self.look.cut and region.area > self.look.area else ADAPTATION  # more of it comes into view
            self.histogram = self.histogram + rate * (region.histogram - self.histogram)
            if abs(region.area / self.histogram.sum() - 1) < LEAST_SHOWN:
                self.look = region

    def centres(self) -> Float[np.ndarray, "frames 2"]:
        """From its first frame to its last, on a straight line while it is hidden."""
        frames, centres = list(self.seen), np.array([region.centre for region in self.seen.values()])
        return np.stack([np.interp(range(frames[0], frames[-1] + 1), frames, axis) for axis in centres.T], -1)


def fit_motion(tracks: list[Track], size: float) -> Motion:
    """Each step counts by its thing's area, so that specks and shots don't decide."""
    runs = [[track.seen.get(frame + ahead) for ahead in range(3)] for track in tracks for frame in track.seen]
    alone = [[region for region in run if region and region.marks is not None] for run in runs]
    values = np.reshape(
        [[(*region.centre, region.area) for region in run] for run in alone if len(run) == 3], (-1, 3, 3)
    )
    values = values[values[..., 2].max(1) < STEADY * values[..., 2].min(1)]
    (before, after), areas = np.diff(values[..., :2], axis=1).swapaxes(0, 1), values[:, 2, 2]
    momentum = float(np.clip((areas @ (before * after)).sum() / ((areas @ before**2).sum() + 1e-6), 0, 1))
    moving = np.linalg.norm(after, axis=-1) > size / 10
    misses = np.linalg.norm(after - momentum * before, axis=-1)[moving]
    spread, speed = (
        np.quantile(lengths, 0.9, weights=areas[moving], method="inverted_cdf") if moving.any() else 0
        for lengths in (misses, np.linalg.norm(after[moving], axis=-1))
    )
    changes = [
        marks_difference(one.marks, other.marks)
        for track in tracks
        for one, other in pairwise(track.seen.values())
        if one.marks is not None and other.marks is not None and np.linalg.norm(one.centre - other.centre) > size / 10
    ]
    flicker = 1 + float(np.quantile(changes, 0.25)) if changes else np.inf
    return Motion(momentum, max(size / 2, float(spread)), flicker, float(speed))


def marks_difference(
    marks: UInt8[np.ndarray, "*batch M M"], others: UInt8[np.ndarray, "M M"]
) -> Float[np.ndarray, "*batch"]:
    return ((marks.astype(np.float32) - others) ** 2).mean((-2, -1))
