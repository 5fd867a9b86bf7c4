"""Every setting of one run on video, and how presets, a file and flags resolve into such runs."""

from pathlib import Path
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from marl_vad.config.run import Run, Seed
from marl_vad.config.settings import (
    Count,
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
from marl_vad.discovery.worlds.catalogue import LENGTH, WALLED, Scenery, Stage, WorldName
from marl_vad.encoders.attention import Start
from marl_vad.legacy.formats import mixes_slots
from marl_vad.legacy.slot_settings import EncoderConfig
from marl_vad.losses.decoders import DecoderConfig
from marl_vad.losses.vad import VADConfig
from marl_vad.studies.layers import located, read_config
from marl_vad.studies.shipped import shipped
from marl_vad.studies.study import Study, WandbMode

MODELS = ("vad", "savi")
PRESETS = ("smoke", "quick", "cpu", "thesis")
SIDE, LARGEST_FOR_SLOTS = 64, 256
"""The longer side of the frames that an encoder reads: unless another is asked for, and at most."""
SAVI_PIXEL, BROADCAST_PIXEL, SLOTS_PIXEL = 5120, 1024, 128
"""Bytes that are kept for the gradient. The second is for each slot."""


class VideoTrainingConfig(Settings):
    """Training on video."""

    updates: Annotated[int, Field(ge=1, le=10**8)] = 1200
    """Gradient steps."""
    batch_size: Annotated[int, Field(ge=1, le=4096)] = 8
    """Clips of 16 frames in each."""
    learning_rate: Positive = 1e-2
    """Adam's rate at the start. It falls linearly to 0."""
    encoder_rate: Weight = 0.7
    """The encoder's rate, as a multiple of that. If it is too high, slots take turns at a thing and never keep it."""
    max_grad_norm: Positive = 1.0
    """The encoder, the context and the loss's own models are each clipped to this on their own."""


class VideoVADConfig(VADConfig):
    """L_VAD, on slots that have a context."""

    forward_context: bool = False
    """The forward model reads each slot's context too."""


class VideoEncoderConfig(Settings):
    """The encoder, which is a pixel agent's."""

    kind: Literal["slots", "thesis"] = "slots"
    """thesis is for a GPU, and --preset thesis brings its sizes."""
    num_slots: Count = 10
    """K: more than there are things in a scene."""
    slot_width: Width = 16
    """A slot's learned features. Its position and velocity add four numbers."""
    cnn_width: Width = 16
    """Channels of the CNN."""
    resolution: Annotated[int, Field(ge=4, le=4096)] = SIDE
    """Larger frames are halved until they fit this side. It follows video.side."""
    start: Start = "even"
    """How slots begin: each with a learned place and look, or spread evenly and alike."""
    backward_share: Fraction = 0.8
    """The share of a gradient that goes back through each iteration. With all of it, some seeds blow up midway."""


class VideoConfig(Settings):
    """How your own clips are read."""

    files: tuple[str, ...] = ()
    every: Annotated[int, Field(ge=1, le=10_000)] = 1
    """Read one frame in this many."""
    tracker: Literal["regions", "slots"] = "regions"
    """regions: follows connected regions, at the scale that they need. slots: the encoder learns to."""
    side: Annotated[int, Field(ge=16, le=4096)] | None = None
    """The longer side, in pixels, at which things are found. If left out, 64 for slots, and to suit for regions."""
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
    fixed_margin: bool = False
    """In jump, no wall is low, and the ball clears each by the same margin."""
    context: Literal["attention", "cost"] = "attention"
    """What predictions read beside a slot. attention: its past and surroundings. cost: the move that costs least."""
    context_width: Width = 96
    """The width of that network."""
    context_share: Fraction = 0.1
    """The share of the context's gradient that goes on into the slots."""
    horizon: Annotated[int, Field(ge=0, lt=LENGTH)] = 8
    """Also predict, from each slot's context, where it will be in each of this many steps."""
    horizon_weight: Weight = 0.003
    """The weight of that, or of the error in the move that costs least."""
    precision: Precision = "float32"
    """Precision of the CNN and the decoder."""
    video: VideoConfig = VideoConfig()
    encoder: VideoEncoderConfig = VideoEncoderConfig()
    decoder: DecoderConfig = DecoderConfig()
    vad: VideoVADConfig = VideoVADConfig()

    @classmethod
    def open(cls, settings: Table) -> "DiscoveryConfig":
        is_stored = isinstance(encoder := settings.get("encoder"), dict) and mixes_slots(encoder)
        return validate(StoredDiscoveryConfig if is_stored else DiscoveryConfig, settings)

    @property
    def steps_per_update(self) -> int:
        return self.batch_size * LENGTH

    @property
    def num_updates(self) -> int:
        return self.updates

    @property
    def stage(self) -> Stage:
        assert self.world is not None
        return Stage(self.world, self.scenery, self.fixed_margin)

    @property
    def learns_slots(self) -> bool:
        return self.world is not None or self.video.tracker == "slots"

    @property
    def heavy(self) -> bool:
        """Whether it has full-size convolutions."""
        return self.encoder.kind == "thesis" or self.decoder.kind == "broadcast"

    @property
    def estimated_bytes(self) -> int:
        """A world's footage, twice while that is joined, and a batch's activations."""
        side = self.video.side if self.video.tracker == "slots" and self.video.side else SIDE
        pixel = SAVI_PIXEL + self.encoder.num_slots * BROADCAST_PIXEL if self.heavy else SLOTS_PIXEL
        return LENGTH * side**2 * (2 * 4 * self.episodes * bool(self.world) + self.batch_size * pixel)

    @model_validator(mode="after")
    def _can_train(self) -> Self:
        if (self.world is None) == (not self.video.files):
            raise ValueError("say what to watch with one of --world and --video")
        if self.scenery != "none" and not self.world:
            raise ValueError("scenery is for --world; your clips have their own")
        if self.scenery == "walls" and self.world not in WALLED:
            raise ValueError(f"{self.world} has no walls to draw; try --scenery texture")
        if self.fixed_margin and self.world != "jump":
            raise ValueError("fixed_margin is for the world jump")
        if self.video.tracker == "slots" and self.video.stride:
            raise ValueError("video.stride is for video.tracker regions; use video.every")
        if self.video.tracker == "slots" and (side := self.video.side) and (side % 4 or side > LARGEST_FOR_SLOTS):
            raise ValueError(f"for slots, video.side must be a multiple of 4, up to {LARGEST_FOR_SLOTS}")
        if self.context == "cost" and (self.vad.latent, self.vad.num_actions) != ("gaussian", 2):
            raise ValueError("with the context cost, a latent action is a move: vad.latent gaussian, of 2 dimensions")
        if type(self) is DiscoveryConfig and self.decoder.kind not in ("fine", "broadcast"):
            raise ValueError("decoder.kind must be fine or broadcast, which give masks")
        return self


class StoredDiscoveryConfig(DiscoveryConfig):
    """A run of format 1 or 2, whose model is in `legacy`."""

    encoder: EncoderConfig  # type: ignore[assignment]
    context: Literal["attention", "sum"] = "attention"  # type: ignore[assignment]
    goals: bool = False

    @property
    def heavy(self) -> bool:
        return self.encoder.cnn == "savi" or self.decoder.kind == "broadcast"

    @property
    def num_patches(self) -> int:
        """How many of a frame's 256 it reads. On a world's black ground the lit ones are enough."""
        on_black = self.encoder.cnn == "savi" and self.world and self.scenery == "none"
        return self.encoder.num_patches if self.encoder.reads_lit_patches or on_black else 256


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
    derived = _follows_from(asked, plan.preset)
    if str(asked.get("context")).strip().lower() == "cost":
        derived = merge(derived, presets["cost"])
    runs = []
    for arm in dict.fromkeys(arm.strip().lower() for arm in plan.arms):
        if arm not in MODELS:
            raise UsageError(f"unknown model {arm!r}; choose from {', '.join(MODELS)}")
        own = merge(presets["all"], presets[arm], presets[plan.preset], derived, asked, {"arm": arm})
        runs += [DiscoveryConfig.open(own | {"seed": seed}) for seed in dict.fromkeys(plan.seeds)]
    return Study(tuple(runs), plan.preset, plan.wandb)


def _follows_from(asked: Table, preset: str) -> Table:
    """Settings of the encoder imply that it follows the things in the user's clips, at their side."""
    if not isinstance(video := asked.get("video"), dict):
        return {}
    tracker = video.get("tracker", "slots" if "encoder" in asked or preset == "thesis" else "regions")
    sized = str(tracker).strip().lower() == "slots" and "side" in video
    return {"video": {"tracker": tracker}} | ({"encoder": {"resolution": video["side"]}} if sized else {})
