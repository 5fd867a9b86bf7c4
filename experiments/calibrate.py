"""Train the runs by which the suite's tasks were set, on tuning seeds, into runs/calibration.

python experiments/calibrate.py [SETTING ...]
"""

import sys
from pathlib import Path
from typing import Any

from marl_vad import LaunchConfig, RunConfig, load_study
from marl_vad.cli.train import show_failures
from marl_vad.config.suite import TASKS
from marl_vad.launch.dispatch import train_studies
from marl_vad.studies.entries import shared_settings
from marl_vad.studies.layers import read_config
from marl_vad.studies.study import Study

HOME = Path("runs/calibration")
COMMON = {
    "arms": ["blind", "expert", "state", "state-imitator", "pixel", "recon"],
    "seeds": [100, 101, 102],
    "ppo": {"learning_rate": 3e-3, "loss_weight": 1.0},
    "imitation": {"weight": 0.3},
    "define": {"pixel": {"ppo": {"encoder_rate": 1.0}}, "recon": {"ppo": {"encoder_rate": 10.0}}},
}
"""The arms as they were before the suite's tuning."""
SETTINGS: dict[str, dict[str, Any]] = {
    **{task: {"task": task} for task in TASKS},
    "sparse-radius-0.15": {"task": "sparse", "cover_radius": 0.15, "arms": COMMON["arms"][:4]},  # type: ignore[index]
    "novices-104k": {"task": "novices", "total_steps": 104_000},
    "decoys-4-208k": {"task": "decoys", "decoys": 4, "total_steps": 208_000, "encoder": {"num_patches": 64}},
}
"""Each task as it is, and the other forms of it that were tried."""


def study(setting: str) -> Study[RunConfig]:
    return load_study(settings=COMMON | SETTINGS[setting], base=shared_settings(read_config(Path("suite"))))


if __name__ == "__main__":
    studies = {HOME / setting: study(setting) for setting in sys.argv[1:] or SETTINGS}
    sys.exit(show_failures(train_studies(studies, HOME, LaunchConfig())))
