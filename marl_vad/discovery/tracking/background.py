"""What a scene looks like with nothing in it, and what stands out from that."""

import functools
from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Int, UInt8
from PIL import Image
from scipy import ndimage

from marl_vad.discovery.video import Picture

FEWEST_PIXELS = 4
"""A smaller change is noise."""
SWEEPS = 2
SMOOTHER = 0.8
"""A frame's patch replaces the background's if its outline is at most this share as sharp."""
COMMONER, CLEAR = 4, 0.5
"""A thing's colour is commoner among changes by the first factor. Colours decide which of two patches is a thing if
its share of them is greater by the second."""
BINS = 8**3
RIM = 2
"""Pixels around a patch that its blur reaches."""

Mask = Bool[np.ndarray, "H W"]


@dataclass(frozen=True)
class Background:
    picture: Picture
    contrast: float

    def sized(self, like: Picture) -> "Background":
        if like.shape == self.picture.shape:
            return self
        picture = Image.fromarray(self.picture).resize(like.shape[1::-1], Image.Resampling.BOX)
        return Background(np.asarray(picture), self.contrast)

    def standing_out(self, picture: Picture) -> Mask:
        """A thing ends where its contrast has fallen by half, which leaves out blur and a codec's ringing."""
        change = _difference(picture, self.picture)
        mask = (change > 255 * self.contrast) & (change > ndimage.maximum_filter(change, 5) // 2)
        # Codecs make the background's own edges flicker, in slivers one pixel wide.
        return mask & (self._flat | ndimage.grey_opening(mask, 2))

    @functools.cached_property
    def _flat(self) -> Mask:
        return _sharpness(self.picture) <= 255 * self.contrast


def without_things(sample: UInt8[np.ndarray, "S H W 3"], contrast: float, by_colour: bool = True) -> Picture:
    """Each pixel's median, without the things that rest for long enough to be in it.

    Where a frame differs from the median, one of the two holds a thing: the one with the colours of what moves
    elsewhere or, if that doesn't tell, with an edge along that outline. Edges alone mislead on a busy ground.
    """
    background = np.sort(sample, 0, kind="stable")[len(sample) // 2].copy()
    moving = _moving_colours(sample, background, contrast) & by_colour
    for picture in [*sample] * SWEEPS:
        changed = _difference(picture, background) > 255 * contrast
        # Where a thing has moved by less than its length, the place that it left may touch the one that it took.
        brighter = np.zeros_like(changed)
        brighter[changed] = picture[changed].sum(-1) > background[changed].sum(-1)
        for mask in (brighter, changed & ~brighter, changed):
            labels = ndimage.label(mask, np.ones((3, 3)))[0]
            for number, box in enumerate(ndimage.find_objects(labels), 1):
                box = widened(box, 2 * RIM)
                if (patch := labels[box] == number).sum() < FEWEST_PIXELS:
                    continue
                kept, shown = background[box], picture[box]
                lead = moving[_bins(kept[patch])].mean() - moving[_bins(shown[patch])].mean()
                if mask is changed:  # strokes and slivers, such as a caption's, are left to their edges
                    holds_thing = lead > CLEAR and ndimage.binary_erosion(patch, iterations=RIM).any()
                else:
                    holds_thing = lead > -CLEAR and _is_smoother(shown, kept, patch)
                if holds_thing:
                    taken = patch | (ndimage.maximum_filter(patch, 2 * RIM + 1) & ~changed[box])
                    kept[taken] = shown[taken]
    return background


def widened(box: tuple[slice, ...], margin: int) -> tuple[slice, ...]:
    return tuple(slice(max(0, side.start - margin), side.stop + margin) for side in box)


def _moving_colours(
    sample: UInt8[np.ndarray, "S H W 3"], median: Picture, contrast: float
) -> Bool[np.ndarray, " bins"]:
    """Those that are far commoner where frames differ from the median than in the median.

    A colour counts once in each pixel, so the ground under a thing that rests counts for little beside a trail.
    """
    masks = (_difference(picture, median) > 255 * contrast for picture in sample)
    pairs = [np.flatnonzero(mask) * BINS + _bins(picture[mask]) for picture, mask in zip(sample, masks, strict=True)]
    changed = np.bincount(np.unique(np.concatenate(pairs)) % BINS, minlength=BINS)
    still = np.bincount(_bins(median).ravel(), minlength=BINS)
    return changed * still.sum() > COMMONER * still * changed.sum()


def _bins(colours: UInt8[np.ndarray, "*batch 3"]) -> Int[np.ndarray, "*batch"]:
    """Eight levels of each channel."""
    return (colours >> 5) @ np.array([64, 8, 1])


def _is_smoother(picture: Picture, other: Picture, patch: Mask) -> bool:
    outline = ndimage.maximum_filter(patch, 3) & ~ndimage.minimum_filter(patch, 3)
    return _sharpness(picture)[outline].sum() < SMOOTHER * _sharpness(other)[outline].sum()


def _sharpness(picture: Picture) -> UInt8[np.ndarray, "H W"]:
    return ndimage.morphological_gradient(picture, (3, 3, 1)).max(-1)


def _difference(picture: Picture, other: Picture) -> UInt8[np.ndarray, "H W"]:
    """In the channel where it is greatest."""
    return functools.reduce(np.maximum, np.moveaxis(np.maximum(picture, other) - np.minimum(picture, other), -1, 0))
