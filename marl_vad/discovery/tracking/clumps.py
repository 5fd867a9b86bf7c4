"""Things that touch from the start have no look of their own yet. They are found as copies of other things."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np
from jaxtyping import Bool
from scipy.spatial import ConvexHull
from scipy.spatial.distance import cdist

from marl_vad.discovery.tracking.overlaps import explains, place
from marl_vad.discovery.tracking.regions import LEVELS, Region

SAMPLED, MOST_KINDS = 1000, 24
ALIKE, FEWEST_ALIKE = 0.85, 3
"""Regions are of a kind if this share of their colours is the same, and there are this many of them."""
SOLID = 0.96
"""A region that fills more of its convex hull is one thing."""
LARGEST_COPY, MOST_COPIES = 0.77, 12
"""The first is a share of the clump's area."""
COPIED, COVERED = 0.4, 0.6
"""Each copy must newly explain this share of its own area, and all together this share of the clump."""


def find_clumps(frames: Sequence[Sequence[Region]]) -> list[tuple[Region, list[Region]]]:
    """Regions of the first frame, each with the copies that make it up. What most frames show is one thing."""
    kinds = _kinds(frames)
    clumps = [(region, parts) for region in frames[0] if (parts := _copies(region, kinds))]
    shown = np.mean([_alike([region for region, _ in clumps], regions).any(1) for regions in frames], 0)
    return list(compress(clumps, shown <= 0.5))


def _alike(regions: Sequence[Region], others: Sequence[Region]) -> Bool[np.ndarray, "regions others"]:
    rows, columns = (np.reshape([region.histogram for region in own], (-1, LEVELS**3)) for own in (regions, others))
    shared = (rows.sum(1, keepdims=True) + columns.sum(1) - cdist(rows, columns, "cityblock")) / 2
    return shared > ALIKE * np.maximum(rows.sum(1, keepdims=True), columns.sum(1))


def _kinds(frames: Sequence[Sequence[Region]]) -> list[Region]:
    """One of each kind of region that often shows, unless it is a clump of the others."""
    regions = [region for regions in frames for region in regions]
    regions = [regions[number] for number in np.random.default_rng(0).permutation(len(regions))[:SAMPLED]]
    alike, areas, common = _alike(regions, regions), np.array([region.area for region in regions]), list[Region]()
    while len(common) < MOST_KINDS and (counts := alike.sum(1)).max() >= FEWEST_ALIKE:
        best = ((counts >= FEWEST_ALIKE) * counts * areas**0.5).argmax()
        common.append(regions[best])
        alike = alike & ~alike[best] & ~alike[best, :, None]
    kinds: list[Region] = []
    for region in sorted(common, key=lambda region: region.area):
        if not _copies(region, kinds):
            kinds.append(region)
    return kinds


def _copies(region: Region, kinds: Sequence[Region]) -> list[Region]:
    """Several things of about one size that make up a region, each in its kind's colours or the region's; or none."""
    kinds = [kind for kind in kinds if 1 / MOST_COPIES < kind.area / region.area < LARGEST_COPY]
    if not kinds or _solidity(region) > SOLID:
        return []
    kinds += [_tinted(kind, region) for kind in kinds]
    explained, found = np.zeros(len(region.offsets)), []
    for _ in range(MOST_COPIES):
        fits = [place(kind, region, explained) for kind in kinds]
        gain, copy = max(fits, key=lambda fit: (fit[0] - COPIED) * fit[1].area)
        if gain < COPIED:
            break
        explained = np.maximum(explained, explains(copy, region))
        found.append(copy)
        kinds = [kind for kind in kinds if kind.area > found[0].area / 2]
    return found if len(found) > 1 and explained.mean() > COVERED else []


def _tinted(kind: Region, like: Region) -> Region:
    colours = kind.colours + np.median(like.colours, 0) - np.median(kind.colours, 0)
    return replace(kind, colours=colours.clip(0, 255).astype(np.uint8))


def _solidity(region: Region) -> float:
    sides = ConvexHull((region.offsets[:, None] + 0.01 * np.array([(1, 0), (0, 1), (-1, -1)])).reshape(-1, 2)).equations
    return len(region.offsets) / (region.grid @ sides[:, :2].T + sides[:, 2] < 0).all(1).sum()
