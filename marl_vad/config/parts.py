"""The built-in parts, by name. Each is a class like a user's, which is imported only when a run has it."""

import pkgutil
from dataclasses import dataclass, field
from typing import Any

from marl_vad.config.settings import UsageError
from marl_vad.config.sources import is_source, load_class


@dataclass(frozen=True, eq=False)
class Role:
    """One of the four kinds of part."""

    noun: str
    options: str
    """The table of a part's plain fields, unless the part has a `settings_table`."""
    built_in: dict[str, str]
    aliases: dict[str, str] = field(default_factory=dict)
    """Names for the best of a kind. They may move on, so a run stores the name that they stood for."""

    @property
    def names(self) -> list[str]:
        return [*self.aliases, *self.built_in]

    def stored_name(self, name: Any) -> str:
        """What a run records for this built-in name, or for a user's `file.py:Class`."""
        if not (isinstance(name, str) and (name in self.names or is_source(name))):
            known = ", ".join(self.names)
            raise UsageError(f"unknown {self.noun} {name!r}; choose from {known}, or give your own as file.py:Class")
        return self.aliases.get(name, name)

    def load(self, name: str) -> Any:
        """The class."""
        name = self.stored_name(name)
        kind = (
            load_class(name, self.noun) if is_source(name) else pkgutil.resolve_name(f"marl_vad.{self.built_in[name]}")
        )
        if not isinstance(kind, type):
            raise UsageError(f"the {self.noun} {name} must be a class")
        return kind


TASKS = Role(
    "task",
    "task_options",
    {
        "partners": "tasks.spread:Partners",
        "centred": "tasks.spread:Centred",
        "cluttered": "tasks.spread:Cluttered",
        "team": "tasks.spread:Team",
        "pursuit": "tasks.pursuit:Pursuit",
        "adversary": "tasks.adversary:Adversary",
        "recipe": "tasks.recipe:Recipe",
        "smax": "tasks.smax:Marines",
        "textured": "tasks.spread:Textured",
        "sparse": "tasks.spread:Sparse",
        "novices": "tasks.spread:Novices",
        "spread": "tasks.spread:Spread",
        "decoys": "tasks.spread:Decoys",
        "lookalikes": "tasks.spread:Lookalikes",
        "overcooked": "tasks.overcooked:BesideACook",
        "cramped_room": "tasks.overcooked:CrampedRoom",
        "simple_spread": "tasks.spread:SimpleSpread",
        "simple": "tasks.scenarios:Simple",
        "simple_tag": "tasks.scenarios:SimpleTag",
        "simple_adversary": "tasks.scenarios:SimpleAdversary",
        "simple_push": "tasks.scenarios:SimplePush",
        "simple_world_comm": "tasks.scenarios:SimpleWorldComm",
        "simple_crypto": "tasks.scenarios:SimpleCrypto",
        "simple_reference": "tasks.scenarios:SimpleReference",
        "simple_speaker_listener": "tasks.scenarios:SimpleSpeakerListener",
        "simple_facmac": "tasks.scenarios:SimpleFacmac",
        "simple_facmac_3a": "tasks.scenarios:SimpleFacmac3a",
        "simple_facmac_6a": "tasks.scenarios:SimpleFacmac6a",
        "simple_facmac_9a": "tasks.scenarios:SimpleFacmac9a",
    },
)
GAMES = {"overcooked": "cramped_room"}
"""`env` names a game of JaxMARL in which every agent learns. These are the ones whose task has another name."""

ENCODERS = Role(
    "encoder",
    "encoder.options",
    {
        "attention": "encoders.attention:LearnedSlots",
        "convnet": "encoders.convnet:ConvNet",
        "tracker": "encoders.tracker:Tracker",
        "nature": "encoders.baselines:NatureCNN",
        "keypoints": "encoders.baselines:Keypoints",
        "thesis": "encoders.thesis:Thesis",
        "light": "legacy.encoders:SlotEncoder",
        "plain": "legacy.encoders:Plain",
    },
    aliases={"slots": "attention", "cnn": "convnet"},
)

LOSSES = Role(
    "loss",
    "agent.loss_options",
    {
        "vad": "losses.vad:VAD",
        "vad-self": "losses.own_actions:SelfVAD",
        "recon": "losses.rivals:Reconstruction",
        "savi": "losses.rivals:NextFrame",
        "spr": "losses.rivals:SelfPredictive",
        "inverse": "losses.rivals:InverseDynamics",
        "curl": "losses.augmented:Contrastive",
        "drq": "losses.augmented:ShiftInvariance",
        "reward": "losses.rivals:RewardPrediction",
        "vad-mirror": "losses.mirror:MirrorVAD",
        "bco": "losses.imitation:CloningFromObservation",
        "liam": "losses.liam:OthersModel",
        "imitation": "losses.true_actions:CopyTrueActions",
    },
)

ALGORITHMS = Role(
    "algorithm",
    "algorithm_options",
    {
        "ippo": "algorithms.ippo:IPPO",
        "mappo": "algorithms.mappo:MAPPO",
        "vdn": "algorithms.q_learning:VDN",
        "qmix": "algorithms.qmix:QMIX",
    },
)
