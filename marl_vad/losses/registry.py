"""From a run's config to its auxiliary loss, built in or the user's own."""

import dataclasses

from marl_vad.config.run import RunConfig
from marl_vad.config.scenarios import COOK_ACTIONS, OVERCOOKED
from marl_vad.config.settings import UsageError
from marl_vad.config.sources import class_name, is_source, load_class
from marl_vad.encoders.layers import hashable
from marl_vad.losses.augmented import Contrastive, ShiftInvariance
from marl_vad.losses.imitation import CloningFromObservation
from marl_vad.losses.interface import AuxiliaryLoss
from marl_vad.losses.mirror import MirrorVAD
from marl_vad.losses.own_actions import SelfVAD
from marl_vad.losses.rivals import InverseDynamics, NextFrame, Reconstruction, RewardPrediction, SelfPredictive
from marl_vad.losses.summed import Sum
from marl_vad.losses.vad import VAD

VADS = {"vad": VAD, "vad-self": SelfVAD}
COPYING = {"vad-mirror": MirrorVAD, "bco": CloningFromObservation}
RIVALS = {
    "recon": Reconstruction,
    "savi": NextFrame,
    "spr": SelfPredictive,
    "inverse": InverseDynamics,
    "curl": Contrastive,
    "drq": ShiftInvariance,
    "reward": RewardPrediction,
}


def make_loss(config: RunConfig) -> AuxiliaryLoss | None:
    """The loss that the run's arm adds, if any. Each of `loss_options` goes to the user's losses that have it."""
    names, options = config.agent.losses, hashable(config.agent.loss_options)
    own = {name: _own_class(name) for name in names if is_source(name)}
    fields = {name: {field.name for field in dataclasses.fields(kind)} for name, kind in own.items()}
    if unknown := sorted(set(options).difference(*fields.values())):
        raise UsageError(f"the loss {config.agent.loss} doesn't take these loss_options: {', '.join(unknown)}")

    def make(name: str) -> AuxiliaryLoss:
        if name == "vad-self" and config.env == OVERCOOKED:  # a latent action for each of the agent's
            sized = config.vad.model_copy(update={"num_actions": COOK_ACTIONS})
            return SelfVAD(sized, config.decoder, config.precision)
        if name in VADS:
            return VADS[name](config.vad, config.decoder, config.precision)
        if name in RIVALS:
            return RIVALS[name](config.rivals, config.vad, config.decoder, config.precision)
        if name in COPYING:
            return COPYING[name](config.mirror, config.vad, config.decoder, config.precision)
        return own[name](**{field: value for field, value in options.items() if field in fields[name]})

    if len(names) < 2:
        return make(names[0]) if names else None
    return Sum(tuple(map(make, names)), tuple(map(class_name, names)))


def _own_class(name: str) -> type[AuxiliaryLoss]:
    kind = load_class(name, "loss")
    if not (isinstance(kind, type) and issubclass(kind, AuxiliaryLoss)):
        raise UsageError(f"the loss {name} must be a subclass of marl_vad.AuxiliaryLoss")
    return kind
