"""The user's clips, ready to train on: read, checked, tracked and given a stride. Imports no JAX."""

import functools
import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float

from marl_vad.config.settings import UsageError
from marl_vad.discovery.config import VideoConfig
from marl_vad.discovery.foreground import Lit, foreground
from marl_vad.discovery.tracking.camera import camera_moves
from marl_vad.discovery.tracking.things import Things, find_background, find_things
from marl_vad.discovery.video import MAX_FRAMES, Video, read_videos
from marl_vad.discovery.worlds.catalogue import LENGTH

TRACKS = "tracks.csv"
"""The last file of a run that is written, so one that has it has all the rest."""
LARGEST_SIDE = 1024
"""Unless more is asked for, frames are never looked at with a longer side than this."""
MOST_PIXELS = MAX_FRAMES * 128**2
"""In all the frames that slots read."""
BRISK, STEP = 0.9, 1 / 64
"""The stride is the shortest over which this quantile of the things' moves covers this share of the picture."""


@dataclass(frozen=True)
class PreparedClip:
    video: Video
    lit: Lit
    things: Things | None = None
    """None if the encoder is to follow them."""
    stride: int = 1

    @functools.cached_property
    def tracks(self) -> pd.DataFrame:
        """The things' tracks, each with a seat among the model's slots. A seat is idle for a stride between two."""
        assert self.things is not None
        free_from: list[int] = []
        seats = {}
        for slot, first, last in self.things.tracks.groupby("slot").frame.agg(["min", "max"]).itertuples():
            seats[slot] = seat = next((seat for seat, free in enumerate(free_from) if free <= first), len(free_from))
            free_from[seat : seat + 1] = [last + 1 + self.stride]
        return self.things.tracks.assign(seat=self.things.tracks.slot.map(seats))

    def facts(self) -> dict[str, Any]:
        """What was read, and what was chosen for it."""
        facts = {"file": str(self.video.source.path), "frames": len(self.lit), "frames_expected": self.video.expected}
        if self.things is None:
            return facts | {"side": self.lit.shape[1], "stride": self.stride}
        return facts | {"side": self.things.side, "stride": self.stride, "things": self.tracks.slot.nunique()}


def read_clips(config: VideoConfig) -> list[PreparedClip]:
    """The frames that the config was made for, as they are read now or were in formats 1 and 2. Refuses others."""
    settings, refusal = config.model_copy(update={"digest": ""}), None
    for as_released in (False, True) if config.digest else (False,):
        try:
            if config.digest in ("", digest(clips := _read_clips(settings, as_released))):
                return clips
        except UsageError as error:
            refusal = refusal or error
    raise refusal or UsageError(f"the video has changed since this run began: {', '.join(config.files)}")


def digest(clips: list[PreparedClip]) -> str:
    parts = [clip.lit for clip in clips] + [np.round(own, 3) for own in places(clips) if own is not None]
    return hashlib.sha256(b"".join(hashlib.sha256(part.data).digest() for part in parts)).hexdigest()[:16]


def places(clips: list[PreparedClip]) -> list[Float[np.ndarray, "F K 2"] | None]:
    """Where each clip's seats are, as slots have it: from -1 to 1 across the square, and y upward. NaN while idle."""
    if clips[0].things is None:
        return [None] * len(clips)
    seats, found = 1 + max(clip.tracks.seat.max() for clip in clips), []
    for clip in clips:
        assert clip.things is not None
        found.append(np.full((len(clip.lit), seats, 2), np.nan, np.float32))
        found[-1][clip.tracks.frame, clip.tracks.seat] = (2 * clip.tracks[["x", "y"]] / clip.things.side - 1) * [1, -1]
    return list(found)


@functools.lru_cache(maxsize=2)
def _read_clips(config: VideoConfig, as_released: bool) -> list[PreparedClip]:
    room = MOST_PIXELS // config.side**2 if config.tracker == "slots" and config.side else MAX_FRAMES
    videos = read_videos([Path(file) for file in config.files], config.every, min(room, MAX_FRAMES), as_released)
    return [_prepare(video, config, as_released) for video in videos]


def _prepare(video: Video, config: VideoConfig, as_released: bool) -> PreparedClip:
    path, longest = video.source.path, len(video.frames) // LENGTH
    if (config.stride or 1) > longest:
        raise UsageError(f"{path} has {len(video.frames)} frames, so --video.stride may be at most {longest}")
    side = config.side if config.tracker == "regions" else None
    sample = video.sample(side or min(LARGEST_SIDE, max(video.size)))
    if not config.moving_camera and camera_moves(sample):
        raise UsageError(
            f"the camera moves in {path}, so the scenery would be taken for things; "
            "stabilise the clip, or go on anyway with --video.moving-camera"
        )
    if config.tracker == "slots":
        frames = np.stack(list(video.at(config.side))) if config.side else video.frames
        scenery = None if as_released else find_background(sample, config, False).sized(frames[0]).picture
        if (lit := foreground(frames, config, scenery)).any():
            return PreparedClip(video, lit)
    elif not (things := find_things(video, sample, config, as_released)).tracks.empty:
        lit = foreground(video.frames, config, things.background.sized(video.frames[0]).picture)
        return PreparedClip(video, lit, things, config.stride or _choose_stride(things, longest))
    raise UsageError(f"nothing in {path} stands out from its background; does anything move? See --video.contrast")


def _choose_stride(things: Things, longest: int) -> int:
    by_slot = things.tracks.groupby("slot")[["x", "y"]]
    for stride in range(1, longest):
        moves = by_slot.diff(stride)
        if np.hypot(moves.x, moves.y).quantile(BRISK) >= STEP * things.side:
            return stride
    return longest
