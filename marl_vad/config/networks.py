"""Settings of the networks. The defaults are the light build; the `thesis` preset holds the full one."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from marl_vad.config.settings import NO_OPTIONS, Count, Options, Positive, Settings, Weight, Width
from marl_vad.config.shipped import encoder_settings
from marl_vad.config.sources import is_source

Precision = Literal["float32", "bfloat16"]


BUILDS = ("light", "plain", "thesis")
"""Kinds that are only names for settings of the slot encoder."""
DENSE_ENCODERS = ("slots", "cnn", "keypoints")


class EncoderConfig(Settings):
    """The encoder, which turns frames into slots or features."""

    kind: str | None = None
    """light (the default), plain, thesis, slots, cnn, keypoints, or your own as file.py:Class. It brings its
    settings, which flags override."""
    options: Options = NO_OPTIONS
    """The fields of your own encoder."""
    cnn: Literal["patches", "savi", "cells"] = "patches"
    """patches: two layers on the lit 4x4 patches, which needs a black background. savi: four 5x5 layers.
    cells: learns which of all patches hold a thing."""
    attention: Literal["light", "plain"] = "light"
    """light: each slot tracks a position and a look. plain: the thesis's, with no position built in."""
    update: Literal["gru", "gate"] = "gru"
    """How a plain slot takes in what it attends to: by a GRU, or by its update gate alone."""
    flatten: bool = False
    """The policy reads plain slots' features side by side, instead of their positions through the read-out."""
    num_slots: Count = 7
    """K. Light slots need one for each thing in the scene."""
    slot_width: Width = 4
    """A slot's learned features. Its position and velocity add four numbers."""
    cnn_width: Width = 8
    """Channels of the CNN."""
    first_iterations: Count = 3
    """Iterations of slot attention on an episode's first frame."""
    iterations: Count = 1
    """Iterations on each later frame."""
    num_patches: Annotated[int, Field(ge=1, le=4096)] = 40
    """How many patches the slots attend to: with cells, those likeliest to hold a thing; otherwise the
    brightest of a whole frame, though training keeps every lit one."""
    grain: Literal[1, 2, 4] = 4
    """Slots attend to squares of this many pixels across. Below 4, a square is described by its colour."""
    grouping: Literal["fixed", "learned"] = "fixed"
    """How much place and look count when light slots share out the cells. learned is for discover."""
    reach: Positive | None = None
    """More than the radius of any one thing, where a frame spans 2. With it, a light slot idles until some
    thing needs it, so the scene may hold fewer things than there are slots, and things may come and go."""

    feature_width: Width = 64
    """Features that the cnn encoder makes of one frame."""

    @property
    def is_slot_encoder(self) -> bool:
        """Whether it is `SlotEncoder`, in any build."""
        return self.kind in (None, "slots")

    @property
    def reads_lit_patches(self) -> bool:
        return self.is_slot_encoder and self.cnn == "patches"

    @property
    def tracks(self) -> bool:
        """Whether its slots follow things by place and look, with no parameters of their own."""
        return self.is_slot_encoder and self.attention == "light"

    @field_validator("kind")
    @classmethod
    def _known_kind(cls, value: str | None) -> str | None:
        if value is not None and value not in DENSE_ENCODERS and not is_source(value):
            known = ", ".join((*BUILDS, *DENSE_ENCODERS))
            raise ValueError(f"unknown encoder; choose from {known}, or give your own as file.py:Class")
        return value

    @model_validator(mode="before")
    @classmethod
    def _kind_brings_its_settings(cls, data: Any) -> Any:
        if not (isinstance(data, dict) and isinstance(data.get("kind"), str)):
            return data
        kind = data["kind"] if is_source(data["kind"]) else data["kind"].strip().lower()
        return encoder_settings(kind).get("encoder", {}) | data | {"kind": None if kind in BUILDS else kind}

    @model_validator(mode="after")
    def _only_light_slots_idle(self) -> Self:
        if self.reach is not None and self.attention != "light":
            raise ValueError("reach is for light slots only")
        if self.flatten and self.attention != "plain":
            raise ValueError("flatten is for plain slots only: light ones come in any order")
        if self.kind == "slots" and self.cnn != "cells":
            raise ValueError('the slots encoder has cnn = "cells"; for another, start from kind = "light"')
        if self.cnn == "cells" and (self.grain == 1 or self.slot_width < 3):
            raise ValueError('cnn = "cells" needs a grain of 2 or 4, and a slot_width of at least 3')
        if self.grouping == "learned" and not (self.tracks and self.cnn == "cells"):
            raise ValueError("learned grouping needs light slots on cells; add --encoder.kind slots")
        return self


class DecoderConfig(Settings):
    """The decoder that scores slots against a frame, for any loss that reconstructs."""

    kind: Literal["blobs", "cells", "broadcast"] = "blobs"
    """blobs: a Gaussian per slot explains the lit patches. cells: it explains the patches that hold a thing, which
    the cells term finds on any background. broadcast: the thesis's spatial broadcast decoder."""
    cells_weight: Weight = 30.0
    """Weight of the cells term beside the blobs'."""
    presence_cost: Weight = 2.0
    """What the cells term charges for calling a cell a thing, in nats."""
    width: Width = 32
    """Channels of the broadcast decoder."""
    num_patches: Annotated[int, Field(ge=1, le=4096)] = 40
    """How many of the brightest patches the blobs explain when given whole frames."""
    still_scenery: bool = False
    """The cells term learns one picture of what every episode shows, such as walls, and counts it as background."""
    tied_colour: bool = False
    """A blob's colour is its slot's first three features, by which the policy starts to tell slots apart."""

    traced_fields = ("cells_weight", "presence_cost")

    def check_reads(self, encoder: EncoderConfig) -> None:
        """Refuse an encoder whose slots this can't decode."""
        if self.tied_colour and encoder.slot_width < 3:
            raise ValueError("decoder.tied_colour needs an encoder.slot_width of at least 3")


class PolicyConfig(Settings):
    """Every agent's actor and critic."""

    width: Width = 64
    """Width of the two hidden layers."""
    activation: Literal["relu", "tanh"] = "relu"
    """Their activation."""
    shared_trunk: bool = False
    """Actor and critic share their hidden layers."""
    readout_views: Count = 3
    """How many guesses at its own slot an agent reads the other slots from."""
    readout_heads: Count = 6
    """Attention heads that pick out slots from each view."""
    readout_features: Width | None = None
    """How many of a slot's features the read-out tells slots apart by; all if left out."""
    own_actions: bool = False
    """Give a pixel agent its last two actions, and an inverse model to find the slot that they move."""
    past_actions: bool = False
    """Give the agents under test their last two actions, whatever they observe."""
