"""`discover`: train each run, then write what it found. Nothing here imports JAX until the runs are checked."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

from marl_vad.config.settings import UsageError
from marl_vad.discovery.clips import TRACKS, digest, read_clips
from marl_vad.discovery.config import DiscoveryConfig
from marl_vad.launch.dispatch import train_studies
from marl_vad.launch.job import Failures, LaunchConfig
from marl_vad.storage.folder import RunFolder
from marl_vad.studies.study import Study


def discover(study: Study[DiscoveryConfig], out: Path, launch: LaunchConfig) -> Failures:
    """Train into `out/<model>/seed_<n>`, resuming the runs that were begun."""
    if (launch.devices or 1) > 1:
        raise UsageError("discover trains each run on one device")
    if study.runs[0].video.files:
        study = replace(study, runs=tuple(map(_with_digest, study.runs)))
        for clip in read_clips(study.runs[-1].video):
            print(_described(**clip.facts()), file=sys.stderr)
            if others := clip.video.left_out:
                more = f" and {len(others) - 1:,} more" if others[1:] else ""
                print(f"  Not among its frames: {others[0]}{more}.", file=sys.stderr)
    failures = train_studies({out: study}, out, launch, _algorithm)
    for folder in (RunFolder.of(out, config) for config in study.runs):
        if folder.finished() and folder.has_checkpoint() and not (folder.path / TRACKS).exists():
            launch.adopt()
            from marl_vad.discovery.outputs import write_outputs

            with folder.lock():
                write_outputs(folder.path)
    return failures


def _with_digest(config: DiscoveryConfig) -> DiscoveryConfig:
    video = config.video.model_copy(update={"digest": digest(read_clips(config.video))})
    return config.model_copy(update={"video": video})


def _described(file: str, frames: int, frames_expected: int, side: int, stride: int, things: int | None = None) -> str:
    read = f"{file}: read {frames:,} frames"
    if frames < frames_expected:
        read = f"{file} is cut short or damaged: read {frames:,} frames of an expected {frames_expected:,} or more"
    if things is None:
        return f"{read}, at {side} pixels."
    found = f"{things} thing{'s' * (things != 1)}"
    return f"{read}, and found {found} at {side} pixels (--video.side), with a stride of {stride} (--video.stride)."


def _algorithm(config: DiscoveryConfig) -> Any:
    from marl_vad.discovery.training import make_video_trainer

    return make_video_trainer(config)
