"""L_VAD for any algorithm, and a benchmark for any auxiliary loss. Public names load on first use."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from marl_vad import observer
    from marl_vad.agents.readout import SlotReadout
    from marl_vad.algorithms.descent import gradient_step
    from marl_vad.algorithms.ippo import IPPO
    from marl_vad.algorithms.mappo import MAPPO
    from marl_vad.algorithms.returns import estimate_advantages
    from marl_vad.algorithms.stepper import Algorithm
    from marl_vad.algorithms.trainer import Trainer, TrainState
    from marl_vad.algorithms.vdn import VDN
    from marl_vad.config.losses import ImitationConfig, MirrorConfig, RivalsConfig, VADConfig
    from marl_vad.config.networks import DecoderConfig, EncoderConfig, PolicyConfig
    from marl_vad.config.run import RunConfig
    from marl_vad.config.settings import Settings, UsageError
    from marl_vad.config.study import load_study
    from marl_vad.config.training import VDNSettings
    from marl_vad.config.world import RenderConfig, WorldConfig
    from marl_vad.discovery.model import Discovered
    from marl_vad.encoders.baselines import Keypoints, NatureCNN
    from marl_vad.encoders.interface import Encoder, Representation
    from marl_vad.encoders.slot_encoder import SlotEncoder
    from marl_vad.launch.dispatch import train_study
    from marl_vad.launch.job import LaunchConfig
    from marl_vad.losses.augmented import Contrastive, ShiftInvariance
    from marl_vad.losses.elbo import slot_elbo
    from marl_vad.losses.imitation import CloningFromObservation
    from marl_vad.losses.interface import AuxiliaryLoss, Clip, masked_mean
    from marl_vad.losses.mirror import MirrorVAD
    from marl_vad.losses.own_actions import SelfVAD
    from marl_vad.losses.rivals import InverseDynamics, NextFrame, Reconstruction, RewardPrediction, SelfPredictive
    from marl_vad.losses.vad import VAD
    from marl_vad.rendering.frames import Patches, as_images
    from marl_vad.rendering.scene import Scene
    from marl_vad.reporting.report import write_report
    from marl_vad.storage.trained import TrainedRun
    from marl_vad.tasks.interface import Task
    from marl_vad.tasks.jaxmarl_task import JaxMARLTask
    from marl_vad.tasks.mpe import World
    from marl_vad.tasks.pixel_wrapper import PixelWrapper

_HOMES = {
    "agents.readout": ["SlotReadout"],
    "algorithms.descent": ["gradient_step"],
    "algorithms.ippo": ["IPPO"],
    "algorithms.mappo": ["MAPPO"],
    "algorithms.returns": ["estimate_advantages"],
    "algorithms.stepper": ["Algorithm"],
    "algorithms.trainer": ["Trainer", "TrainState"],
    "algorithms.vdn": ["VDN"],
    "config.losses": ["ImitationConfig", "MirrorConfig", "RivalsConfig", "VADConfig"],
    "config.networks": ["DecoderConfig", "EncoderConfig", "PolicyConfig"],
    "config.run": ["RunConfig"],
    "config.settings": ["Settings", "UsageError"],
    "config.study": ["load_study"],
    "config.training": ["VDNSettings"],
    "config.world": ["RenderConfig", "WorldConfig"],
    "discovery.model": ["Discovered"],
    "encoders.baselines": ["Keypoints", "NatureCNN"],
    "encoders.interface": ["Encoder", "Representation"],
    "encoders.slot_encoder": ["SlotEncoder"],
    "launch.dispatch": ["train_study"],
    "launch.job": ["LaunchConfig"],
    "losses.augmented": ["Contrastive", "ShiftInvariance"],
    "losses.elbo": ["slot_elbo"],
    "losses.imitation": ["CloningFromObservation"],
    "losses.mirror": ["MirrorVAD"],
    "losses.interface": ["AuxiliaryLoss", "Clip", "masked_mean"],
    "losses.own_actions": ["SelfVAD"],
    "losses.rivals": ["InverseDynamics", "NextFrame", "Reconstruction", "RewardPrediction", "SelfPredictive"],
    "losses.vad": ["VAD"],
    "rendering.frames": ["Patches", "as_images"],
    "rendering.scene": ["Scene"],
    "reporting.report": ["write_report"],
    "storage.trained": ["TrainedRun"],
    "tasks.interface": ["Task"],
    "tasks.jaxmarl_task": ["JaxMARLTask"],
    "tasks.mpe": ["World"],
    "tasks.pixel_wrapper": ["PixelWrapper"],
}

__all__ = [
    "Algorithm",
    "AuxiliaryLoss",
    "Clip",
    "CloningFromObservation",
    "Contrastive",
    "DecoderConfig",
    "Discovered",
    "Encoder",
    "EncoderConfig",
    "IPPO",
    "ImitationConfig",
    "MirrorConfig",
    "MirrorVAD",
    "InverseDynamics",
    "JaxMARLTask",
    "Keypoints",
    "LaunchConfig",
    "MAPPO",
    "NatureCNN",
    "NextFrame",
    "Patches",
    "PixelWrapper",
    "PolicyConfig",
    "Reconstruction",
    "RenderConfig",
    "Representation",
    "RewardPrediction",
    "RivalsConfig",
    "RunConfig",
    "Scene",
    "SelfPredictive",
    "SelfVAD",
    "Settings",
    "ShiftInvariance",
    "SlotEncoder",
    "SlotReadout",
    "Task",
    "TrainState",
    "TrainedRun",
    "Trainer",
    "UsageError",
    "VAD",
    "VADConfig",
    "VDN",
    "VDNSettings",
    "World",
    "WorldConfig",
    "as_images",
    "estimate_advantages",
    "gradient_step",
    "load_study",
    "masked_mean",
    "observer",
    "slot_elbo",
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
