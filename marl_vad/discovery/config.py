"""Every setting of one run on video, and how presets, a file and flags resolve into such runs."""

from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from marl_vad.config.run import Run, Seed
from marl_vad.config.settings import (
    Fraction,
    Positive,
    Precision,
    Settings,
    Table,
    UsageError,
    Weight,
    Width,
    merge,
    validate,
)
from marl_vad.discovery.worlds.catalogue import CATALOGUE, LENGTH, Entry, Scenery, WorldName
from marl_vad.legacy.slot_settings import EncoderConfig
from marl_vad.losses.decoders import DecoderConfig
from marl_vad.losses.vad import VADConfig
from marl_vad.studies.layers import located, read_config
from marl_vad.studies.shipped import shipped
from marl_vad.studies.study import Study, WandbMode

MODELS = ("vad", "savi")
PRESETS = ("smoke", "quick", "cpu", "thesis")
ALL_PATCHES, PATCH_BYTES = 256, 49
SAVI_FRAME, BROADCAST_SLOT, LIGHT_FRAME = 20 * 2**20, 4 * 2**20, 2**19
"""Bytes that are kept for the gradient."""
ANY_VIDEO = Entry(8, 64, 0.25)


class VideoTrainingConfig(Settings):
    """Training on video."""

    updates: Annotated[int, Field(ge=1, le=10**8)] = 1600
    """Gradient steps."""
    batch_size: Annotated[int, Field(ge=1, le=4096)] = 8
    """Clips of 16 frames in each."""
    learning_rate: Positive = 1e-2
    """Adam's rate at the start. It falls linearly to 0."""
    encoder_rate: Weight = 0.01
    """The encoder's rate, as a multiple of that."""
    max_grad_norm: Positive = 1.0
    """The encoder, the context and the loss's own models are each clipped to this on their own."""


class VideoVADConfig(VADConfig):
    """L_VAD, on slots that have a context."""

    forward_context: bool = False
    """The forward model reads each slot's context too."""


class VideoConfig(Settings):
    """How your own clips are read."""

    files: tuple[str, ...] = ()
    every: Annotated[int, Field(ge=1, le=10_000)] = 1
    """Read one frame in this many."""
    tracker: Literal["regions", "slots"] = "regions"
    """regions: follows connected regions, at the scale that they need. slots: the encoder's, at 64 pixels."""
    side: Annotated[int, Field(ge=16, le=4096)] | None = None
    """The longer side, in pixels, at which regions are found; chosen from each clip if left out."""
    stride: Annotated[int, Field(ge=1, le=1000)] | None = None
    """Frames that one latent action of a region spans; chosen from each clip if left out."""
    moving_camera: bool = False
    """Go on even if the camera moves. The scenery is then taken for things."""
    background: Literal["still", "plain", "none"] = "still"
    """What to black out. still: whatever never moves. plain: the commonest colour. none: nothing."""
    contrast: Fraction = 0.1
    """A pixel belongs to a thing if it differs from the background by more than this."""
    digest: str = ""
    """Of the frames, so that a run never goes on with other ones."""


class DiscoveryConfig(VideoTrainingConfig, Run):
    """One model and one seed, on one world or on the user's clips. Its steps are the frames that it watches."""

    headline: ClassVar[str] = "loss"
    sized_by: ClassVar[str] = "--batch-size or --episodes"

    algorithm: Literal["discover"] = "discover"
    arm: Literal["vad", "savi"] = "vad"
    world: WorldName | None = None
    """Watch a built-in world."""
    scenery: Scenery = "none"
    """What is drawn behind a world's things. walls: its walls and counters. texture: one that drifts."""
    episodes: Annotated[int, Field(ge=32, le=2**20, multiple_of=32)] = 1024
    """Episodes of the world to train on."""
    scored_episodes: Annotated[int, Field(ge=32, le=2048, multiple_of=32)] = 256
    """Other episodes, per condition, to score on."""
    held_out: Annotated[float, Field(ge=0, le=0.5)] = 0.2
    """The share of each clip, at its end, that eval.csv is measured on and training never sees.
    A world gives it other episodes. At 0, eval.csv is measured on the training footage."""
    context_width: Width = 48
    """Features that describe each slot's surroundings."""
    context: Literal["attention", "sum"] = "attention"
    """How a slot takes in the others. sum: each counts by its size, so that a missing thing is like a tiny one."""
    goals: bool = False
    """Also infer which other thing each slot is making for, from all its moves so far. Probes read it."""
    horizon: Annotated[int, Field(ge=0, lt=LENGTH)] = 0
    """Also predict, from each slot's context, where it will be in each of this many steps."""
    precision: Precision = "float32"
    """Precision of the CNN and the decoder."""
    video: VideoConfig = VideoConfig()
    encoder: EncoderConfig = EncoderConfig()
    decoder: DecoderConfig = DecoderConfig()
    vad: VideoVADConfig = VideoVADConfig()

    @property
    def steps_per_update(self) -> int:
        return self.batch_size * LENGTH

    @property
    def num_updates(self) -> int:
        return self.updates

    @property
    def stored_patches(self) -> int:
        """How many of each frame's patches the footage keeps. On a world's black ground the lit ones are enough."""
        is_lit = self.encoder.reads_lit_patches or (
            self.encoder.cnn == "savi" and self.world and self.scenery == "none"
        )
        return self.encoder.num_patches if is_lit else ALL_PATCHES

    @property
    def estimated_bytes(self) -> int:
        """Its footage, twice while that is joined, and a batch's activations."""
        frame = SAVI_FRAME if self.encoder.cnn == "savi" else LIGHT_FRAME
        frame += (self.decoder.kind == "broadcast") * self.encoder.num_slots * BROADCAST_SLOT
        return LENGTH * (2 * self.episodes * self.stored_patches * PATCH_BYTES + self.batch_size * frame)

    @model_validator(mode="before")
    @classmethod
    def _encoder_suits_the_scene(cls, data: Any) -> Any:
        encoder = data.get("encoder", {})
        if not isinstance(encoder, dict):
            return data
        entry = CATALOGUE.get(str(data.get("world")).strip().lower(), ANY_VIDEO)
        suited: Table = {"num_slots": entry.num_slots, "num_patches": entry.num_patches}
        kind, attention = (str(encoder.get(name) or "light").strip().lower() for name in ("kind", "attention"))
        if attention == "light":
            suited["reach"] = entry.reach
        if {kind, attention} != {"light"} and isinstance(video := data.get("video"), dict):  # it learns to track
            data = data | {"video": {"tracker": "slots"} | video}
        return data | {"encoder": suited | encoder}

    @model_validator(mode="after")
    def _can_train(self) -> Self:
        if (self.world is None) == (not self.video.files):
            raise ValueError("say what to watch with one of --world and --video")
        if self.scenery != "none" and not self.world:
            raise ValueError("scenery is for --world; your clips have their own")
        if self.scenery == "walls" and self.world and not CATALOGUE[self.world].has_walls:
            raise ValueError(f"{self.world} has no walls to draw; try --scenery texture")
        if self.scenery != "none" and self.encoder.reads_lit_patches:
            raise ValueError("this encoder needs a black ground; for scenery, add --encoder.kind slots")
        can_be_placed = self.encoder.tracks and self.encoder.cnn != "cells"
        if self.video.files and self.video.tracker == "regions" and not can_be_placed:
            raise ValueError("video.tracker regions needs light slots, on a CNN that doesn't find things for itself")
        if self.video.tracker == "slots" and (self.video.side or self.video.stride):
            raise ValueError("video.side and video.stride are for video.tracker regions; use video.every")
        if self.decoder.tied_colour and self.encoder.slot_width < 3:
            raise ValueError("decoder.tied_colour needs an encoder.slot_width of at least 3")
        return self


class _Plan(Settings):
    preset: Literal["smoke", "quick", "cpu", "thesis"] = "quick"
    arms: Annotated[list[str], Field(min_length=1)] = ["vad"]
    seeds: Annotated[list[Seed], Field(min_length=1, max_length=1000)] = [0]
    wandb: WandbMode = "disabled"


def load_discovery(config: Path | None = None, settings: Table | None = None) -> Study[DiscoveryConfig]:
    """`settings` override the file, which overrides the preset. Both may hold `preset`, `arms` and `seeds`."""
    written = read_config(config) if config else {}
    written.pop("format_version", None)
    if written.get("algorithm", "discover") != "discover":
        raise UsageError(f"{config} is for the algorithm {written['algorithm']!r}, not for discover")
    asked = merge(written, located(settings or {}, Path()))
    plan = validate(_Plan, {name: asked.pop(name) for name in _Plan.model_fields if name in asked})
    presets = shipped("discover")
    encoder = asked.get("encoder")
    chosen = {name: str(value).strip().lower() for name, value in encoder.items()} if isinstance(encoder, dict) else {}
    runs = []
    for arm in dict.fromkeys(arm.strip().lower() for arm in plan.arms):
        if arm not in MODELS:
            raise UsageError(f"unknown model {arm!r}; choose from {', '.join(MODELS)}")
        own = merge(
            presets["all"],
            presets[arm],
            presets[plan.preset],
            presets["slots"] if chosen.get("kind") == "slots" else {},
            presets["learned"] if chosen.get("grouping") == "learned" else {},
            asked,
            {"arm": arm},
        )
        runs += [validate(DiscoveryConfig, own | {"seed": seed}) for seed in dict.fromkeys(plan.seeds)]
    return Study(tuple(runs), plan.preset, plan.wandb)
