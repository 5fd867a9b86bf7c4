"""`discover`: train each run, then write what it found. Nothing here imports JAX until the runs are checked."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from marl_vad.runs.discovery.config import DiscoveryConfig
from marl_vad.runs.discovery.foreground import digest, read_clips
from marl_vad.runs.folder import RunFolder
from marl_vad.runs.job import Failures, LaunchConfig
from marl_vad.runs.launch import train_study
from marl_vad.runs.study import Study
from marl_vad.settings import UsageError

TRACKS = "tracks.csv"
"""The last file that is written, so a run that has it has all the rest."""


def discover(study: Study[DiscoveryConfig], out: Path, launch: LaunchConfig) -> Failures:
    """Train into `out/<model>/seed_<n>`, resuming the runs that were begun."""
    if (launch.devices or 1) > 1:
        raise UsageError("discover trains each run on one device")
    if (video := study.runs[0].video).files:
        video = video.model_copy(update={"digest": digest(read_clips(video))})
        study = replace(study, runs=tuple(config.model_copy(update={"video": video}) for config in study.runs))
    failures = train_study(study, out, launch, _algorithm)
    for folder in (RunFolder.of(out, config) for config in study.runs):
        if folder.finished() and folder.has_checkpoint() and not (folder.path / TRACKS).exists():
            os.environ.update(launch.environment())
            from marl_vad.runs.discovery.outputs import write_outputs

            with folder.lock():
                write_outputs(folder.path)
    return failures


def _algorithm(config: DiscoveryConfig) -> Any:
    from marl_vad.runs.discovery.footage import make_watching

    return make_watching(config)
