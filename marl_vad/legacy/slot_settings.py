"""The slot encoder of formats 1 and 2, which could mix any CNN with any attention."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from marl_vad.config.settings import Count, Positive, Settings, Width

KINDS: dict[str, dict[str, Any]] = {
    "light": {},
    "plain": {"attention": "plain", "update": "gate", "num_slots": 10, "slot_width": 16},
    "thesis": {"cnn": "savi", "attention": "plain", "num_slots": 6, "slot_width": 128, "cnn_width": 32},
    "slots": {"cnn": "cells", "num_patches": 32},
}


class SlotMix(Settings):
    """A CNN and a kind of slot attention."""

    settings_table = "encoder"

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

    @property
    def reads_lit_patches(self) -> bool:
        return self.cnn == "patches"

    @property
    def tracks(self) -> bool:
        """Whether its slots follow things by place and look, with no parameters of their own."""
        return self.attention == "light"

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        if self.reach is not None and self.attention != "light":
            raise ValueError("reach is for light slots only")
        if self.flatten and self.attention != "plain":
            raise ValueError("flatten is for plain slots only: light ones come in any order")
        if self.cnn == "cells" and (self.grain == 1 or self.slot_width < 3):
            raise ValueError('cnn = "cells" needs a grain of 2 or 4, and a slot_width of at least 3')
        if self.grouping == "learned" and not (self.tracks and self.cnn == "cells"):
            raise ValueError("learned grouping needs light slots on cells; add --encoder.kind slots")
        return self


class EncoderConfig(SlotMix):
    """The encoder, which turns frames into slots."""

    kind: Literal["slots"] | None = None
    """light (the default), plain, thesis or slots. It brings the other settings, which flags override."""

    @model_validator(mode="before")
    @classmethod
    def _kind_brings_its_settings(cls, data: Any) -> Any:
        if not (isinstance(data, dict) and isinstance(data.get("kind"), str)):
            return data
        if (kind := data["kind"].strip().lower()) not in KINDS:
            raise ValueError(f"unknown kind of slot encoder {kind!r}; choose from {', '.join(KINDS)}")
        return KINDS[kind] | data | {"kind": kind if kind == "slots" else None}
