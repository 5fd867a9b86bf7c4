"""What `discover` writes beside a finished run: its figures, its table of tracks and, for a world, its scores."""

import json
from pathlib import Path

import jax
import numpy as np
import pandas as pd
from jaxtyping import UInt8

from marl_vad.analysis.agency import agency
from marl_vad.envs.video.catalogue import CONDITIONS, LENGTH
from marl_vad.envs.video.episodes import PIECE
from marl_vad.envs.video.recording import BACKGROUND
from marl_vad.runs.discovery.footage import drawn
from marl_vad.runs.discovery.foreground import read_clips
from marl_vad.runs.discovery.model import Discovered, Sight
from marl_vad.runs.discovery.pictures import Reel, draw_slots, write_overlay
from marl_vad.runs.discovery.scores import finding_scores
from marl_vad.runs.discovery.train import TRACKS
from marl_vad.runs.discovery.video import SIDE

SHOWN = 3
"""Episodes of each condition in the overlay and the table."""


def write_outputs(path: Path) -> None:
    model = Discovered(path)
    reels, tables = _of_world(model) if model.config.world else _of_clips(model)
    draw_slots(list({reel.title: reel for reel in reversed(reels)}.values())[::-1], path / "slots.png")
    write_overlay(reels, path / "overlay.gif")
    model.folder.replace(TRACKS, pd.concat(tables).to_csv(index=False, float_format="%.4g", lineterminator="\n"))


def _of_world(model: Discovered) -> tuple[list[Reel], list[pd.DataFrame]]:
    reels, tables, scores = [], [], {}
    for condition in CONDITIONS:
        viewing = model.view(condition)
        scores[condition] = {name: round(value, 6) for name, value in finding_scores(viewing).items()}
        frames, sight = np.asarray(drawn(jax.tree.map(lambda x: x[:, :PIECE], viewing.truth))), viewing.sight
        for episode in range(SHOWN):
            length = int(viewing.truth.real[:, episode].sum())
            table = _tracks(sight, episode, length)
            tables.append(table.assign(clip=f"{condition} {episode + 1}")[["clip", *table]])
            reels.append(Reel(condition, frames[:length, episode], sight.masks[:length, episode], table))
    model.folder.replace("scores.json", json.dumps(scores, indent=2) + "\n")
    return reels, tables


def _of_clips(model: Discovered) -> tuple[list[Reel], list[pd.DataFrame]]:
    reels, tables = [], []
    for number, (video, lit) in enumerate(read_clips(model.config.video), 1):
        table, masks = _follow(model, lit, len(video.preview))
        height, width = video.frames.shape[1:3]
        reels.append(Reel(f"clip {number}", video.preview, masks[:, :height, :width], table))
        scale = np.array(video.size) / (width, height)
        source = {"frame": table.frame * model.config.video.every, "x": table.x * scale[0], "y": table.y * scale[1]}
        tables.append(table.assign(clip=number, **source)[["clip", *table]])
    return reels, tables


def _follow(model: Discovered, lit: UInt8[np.ndarray, "F 64 64 3"], shown: int) -> tuple[pd.DataFrame, np.ndarray]:
    """A long clip's tracks, and the masks of its first frames. Each window begins with the last one's last frame."""
    tables, masks, previous = [], [], None
    for start in range(0, len(lit), LENGTH - 1):
        window = lit[start : start + LENGTH]
        sight = model.see(np.pad(window, [(0, LENGTH - len(window)), (0, 0), (0, 0), (0, 0)])[:, None], previous)
        table, previous = _tracks(sight, 0, len(window)), sight.slots[-2]
        tables.append(table[table.frame < LENGTH - 1].assign(frame=lambda rows, start=start: rows.frame + start))
        if start < shown:
            masks.append(sight.masks[:-1, 0])
    return pd.concat(tables), np.concatenate(masks)[:shown]


def _tracks(sight: Sight, episode: int, length: int) -> pd.DataFrame:
    """A row per frame and slot that claims a pixel, with its place in pixels from the top left of a 64×64 frame."""
    masks, count = sight.masks[:length, episode], sight.used.shape[-1]
    claims = [np.bincount(mask[mask != BACKGROUND], minlength=count) > 0 for mask in masks]
    frame, slot = np.nonzero(sight.used[:length, episode] & claims)
    x, y = sight.position[frame, episode, slot].T
    table = pd.DataFrame({"frame": frame, "slot": slot, "x": (1 + x) * SIDE / 2, "y": (1 - y) * SIDE / 2})
    if sight.codes is None or sight.explanations is None:
        return table
    counted = sight.pairs[: length - 1, episode]
    codes = np.pad(np.where(counted, sight.codes[: length - 1, episode], -1), [(0, 1), (0, 0)], constant_values=-1)
    actions = pd.Series(codes[frame, slot], dtype="Int64")
    score = agency(sight.explanations[: length - 1, episode], counted)
    return table.assign(latent_action=actions.mask(actions < 0), agency=score[slot])
