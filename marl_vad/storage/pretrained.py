"""Starting a pixel agent from an encoder that another run trained, on video or in a game."""

from pathlib import Path
from typing import Any, NamedTuple

from marl_vad.config.run import Run
from marl_vad.config.settings import UsageError
from marl_vad.storage.checkpoints import Checkpoints
from marl_vad.storage.folder import RunFolder


class Pretrained(NamedTuple):
    params: Any
    frames: int
    """How many it watched, repeats included."""


def pretrained_encoder(config: Run) -> Pretrained | None:
    """The encoder that the run starts from, if any."""
    if (start := getattr(config, "init_from", None)) is None:
        return None
    folder = RunFolder(Path(start))
    if not (folder.finished() and folder.has_checkpoint() and "encoder" in (theirs := folder.settings())):
        raise UsageError(f"init_from needs a finished run on pixels, with its checkpoint; {start} isn't one")
    checkpoints = Checkpoints(folder.checkpoints)
    if "video" not in theirs:
        own = checkpoints.load().get("learners", {}).values()
        if not (encoders := [learner["params"]["encoder"] for learner in own if "encoder" in learner["params"]]):
            raise UsageError(f"init_from needs the run of a marl_vad.Trainer; {start} isn't one")
        return Pretrained(encoders[0], checkpoints.latest or 0)
    if (params := checkpoints.load()["params"].get("encoder")) is None:
        raise UsageError(
            f"{start} has no encoder, as a tracker followed its things; train it with --video.tracker slots"
        )
    if theirs["encoder"].get("grouping") == "learned":  # an agent's is fixed
        del params["attention"]
    return Pretrained(params, checkpoints.latest or 0)
