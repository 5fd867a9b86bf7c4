"""Things that touch make one region. Each is found in it again by how it looked when it was alone."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from jaxtyping import Float, UInt8

from marl_vad.discovery.tracking.regions import Region

LEAST_SHOWN = 0.15
"""A thing is hidden while it explains less than this share of its area."""
COMPARED = 128
"""About this many of a thing's pixels are tried at each place."""
SHAPE, OUTSIDE = 0.3, 0.5
"""A pixel earns 1 on its own colour and the first of these on any other, and loses the second outside the region."""
PULL = 0.05
"""The share of a thing's pixels that it would give up to be one spread nearer to where it is expected."""


def divide(region: Region, things: Sequence[Region], spread: float) -> list[Region]:
    """Move each thing, the largest first, from where it is expected to where it explains most of what is left.

    Each then chooses once more, as the first may have taken the place of a later one.
    """
    explained, found = np.zeros((len(things), len(region.offsets))), dict[int, Region]()
    for number, thing in sorted(enumerate(things), key=lambda numbered: -numbered[1].area) * 2:
        explained[number] = 0
        found.pop(number, None)
        gain, placed = place(thing, region, explained.max(0), PULL / spread)
        if gain > LEAST_SHOWN:
            explained[number], found[number] = explains(placed, region), placed
    return list(found.values())


def place(thing: Region, region: Region, explained: Float[np.ndarray, " N"], pull: float = 0) -> tuple[float, Region]:
    """What a thing's mean pixel adds to what is explained, at its best place in a region; and the thing there."""
    places = region.grid
    # Steps of the golden ratio never fall in with the length of a row.
    tried = np.unique((np.arange(COMPARED) * 0.618034 % 1 * len(thing.offsets)).astype(int))
    gains = np.maximum(0, _likeness(thing.colours[tried, None], region.colours) - explained)
    gains = np.pad(gains, [(0, 0), (0, 1)], constant_values=-OUTSIDE)
    gain = np.take_along_axis(gains, region.pixel_at(thing.offsets[tried, None] + places), 1).mean(0)
    best = (gain - pull * np.linalg.norm(region.centre + places - thing.centre, axis=-1)).argmax()
    return gain[best], replace(thing, centre=region.centre + places[best], marks=None)


def explains(thing: Region, region: Region) -> Float[np.ndarray, " N"]:
    """How well a thing, where it is, explains each kept pixel of a region."""
    under = thing.pixel_at(region.offsets + region.centre - thing.centre)
    return _likeness(thing.colours[under], region.colours) * (under >= 0)


def _likeness(colours: UInt8[np.ndarray, "*batch 3"], others: UInt8[np.ndarray, "N 3"]) -> Float[np.ndarray, "*batch"]:
    apart = sum(np.abs(colours[..., channel].astype(np.int16) - others[:, channel]) for channel in range(3))
    return np.maximum(SHAPE, 1 - apart / 255)
