"""Starting a pixel agent from an encoder that was trained on video."""

from pathlib import Path
from typing import Any, NamedTuple

from marl_vad.config.discovery import DiscoveryConfig
from marl_vad.config.run import ALGORITHMS, Run, RunConfig
from marl_vad.config.settings import UsageError
from marl_vad.storage.folder import RunFolder


class Pretrained(NamedTuple):
    params: Any
    frames: int
    """How many it watched, repeats included."""


def check_reusable(config: Run) -> RunFolder | None:
    """The folder that the run starts from, if any. Refuses one whose encoder has other parameters."""
    if not (isinstance(config, RunConfig) and config.init_from and config.sees_pixels):
        return None
    if config.algorithm not in ALGORITHMS:
        raise UsageError(f"init_from is for {', '.join(ALGORITHMS)}, not {config.algorithm}")
    folder = RunFolder(Path(config.init_from))
    theirs = folder.playable(DiscoveryConfig).encoder
    if not folder.finished():
        raise UsageError(f"{folder.path} has not finished training")
    names = ["cnn", "attention", "slot_width", "cnn_width"] + ["update", "num_slots"] * (theirs.attention == "plain")
    for name in names:
        if (there := getattr(theirs, name)) != (here := getattr(config.encoder, name)):
            raise UsageError(f"init_from has another encoder: encoder.{name} is {there} there, {here} here")
    return folder


def pretrained_encoder(config: Run) -> Pretrained | None:
    from marl_vad.storage.checkpoints import Checkpoints

    if (folder := check_reusable(config)) is None:
        return None
    checkpoints = Checkpoints(folder.checkpoints)
    params = checkpoints.load()["params"]["encoder"]
    if folder.playable(DiscoveryConfig).encoder.grouping == "learned":  # an agent's is fixed
        del params["attention"]
    return Pretrained(params, checkpoints.latest or 0)
