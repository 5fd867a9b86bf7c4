"""When a run of format 1 logged. Its run.json doesn't say."""

import itertools

from marl_vad.config.settings import Table
from marl_vad.legacy.formats import VIDEO

CLIP = 16
"""Frames in a clip of a run on video."""


def pace(settings: Table, record: Table) -> tuple[int, int]:
    """The steps of one update, and the number of updates."""
    if settings["algorithm"] == VIDEO:
        return settings["batch_size"] * CLIP, settings["updates"]
    size = settings["num_envs"] * (settings.get("rollout_length") or settings["episode_length"])
    steps = record["env_steps"] if record.get("status") == "finished" else settings["total_steps"]
    return size, -(-steps // size)


def is_even(steps: list[int], last: int) -> bool:
    """Such a run may be another program's, which need only evaluate evenly throughout."""
    gaps = [later - earlier for earlier, later in itertools.pairwise(steps)]
    return len(gaps) > 1 and (steps[0], steps[-1]) == (0, last) and max(gaps) - min(gaps) <= 1
