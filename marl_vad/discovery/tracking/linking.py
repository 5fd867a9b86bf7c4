"""From each frame's regions to tracks, by place, colour and marks."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, combinations, compress, pairwise
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.optimize import linear_sum_assignment

from marl_vad.discovery.tracking.clumps import find_clumps
from marl_vad.discovery.tracking.overlaps import LEAST_SHOWN, divide, explains
from marl_vad.discovery.tracking.regions import Region

UNSEEN, UNLIKE = 8.0, 12.0
"""What it costs, in nats, to give a track no region, which equals a miss of four spreads; and one of other colours."""
RECOLOURED = 0.6
"""What a pixel of another colour counts for, so that a thing that changes colour keeps its track."""
NEW = 3.0
"""What a new track pays more, so that a thing that comes out from behind another gets its old one back."""
MARKED, MARK_NOISE = 3.0, 30.0
"""What a track pays more, at most, for a region whose marks suit another track better. It pays half if they are
better by the second of these times their usual change from frame to frame."""
PATIENCE = 50
"""Frames for which a hidden thing is waited for."""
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
            self.histogram = self.histogram + ADAPTATION * (region.histogram - self.histogram)
            if abs(region.area / self.histogram.sum() - 1) < LEAST_SHOWN:
                self.look = region

    def centres(self) -> Float[np.ndarray, "frames 2"]:
        """From its first frame to its last, on a straight line while it is hidden."""
        frames, centres = list(self.seen), np.array([region.centre for region in self.seen.values()])
        return np.stack([np.interp(range(frames[0], frames[-1] + 1), frames, axis) for axis in centres.T], -1)


def link(frames: Sequence[Sequence[Region]]) -> list[Track]:
    """A first pass runs backward. It shows how things move, and parts those that touch in the first frame.

    A region there may be a clump of yet more things. It is taken for one thing unless one of them comes away.
    """
    if not any(frames):
        return []
    size, end = float(np.median([region.extent for regions in frames for region in regions])), len(frames) - 1
    if not (backward := _follow(frames[::-1], Motion(0.5, 2 * size), [])):
        return []
    motion, known = _fit_motion(backward, size), [own for own in backward if own.last == end]
    clumps = find_clumps(frames)
    clumps = [(region, parts) for region, parts in clumps if len(parts) > sum(_holds(region, own) for own in known)]
    while True:
        others = [own for own in known if not any(_holds(region, own) for region, _ in clumps)]
        first = [Track(own.look, own.histogram, {0: own.seen[end]}, FEWEST_FRAMES) for own in others]
        copied = [[Track(part, part.histogram, {0: part}, FEWEST_FRAMES) for part in parts] for _, parts in clumps]
        tracks = _follow(frames, motion, [*first, *chain(*copied)])
        parted = [_come_apart(own, region) for own, (region, _) in zip(copied, clumps, strict=True)]
        if all(parted):
            return [track for track in tracks if len(track.seen) >= FEWEST_FRAMES]
        clumps = list(compress(clumps, parted))


def _come_apart(tracks: list[Track], clump: Region) -> bool:
    """Whether one is ever alone, or two are further apart than the clump is wide."""
    return any(own.look is not own.seen[0] for own in tracks) or any(
        np.linalg.norm(one.seen[frame].centre - other.seen[frame].centre) > 2 * clump.extent
        for one, other in combinations(tracks, 2)
        for frame in one.seen.keys() & other.seen.keys()
    )


def _holds(region: Region, track: Track) -> bool:
    """Whether a track ends in a region."""
    last = track.seen[track.last]
    return last is region or explains(last, region).sum() * region.spacing**2 > LEAST_SHOWN * last.area


def _fit_motion(tracks: list[Track], size: float) -> Motion:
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
    spread = np.quantile(misses, 0.9, weights=areas[moving], method="inverted_cdf") if moving.any() else 0
    changes = [
        _difference(one.marks, other.marks)
        for track in tracks
        for one, other in pairwise(track.seen.values())
        if one.marks is not None and other.marks is not None and np.linalg.norm(one.centre - other.centre) > size / 10
    ]
    flicker = 1 + float(np.quantile(changes, 0.25)) if changes else np.inf
    return Motion(momentum, max(size / 2, float(spread)), flicker)


def _difference(marks: np.ndarray, others: np.ndarray) -> np.ndarray:
    return ((marks.astype(np.float32) - others) ** 2).mean((-2, -1))


def _misfit(tracks: list[Track], regions: Sequence[Region], flicker: float) -> Float[np.ndarray, "tracks regions"]:
    """From 0 to 1. It is 0 for the track that suits a region best, so it only chooses among tracks."""
    misfit = np.zeros((len(tracks), len(regions)))
    rows = [row for row, track in enumerate(tracks) if track.look.marks is not None]
    marks = np.array([tracks[row].look.marks for row in rows])
    for column, region in enumerate(regions):
        if rows and region.marks is not None:
            differences = _difference(marks, region.marks)
            odds = ((differences - differences.min()) / (MARK_NOISE * flicker)) ** 2
            misfit[rows, column] = odds / (1 + odds)
    return misfit


def _follow(frames: Sequence[Sequence[Region]], motion: Motion, first: list[Track]) -> list[Track]:
    tracks, live = list(first), list(first)
    for frame in range(bool(first), len(frames)):
        live = [own for own in live if frame - own.last <= (PATIENCE if own.alone >= FEWEST_FRAMES else 1)]
        things, alone = [], []
        for region, owners in zip(frames[frame], _claim(live, frames[frame], frame, motion), strict=True):
            looks = [replace(own.look, centre=own.expected(frame, motion.momentum)) for own in owners]
            parts = divide(region, looks, motion.spread) if len(owners) > 1 else []
            things += parts if len(parts) > 1 else [region]
            alone += [False] * len(parts) if len(parts) > 1 else [True]
        # Now that each thing has a place, tracks choose again.
        taken = {column: live[row] for row, column in _match(live, things, frame, motion)}
        for column, thing in enumerate(things):
            if column in taken:
                taken[column].extend(frame, thing, alone[column])
            elif alone[column]:
                tracks.append(Track(thing, thing.histogram, {frame: thing}))
                live.append(tracks[-1])
    return [track for track in tracks if track.alone >= FEWEST_FRAMES]


def _claim(tracks: list[Track], regions: Sequence[Region], frame: int, motion: Motion) -> list[list[Track]]:
    """Each region's tracks. In each round a region takes one more, if enough room or colour is left in it for that."""
    owners: list[list[Track]] = [[] for _ in regions]
    left = [region.histogram for region in regions]
    while pairs := dict(_match(tracks, regions, frame, motion, left)):
        for row, column in pairs.items():
            owners[column].append(tracks[row])
            left[column] = left[column] - tracks[row].histogram
        tracks = [track for row, track in enumerate(tracks) if row not in pairs and track.alone >= FEWEST_FRAMES]
    return owners


def _match(
    tracks: list[Track],
    regions: Sequence[Region],
    frame: int,
    motion: Motion,
    left: list[Float[np.ndarray, " bins"]] | None = None,
) -> list[tuple[int, int]]:
    """The cheapest pairs of a track and a region: all of it or, given the colours that are left in each, a part."""
    if not (tracks and regions):
        return []
    expected = np.array([track.expected(frame, motion.momentum) for track in tracks])
    waited, own = np.array([[frame - track.last] for track in tracks]), np.array([track.histogram for track in tracks])
    # A thing may lie anywhere within a region that is larger than itself.
    leeway = np.maximum(0, np.array([region.extent for region in regions]) - [[track.look.extent] for track in tracks])
    distance = np.linalg.norm(expected[:, None] - [region.centre for region in regions], axis=-1)
    travel = np.maximum(0, distance - leeway) ** 2 / (2 * motion.spread**2 * waited) + np.log(waited)
    colours = np.array(left or [region.histogram for region in regions])
    area, room = own.sum(-1, keepdims=True), colours.sum(-1)
    same = np.minimum(own[:, None], colours.clip(0)).sum(-1)
    shown = (same + RECOLOURED * (np.minimum(area, room) - same).clip(0)) / np.maximum(area, 0 if left else room)
    cost = travel + UNLIKE * (1 - shown) ** 2 + [[NEW * (track.alone < FEWEST_FRAMES)] for track in tracks]
    cost += MARKED * _misfit(tracks, regions, motion.flicker)
    cost = np.where(shown > LEAST_SHOWN, cost, UNSEEN).clip(max=UNSEEN)
    return [pair for pair in zip(*linear_sum_assignment(cost), strict=True) if cost[pair] < UNSEEN]
