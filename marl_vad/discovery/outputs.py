"""What `discover` writes beside a finished run: its figures, its table of tracks and, for a world, its scores."""

import json
from collections.abc import Sequence
from pathlib import Path

import jax
import numpy as np
import pandas as pd

from marl_vad.discovery.clips import TRACKS, read_clips
from marl_vad.discovery.following import episode_tracks, follow
from marl_vad.discovery.footage import drawn
from marl_vad.discovery.model import Discovered
from marl_vad.discovery.pictures import MaskedClip, draw_slots, write_overlay
from marl_vad.discovery.scores import finding_scores, mask_score
from marl_vad.discovery.worlds.catalogue import CONDITIONS
from marl_vad.discovery.worlds.episodes import PIECE

SHOWN = 3
"""Episodes of each condition in the overlay and the table."""
COLUMNS = ["clip", "frame", "slot", "x", "y", "latent_action", "agency", "time"]


def write_outputs(path: Path) -> None:
    model = Discovered(path)
    masked_clips, tables = _of_world(model) if model.config.world else _of_clips(model)
    draw_slots(list({masked.title: masked for masked in reversed(masked_clips)}.values())[::-1], path / "slots.png")
    write_overlay(masked_clips, path / "overlay.gif")
    model.folder.replace(TRACKS, _csv(pd.concat(tables).filter(COLUMNS)))


def _mot_challenge(tracks: pd.DataFrame) -> str:
    """Frame, id, left, top, width, height, confidence and three unused numbers. Frames, ids and pixels count from 1."""
    left, top = tracks.x - tracks.width / 2 + 1, tracks.y - tracks.height / 2 + 1
    rows = pd.concat([tracks.frame + 1, tracks.slot + 1, left, top, tracks.width, tracks.height], axis=1)
    return _csv(rows.assign(confidence=1, x=-1, y=-1, z=-1), header=False)


def _csv(table: pd.DataFrame, header: bool = True) -> str:
    return table.round(4).to_csv(index=False, header=header, float_format="%.8g", lineterminator="\n")


def _of_world(model: Discovered) -> tuple[list[MaskedClip], list[pd.DataFrame]]:
    masked_clips, tables, scores = [], [], {}
    untrained = Discovered(model.folder.path, trained=False)
    for condition in CONDITIONS:
        held_out = model.view(condition)
        before = untrained.view(condition)
        found = finding_scores(held_out)
        found |= {"untrained_ari": mask_score(before), "untrained_nearest_ari": mask_score(before.by_nearest_slot())}
        scores[condition] = {name: round(value, 6) for name, value in found.items()}
        frames, perception = (
            np.asarray(drawn(jax.tree.map(lambda x: x[:, :PIECE], held_out.truth))),
            held_out.perception,
        )
        for episode in range(SHOWN):
            length = int(held_out.truth.real[:, episode].sum())
            table = episode_tracks(perception, episode, length)
            tables.append(table.assign(clip=f"{condition} {episode + 1}"))
            masked_clips.append(
                MaskedClip(condition, frames[:length, episode], perception.masks[:length, episode], table)
            )
    model.folder.replace("scores.json", json.dumps(scores, indent=2) + "\n")
    return masked_clips, tables


def _of_clips(model: Discovered) -> tuple[Sequence[MaskedClip], Sequence[pd.DataFrame]]:
    clips = read_clips(model.config.video)
    masked_clips, tables = zip(*follow(model, clips), strict=True)
    for number, table in enumerate(tables, 1):
        model.folder.replace(f"mot-{number}.txt", _mot_challenge(table))
    model.folder.replace("clips.json", json.dumps([clip.facts() for clip in clips], indent=2) + "\n")
    return masked_clips, tables
