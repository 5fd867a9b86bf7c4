"""Settings of the agents, whatever their task and their algorithm."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from marl_vad.config.parts import LOSSES
from marl_vad.config.settings import Count, Fraction, Positive, Settings, Weight, Width
from marl_vad.config.sources import class_name, summands

NO_LOSS = "none"


class AgentConfig(Settings):
    """What an arm decides about the agents under test."""

    settings_table = "agent"

    observes: Literal["state", "nothing", "pixels"] = "pixels"
    loss: str = NO_LOSS
    """A built-in loss, one's own as `package.module:Class` or `file.py:Class`, or several joined by +."""
    scripted: bool = False
    """Nothing learns: the task's expert acts for every agent that would."""

    @property
    def losses(self) -> list[str]:
        return [] if self.loss == NO_LOSS else summands(self.loss, LOSSES.names)

    @model_validator(mode="after")
    def _loss_fits(self) -> Self:
        if len({class_name(LOSSES.stored_name(loss)) for loss in self.losses}) < len(self.losses):
            raise ValueError("the losses of a sum need different names")
        if self.losses and self.observes == "nothing":
            raise ValueError("an agent that observes nothing can't add a loss")
        if self.scripted and self.observes != "nothing":
            raise ValueError('scripted goes with observes = "nothing"')
        return self


class PolicyConfig(Settings):
    """Every agent's memory and head."""

    settings_table = "policy"

    memory: Literal["gru", "none"] = "none"
    """gru: a recurrent layer before the head, trained through time."""
    width: Width = 64
    """Width of the memory, and of the head's two hidden layers."""
    activation: Literal["relu", "tanh"] = "relu"
    """Their activation."""
    past_actions: bool = False
    """Give the agents under test their own last actions, whatever they observe. The built-in tasks do."""


class ReadoutConfig(Settings):
    """How an agent reads slots, or true entities."""

    settings_table = "policy"

    readout: Literal["offsets", "pooling"] = "offsets"
    """offsets: heads start on a slot's first features, its colour in true entities. pooling: they start at random, and
    report some of its features too."""
    readout_views: Count = 3
    """How many guesses at its own slot an agent reads the other slots from."""
    readout_heads: Count = 6
    """Attention heads that pick out slots from each view."""
    readout_features: Width | None = None
    """How many of a slot's features the read-out tells slots apart by; all if left out."""


class StateReading(Settings):
    """An agent under test that observes state."""

    state_reader: Literal["entities", "vector"] = "entities"
    """entities: the task's true ones, if it has any, through the pixel agent's read-out. vector: as teammates do."""


class Pretraining(Settings):
    """An agent that sees pixels."""

    init_from: str | None = None
    """The folder of a run, in a game or on video, whose encoder it starts from. ppo.encoder_rate = 0 freezes it."""


class SelfFinding(Settings):
    """An agent that may not know which thing it is."""

    settings_table = "policy"

    own_actions: bool = False
    """Give a pixel agent its last actions, and an inverse model to find the slot that they move."""


class EncoderChoice(Settings):
    """The encoder, which turns frames into slots or features."""

    settings_table = "encoder"

    kind: str = "slots"
    """One of marl-vad list's, or your own as file.py:Class."""


class EncoderTraining(Settings):
    """How any algorithm trains an encoder."""

    settings_table = "ppo"

    encoder_rate: Weight = 0.2
    """The encoder's learning rate, as a multiple of the policy's. At 0 it is frozen."""
    encoder_share: Annotated[float, Field(gt=0, le=1)] = 1.0
    """The share of each minibatch's episodes that is encoded again, which trains the encoder and any auxiliary loss.
    For the rest, the policy learns from what it saw as it acted."""

    traced_fields = ("encoder_rate",)


class LossTraining(Settings):
    """How any algorithm adds an auxiliary loss."""

    settings_table = "ppo"

    loss_weight: Positive = 1.0
    """Multiplies the whole of it."""
    loss_fade: Fraction = 0.0
    """The share of that weight that it loses, linearly, by the end of training."""

    traced_fields = ("loss_weight", "loss_fade")
