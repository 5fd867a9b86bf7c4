"""Tables of tracks: where each slot is in each frame, its latent action and its agency."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from jaxtyping import Float, Int
from scipy import ndimage

from marl_vad.discovery.clips import PreparedClip, places
from marl_vad.discovery.measures.agency import agency
from marl_vad.discovery.model import Discovered, Perception
from marl_vad.discovery.pictures import MaskedClip
from marl_vad.discovery.worlds.catalogue import LENGTH

BOX = ["x", "y", "width", "height"]

Masks = Int[np.ndarray, "P h w"]
Numbers = Int[np.ndarray, " T"]


def follow(model: Discovered, clips: list[PreparedClip]) -> list[tuple[MaskedClip, pd.DataFrame]]:
    """Each clip's preview, and its tracks in the source's own frames and pixels."""
    followed = []
    for number, (clip, own) in enumerate(zip(clips, places(clips), strict=True), 1):
        video = clip.video
        table, masks = _by_encoder(model, clip) if own is None else _by_regions(model, clip, own)
        preview = MaskedClip(f"clip {number}", video.preview, masks, _scaled(table, masks.shape[:0:-1]))
        source = {"clip": number, "frame": table.frame * video.every, "time": video.times[table.frame]}
        followed.append((preview, _scaled(table, video.size).assign(**source).round(dict.fromkeys(BOX, 2))))
    return followed


def episode_tracks(perception: Perception, episode: int, length: int) -> pd.DataFrame:
    """A row per frame and slot that claims a pixel, with its box in pixels from the frame's top left."""
    rows = []
    for frame, mask in enumerate(perception.masks[:length, episode]):
        for slot, box in enumerate(ndimage.find_objects(mask + 1)):
            if box is not None:
                x, y = (1 + perception.position[frame, episode, slot] * (1, -1)) * len(mask) / 2
                rows.append((frame, slot, x, y, *mask[box].shape[::-1]))
    table = pd.DataFrame(np.reshape(rows, (-1, 6)), columns=["frame", "slot", *BOX])
    return table.astype({"frame": int, "slot": int}).merge(_actions(perception, episode, length))


def _by_encoder(model: Discovered, clip: PreparedClip) -> tuple[pd.DataFrame, Masks]:
    """A clip's tracks, in shares of its width and height, and the masks of its preview."""
    tables, masks = [], []
    width, height = (max(1, round(own * clip.lit.shape[1] / max(clip.video.size))) for own in clip.video.size)
    for frames, perception in _windows(model, clip, None):
        tables.append(_renumbered(episode_tracks(perception, 0, len(frames)), frames))
        if frames[0] < len(clip.video.preview):
            masks.append(perception.masks[:-1, 0, :height, :width])
    table = pd.concat(tables, ignore_index=True)
    return _scaled(table, (1 / width, 1 / height)), np.concatenate(masks)[: len(clip.video.preview)]


def _by_regions(
    model: Discovered, clip: PreparedClip, places: Float[np.ndarray, "F K 2"]
) -> tuple[pd.DataFrame, Masks]:
    """The same, where the model only adds its latent actions to the tracks."""
    assert clip.things is not None
    latent = pd.concat(
        _renumbered(_actions(perception, 0, len(frames)), frames)
        for frames, perception in _windows(model, clip, places)
    )
    table = clip.tracks.merge(latent.rename(columns={"slot": "seat"})).sort_values(["frame", "slot"])
    height, width = clip.things.background.picture.shape[:2]
    return _scaled(table, (1 / width, 1 / height)), clip.things.masks


def _windows(
    model: Discovered, clip: PreparedClip, places: Float[np.ndarray, "F K 2"] | None
) -> Iterator[tuple[Numbers, Perception]]:
    """The numbers of up to 16 frames, and what is made of them. Each window begins with the last one's last frame."""
    for phase in range(clip.stride):
        numbers, previous = np.arange(phase, len(clip.lit), clip.stride), None
        for start in range(0, len(numbers), LENGTH - 1):
            frames = numbers[start : start + LENGTH]
            padded = np.pad(frames, (0, LENGTH - len(frames)), "edge")[:, None]
            perception = model.see(clip.lit[padded], previous, None if places is None else places[padded])
            previous = perception.slots[-2]
            yield frames, perception


def _renumbered(table: pd.DataFrame, frames: Numbers) -> pd.DataFrame:
    """A window's rows as the clip's, without those of the frame that the next one begins with."""
    return table[table.frame < LENGTH - 1].assign(frame=lambda rows: frames[rows.frame])


def _scaled(table: pd.DataFrame, size: tuple[float, ...]) -> pd.DataFrame:
    return table.assign(**(table[BOX] * np.tile(size, 2)))


def _actions(perception: Perception, episode: int, length: int) -> pd.DataFrame:
    """A row per frame and slot in use, with its latent action and agency if the model has them."""
    frame, slot = np.nonzero(perception.used[:length, episode])
    table = pd.DataFrame({"frame": frame, "slot": slot})
    if perception.codes is None or perception.explanations is None:
        return table
    counted = perception.pairs[: length - 1, episode]
    codes = np.pad(np.where(counted, perception.codes[: length - 1, episode], -1), [(0, 1), (0, 0)], constant_values=-1)
    chosen = pd.Series(codes[frame, slot], dtype="Int64")
    score = agency(perception.explanations[: length - 1, episode], counted)
    return table.assign(latent_action=chosen.mask(chosen < 0), agency=score[slot].astype(float))
