"""The connected parts of a frame that differ from its background."""

import functools
import math
from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Int, UInt8
from scipy import ndimage
from scipy.special import softmax

from marl_vad.discovery.tracking.background import FEWEST_PIXELS, Background, widened
from marl_vad.discovery.video import Picture

KEPT_PIXELS = 512
"""Of a larger region, a grid of about this many is kept."""
PART, PART_GAP = 2 / 3, 0.15
"""A region is part of another, as a head of a body, with at most this share of its area and this gap for its size."""
LEVELS = 5
"""Of each channel, in a histogram of colours."""
MARKS, MARKS_SPAN = 24, 1.2
"""A region's marks are a picture of this many pixels across, which spans the root of its area times the second."""


@dataclass(frozen=True)
class Region:
    centre: Float[np.ndarray, " 2"]
    """x and y, in pixels from the top left."""
    offsets: Float[np.ndarray, "N 2"]
    """From the centre to the pixels that are kept."""
    colours: UInt8[np.ndarray, "N 3"]
    spacing: int
    """Between those pixels."""
    marks: UInt8[np.ndarray, "M M"] | None = None
    """It and its surroundings in grey, centred on it. Unlike a histogram, this tells a 1 from a 2."""
    cut: bool = False
    """Whether it touches the picture's edge, so that there may be more of it."""

    @property
    def area(self) -> int:
        return len(self.offsets) * self.spacing**2

    @property
    def size(self) -> Float[np.ndarray, " 2"]:
        return np.ptp(self.offsets, 0) + self.spacing

    @property
    def grid(self) -> Float[np.ndarray, "places 2"]:
        """The offsets that its box would keep."""
        low, high = self.offsets.min(0), self.offsets.max(0)
        return np.stack(np.meshgrid(*map(np.arange, low, high + 1, [self.spacing] * 2)), -1).reshape(-1, 2)

    @functools.cached_property
    def extent(self) -> float:
        """How far it reaches from its centre."""
        return float(np.linalg.norm(self.offsets, axis=-1).max())

    @functools.cached_property
    def histogram(self) -> Float[np.ndarray, " bins"]:
        """The area of each colour. A pixel is shared between neighbouring bins, so that noise moves little."""
        red, green, blue = np.maximum(0, 1 - np.abs(self.colours.T[..., None] / 255 * (LEVELS - 1) - np.arange(LEVELS)))
        return (red.T @ (green[:, :, None] * blue[:, None]).reshape(len(red), -1)).ravel() * self.spacing**2

    def pixel_at(self, offsets: Float[np.ndarray, "*batch 2"]) -> Int[np.ndarray, "*batch"]:
        """The number of the kept pixel at each offset from the centre; -1 outside."""
        corner = self.offsets.min(0) - self.spacing
        own, asked = (np.rint((points - corner) / self.spacing).astype(int) for points in (self.offsets, offsets))
        grid = np.full(own.max(0) + 2, -1)
        grid[own[:, 0], own[:, 1]] = np.arange(len(own))
        return grid.take(np.ravel_multi_index((asked[..., 0], asked[..., 1]), grid.shape, "clip"))


def find_regions(picture: Picture, background: Background, mark_cuts: bool = True) -> list[Region]:
    labels = ndimage.label(background.standing_out(picture), np.ones((3, 3)))[0]
    _join_parts(labels)
    regions = []
    for rows, columns in ndimage.value_indices(labels, ignore_value=0).values():
        if len(rows) >= FEWEST_PIXELS:
            places, spacing = np.stack([columns, rows], -1), math.ceil((len(rows) / KEPT_PIXELS) ** 0.5)
            kept, centre = ~((places - places[0]) % spacing).any(-1), places.mean(0)
            offsets = (places[kept] - centre).astype(np.float32)
            marks = _marks(picture, centre + 0.5, MARKS_SPAN * len(rows) ** 0.5)
            cut = mark_cuts and bool(((places == 0) | (places + 1 == picture.shape[1::-1])).any())
            regions.append(Region(centre + 0.5, offsets, picture[rows[kept], columns[kept]], spacing, marks, cut))
    return regions


def _marks(picture: Picture, centre: Float[np.ndarray, " 2"], span: float) -> UInt8[np.ndarray, "M M"]:
    """Each is a Gaussian mean, so that a move by part of a pixel changes little."""
    places = centre[:, None] + span * np.linspace(-0.5, 0.5, MARKS)
    spread, near = max(0.8, span / MARKS / 2), []
    for own, length in zip(places, picture.shape[1::-1], strict=True):
        pixels = np.arange(int(own[0] - 3 * spread) - 1, int(own[-1] + 3 * spread) + 1)
        near.append((pixels.clip(0, length - 1), softmax(-0.5 * ((pixels + 0.5 - own[:, None]) / spread) ** 2, -1)))
    (columns, across), (rows, down) = near
    return (down @ picture[np.ix_(rows, columns)].mean(-1) @ across.T).round().astype(np.uint8)


def _join_parts(labels: Int[np.ndarray, "H W"]) -> None:
    """A part joins the region that most of it lies near. Things of about one size stay apart, however close.

    The smallest go first, so that a body has its head before it is weighed against its neighbours.
    """
    boxes, areas = ndimage.find_objects(labels), np.bincount(labels[labels > 0], minlength=1)
    near: defaultdict[int, dict[int, int]] = defaultdict(dict)  # how many of a region's pixels are near each other one
    for number in np.flatnonzero(areas >= FEWEST_PIXELS).tolist():
        reach = 1 + max(1, round(PART_GAP * areas[number] ** 0.5))
        around = labels[widened(boxes[number - 1], reach)]
        close = around[ndimage.maximum_filter(around == number, 2 * reach + 1) & (around > 0)]
        for part, pixels in zip(*np.unique(close, return_counts=True), strict=True):
            near[part][number] = pixels
    whole = np.arange(len(areas))
    for part in sorted(near, key=lambda part: areas[part]):
        if larger := [number for number in near[part] if areas[part] <= PART * areas[whole[number]]]:
            owner = whole[max(larger, key=near[part].__getitem__)]
            areas[owner] += areas[part]
            whole[whole == part] = owner
    labels[labels > 0] = whole[labels[labels > 0]]
