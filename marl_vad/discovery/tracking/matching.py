"""Which tracks go with which regions of one frame, by place, colour and marks."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float
from scipy.optimize import linear_sum_assignment

from marl_vad.discovery.tracking.overlaps import LEAST_SHOWN
from marl_vad.discovery.tracking.regions import Region
from marl_vad.discovery.tracking.tracks import FEWEST_FRAMES, Motion, Track, marks_difference

UNSEEN, UNLIKE = 8.0, 12.0
"""What it costs, in nats, to give a track no region, which equals a miss of four spreads; and one of other colours."""
RECOLOURED = 0.6
"""What a pixel of another colour counts for, so that a thing that changes colour keeps its track."""
NEW = 3.0
"""What a new track pays more, so that a thing that comes out from behind another gets its old one back."""
SUDDEN, FAST = 3.0, 3.0
"""What a step pays more that owes nothing to the one before: a thing's first, or a sudden start, stop or turn.
It is needed only where things move by more than the second of these in spreads, and elsewhere it swaps neighbours."""
MARKED, MARK_NOISE = 3.0, 30.0
"""What a track pays more, at most, for a region whose marks suit another track better. It pays half if they are
better by the second of these times their usual change from frame to frame."""


def claim(tracks: list[Track], regions: Sequence[Region], frame: int, motion: Motion) -> list[list[Track]]:
    """Each region's tracks. In each round a region takes one more, if enough room or colour is left in it for that."""
    owners: list[list[Track]] = [[] for _ in regions]
    left = [region.histogram for region in regions]
    while pairs := dict(match(tracks, regions, frame, motion, left)):
        for row, column in pairs.items():
            owners[column].append(tracks[row])
            left[column] = left[column] - tracks[row].histogram
        tracks = [track for row, track in enumerate(tracks) if row not in pairs and track.alone >= FEWEST_FRAMES]
    return owners


def match(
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
    if motion.speed > FAST * motion.spread:
        places = np.array([track.seen[track.last].centre for track in tracks])
        step = np.linalg.norm(places[:, None] - [region.centre for region in regions], axis=-1)
        travel = np.minimum(travel, np.where(waited == 1, SUDDEN + (step / motion.speed) ** 2 / 2, np.inf))
    colours = np.array(left or [region.histogram for region in regions])
    area, room = own.sum(-1, keepdims=True), colours.sum(-1)
    same = np.minimum(own[:, None], colours.clip(0)).sum(-1)
    # Where the picture's edge cuts the smaller of the two, what it lacks doesn't count.
    cut = np.where(area < room, [[track.look.cut] for track in tracks], [region.cut for region in regions])
    whole = area if left else np.where(cut, np.minimum(area, room), np.maximum(area, room))
    shown = (same + RECOLOURED * (np.minimum(area, room) - same).clip(0)) / whole
    cost = travel + UNLIKE * (1 - shown) ** 2 + [[NEW * (track.alone < FEWEST_FRAMES)] for track in tracks]
    cost += MARKED * _misfit(tracks, regions, motion.flicker)
    cost = np.where(shown > LEAST_SHOWN, cost, UNSEEN).clip(max=UNSEEN)
    return [pair for pair in zip(*linear_sum_assignment(cost), strict=True) if cost[pair] < UNSEEN]


def _misfit(tracks: list[Track], regions: Sequence[Region], flicker: float) -> Float[np.ndarray, "tracks regions"]:
    """From 0 to 1. It is 0 for the track that suits a region best, so it only chooses among tracks."""
    misfit = np.zeros((len(tracks), len(regions)))
    rows = [row for row, track in enumerate(tracks) if track.look.marks is not None]
    marks = np.array([tracks[row].look.marks for row in rows])
    for column, region in enumerate(regions):
        if rows and region.marks is not None:
            differences = marks_difference(marks, region.marks)
            odds = ((differences - differences.min()) / (MARK_NOISE * flicker)) ** 2
            misfit[rows, column] = odds / (1 + odds)
    return misfit
