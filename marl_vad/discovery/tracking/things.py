"""A clip's tracks, found at the scale that its things need."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from jaxtyping import Int, UInt8
from scipy.spatial import KDTree

from marl_vad.config.settings import UsageError
from marl_vad.discovery.config import SIDE, VideoConfig
from marl_vad.discovery.tracking.background import Background, without_things
from marl_vad.discovery.tracking.linking import link
from marl_vad.discovery.tracking.regions import find_regions
from marl_vad.discovery.tracking.tracks import Track
from marl_vad.discovery.video import Video

THING_PIXELS = 12
"""The scale is the smallest power of two at which the smaller things are this many pixels across."""
MOST_THINGS = 200
"""Regions in a frame."""
LEAST_TRAVEL = 1 / 30
"""A thing must move by this share of the picture, and by its own radius."""


@dataclass(frozen=True)
class Things:
    tracks: pd.DataFrame
    """A row per frame and slot, with its place and size in the background's pixels. A slot is one thing's, and
    slots are numbered as they appear."""
    background: Background
    masks: Int[np.ndarray, "P H W"]
    """The slot of each pixel of the preview, or -1."""

    @property
    def side(self) -> int:
        return max(self.background.picture.shape[:2])


def find_background(sample: UInt8[np.ndarray, "S H W 3"], config: VideoConfig, as_released: bool) -> Background:
    if config.background == "still":
        return Background(without_things(sample, config.contrast, by_colour=not as_released), config.contrast)
    colour = np.median(sample[:, ::4, ::4], (0, 1, 2)) * (config.background == "plain")
    return Background(np.full_like(sample[0], colour), config.contrast)


def find_things(video: Video, sample: UInt8[np.ndarray, "S H W 3"], config: VideoConfig, as_released: bool) -> Things:
    """`sample` is a few of the frames, as large as things may need them.

    `as_released` gives the tracks that runs of formats 1 and 2 were trained on.
    """
    background, frames = find_background(sample, config, as_released), []
    for picture in video.at(config.side or _choose_side(sample, background)):
        frames.append(find_regions(picture, background := background.sized(picture), mark_cuts=not as_released))
        if len(frames[-1]) > MOST_THINGS:
            raise UsageError(
                f"{video.source.path} has more than {MOST_THINGS} things in frame {(len(frames) - 1) * video.every}; "
                "if they are noise, raise --video.contrast or lower --video.side"
            )
    tracks = link(frames, sudden_steps=not as_released)
    if config.background == "still":  # what only changes where it stands, such as a clock's digits, is scenery
        tracks = [track for track in tracks if _travels(track, max(picture.shape[:2]))] or tracks
    table = pd.concat([_rows(*numbered) for numbered in enumerate(tracks)] or [pd.DataFrame()], ignore_index=True)
    return Things(table, background, _masks(tracks, video.preview, background))


def _choose_side(sample: UInt8[np.ndarray, "S H W 3"], background: Background) -> int:
    largest = max(sample.shape[1:3])
    areas = [region.area for picture in sample for region in find_regions(picture, background)]
    needed = largest * THING_PIXELS / np.sqrt(np.quantile(areas or [1], 0.25))
    return min(largest, max(SIDE, 2 ** int(np.ceil(np.log2(needed)))))


def _travels(track: Track, side: int) -> bool:
    return np.ptp(track.centres(), 0).max() > max(track.look.extent, LEAST_TRAVEL * side)


def _rows(slot: int, track: Track) -> pd.DataFrame:
    """A hidden thing has the size that it was last seen with."""
    sizes = pd.DataFrame([region.size for region in track.seen.values()], list(track.seen), ["width", "height"])
    rows = sizes.reindex(range(sizes.index[0], track.last + 1), method="ffill").reset_index(names="frame")
    return rows.assign(slot=slot, x=track.centres()[:, 0], y=track.centres()[:, 1])


def _masks(
    tracks: list[Track], pictures: UInt8[np.ndarray, "P H W 3"], background: Background
) -> Int[np.ndarray, "P H W"]:
    """A pixel that stands out belongs to the track with the nearest of its sampled pixels."""
    masks, own = np.full(pictures.shape[:3], -1, np.int32), background.sized(pictures[0])
    zoom = max(background.picture.shape[:2]) / max(pictures.shape[1:3])
    for frame, picture in enumerate(pictures):
        if seen := {slot: track.seen[frame] for slot, track in enumerate(tracks) if frame in track.seen}:
            rows, columns = np.nonzero(own.standing_out(picture))
            tree = KDTree(np.concatenate([region.centre + region.offsets for region in seen.values()]))
            reach = 2 + max(region.extent for region in seen.values()) / 4
            nearest = tree.query((np.c_[columns, rows] + 0.5) * zoom, distance_upper_bound=reach)[1]
            owners = np.repeat(list(seen), [len(region.offsets) for region in seen.values()])
            masks[frame, rows, columns] = np.append(owners, -1)[nearest]
    return masks
