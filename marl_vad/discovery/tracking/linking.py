"""From each frame's regions to tracks."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, combinations, compress

import numpy as np

from marl_vad.discovery.tracking.clumps import find_clumps
from marl_vad.discovery.tracking.matching import claim, match
from marl_vad.discovery.tracking.overlaps import LEAST_SHOWN, divide, explains
from marl_vad.discovery.tracking.regions import Region
from marl_vad.discovery.tracking.tracks import FEWEST_FRAMES, Motion, Track, fit_motion

PATIENCE = 50
"""Frames for which a hidden thing is waited for."""


def link(frames: Sequence[Sequence[Region]], sudden_steps: bool = True) -> list[Track]:
    """A first pass runs backward. It shows how things move, and parts those that touch in the first frame.

    A region there may be a clump of yet more things. It is taken for one thing unless one of them comes away.
    """
    if not any(frames):
        return []
    size, end = float(np.median([region.extent for regions in frames for region in regions])), len(frames) - 1
    if not (backward := _follow(frames[::-1], Motion(0.5, 2 * size), [])):
        return []
    motion, known = fit_motion(backward, size), [own for own in backward if own.last == end]
    motion = motion if sudden_steps else motion._replace(speed=0.0)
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


def _follow(frames: Sequence[Sequence[Region]], motion: Motion, first: list[Track]) -> list[Track]:
    tracks, live = list(first), list(first)
    for frame in range(bool(first), len(frames)):
        live = [own for own in live if frame - own.last <= (PATIENCE if own.alone >= FEWEST_FRAMES else 1)]
        things, alone = [], []
        for region, owners in zip(frames[frame], claim(live, frames[frame], frame, motion), strict=True):
            looks = [replace(own.look, centre=own.expected(frame, motion.momentum)) for own in owners]
            parts = divide(region, looks, motion.spread) if len(owners) > 1 else []
            things += parts if len(parts) > 1 else [region]
            alone += [False] * len(parts) if len(parts) > 1 else [True]
        # Now that each thing has a place, tracks choose again.
        taken = {column: live[row] for row, column in match(live, things, frame, motion)}
        for column, thing in enumerate(things):
            if column in taken:
                taken[column].extend(frame, thing, alone[column])
            elif alone[column]:
                tracks.append(Track(thing, thing.histogram, {frame: thing}))
                live.append(tracks[-1])
    return [track for track in tracks if track.alone >= FEWEST_FRAMES]
