"""L_VAD for any algorithm, and a benchmark for any auxiliary loss. Public names load on first use."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from marl_vad import observer
    from marl_vad.cli.main import train_command
    from marl_vad.envs.config import RenderConfig, WorldConfig
    from marl_vad.envs.world import World
    from marl_vad.envs.wrapper import PixelWrapper
    from marl_vad.frames import Patches, as_images
    from marl_vad.losses.config import VADConfig
    from marl_vad.losses.elbo import slot_elbo
    from marl_vad.losses.interface import AuxiliaryLoss, Clip, masked_mean
    from marl_vad.losses.own_actions import SelfVAD
    from marl_vad.losses.vad import VAD
    from marl_vad.models.config import DecoderConfig, EncoderConfig, PolicyConfig
    from marl_vad.models.encoder import SlotEncoder
    from marl_vad.models.readout import SlotReadout
    from marl_vad.runs.config import RunConfig
    from marl_vad.runs.discovery.model import Discovered
    from marl_vad.runs.job import LaunchConfig
    from marl_vad.runs.launch import train_study
    from marl_vad.runs.report import write_report
    from marl_vad.runs.study import load_study
    from marl_vad.runs.trained import TrainedRun
    from marl_vad.settings import Settings, UsageError
    from marl_vad.training.stepper import Algorithm

_HOMES = {
    "cli.main": ["train_command"],
    "envs.config": ["RenderConfig", "WorldConfig"],
    "envs.world": ["World"],
    "envs.wrapper": ["PixelWrapper"],
    "frames": ["Patches", "as_images"],
    "losses.config": ["VADConfig"],
    "losses.elbo": ["slot_elbo"],
    "losses.interface": ["AuxiliaryLoss", "Clip", "masked_mean"],
    "losses.own_actions": ["SelfVAD"],
    "losses.vad": ["VAD"],
    "models.config": ["DecoderConfig", "EncoderConfig", "PolicyConfig"],
    "models.encoder": ["SlotEncoder"],
    "models.readout": ["SlotReadout"],
    "runs.config": ["RunConfig"],
    "runs.discovery.model": ["Discovered"],
    "runs.job": ["LaunchConfig"],
    "runs.launch": ["train_study"],
    "runs.report": ["write_report"],
    "runs.study": ["load_study"],
    "runs.trained": ["TrainedRun"],
    "settings": ["Settings", "UsageError"],
    "training.stepper": ["Algorithm"],
}

__all__ = [
    "Algorithm",
    "AuxiliaryLoss",
    "Clip",
    "DecoderConfig",
    "Discovered",
    "EncoderConfig",
    "LaunchConfig",
    "Patches",
    "PixelWrapper",
    "PolicyConfig",
    "RenderConfig",
    "RunConfig",
    "SelfVAD",
    "Settings",
    "SlotEncoder",
    "SlotReadout",
    "TrainedRun",
    "UsageError",
    "VAD",
    "VADConfig",
    "World",
    "WorldConfig",
    "as_images",
    "load_study",
    "masked_mean",
    "observer",
    "slot_elbo",
    "train_command",
    "train_study",
    "write_report",
]


def __getattr__(name: str) -> Any:
    if name == "observer":
        return importlib.import_module(f"{__name__}.observer")
    for module, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)
