"""What can change a run's result: the one definition, for resuming a run, averaging seeds and comparing arms.

Everything counts unless it is listed here, so a new setting counts from the day that it is added.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from importlib import metadata
from typing import Any

from marl_vad.config.parts import LOSSES
from marl_vad.config.run import Run
from marl_vad.config.settings import flatten
from marl_vad.config.suite import task_version
from marl_vad.storage.fingerprints import fingerprints

DIGESTED = ("video.files", "render.images")
"""Paths, for which a digest among the settings stands."""
NO_EFFECT = ("arm", "seed", "piece_size", "total_steps", *DIGESTED)
"""`env_steps` stands for `total_steps`, which is rounded up to it."""
TASK = (
    *("algorithm", "env_steps", "version", "task", "task_options", "episode_length", "render", "num_agents"),
    *("continuous", "teammates", "sort_observations", "cover_radius", "decoys", "action_masks", "fade_shaping"),
    "informative",
)
"""Runs that differ in any of these belong to different comparisons."""
ARM = ("agent.observes", "agent.loss", "agent.scripted")
"""What an arm is there to vary."""
OF_THE_LOSS = (
    *("agent.loss_options", "mirror", "decoder", *LOSSES.names),
    *("ppo.loss_weight", "ppo.loss_fade"),
)
TUNED = ("ppo.encoder_rate",)
"""Every published arm has its own best value of these, so a verdict names them and still stands."""
GAME_PACKAGES = ("jaxmarl",)
"""Their versions define the games."""
FINGERPRINT, VERSION = ".hash", "version."
SHOWN_DIGITS = 12

Differences = dict[str, tuple[Any, Any]]
"""Both values of each condition that differs."""


def under(name: str, groups: tuple[str, ...]) -> bool:
    """Whether a dotted name is one of these, or lies inside one."""
    return any(name == group or name.startswith(f"{group}.") for group in groups)


@dataclass(frozen=True)
class Conditions:
    values: Mapping[str, Any]
    """By dotted name. Beside the settings are `env_steps`, `<setting>[.<file>].hash` and `version.<of what>`."""

    @classmethod
    def stored(cls, settings: dict[str, Any], record: Mapping[str, Any]) -> "Conditions":
        """From a run's settings, and its run.json."""
        values = {name: value for name, value in flatten(settings).items() if not under(name, NO_EFFECT)}
        hashes, versions = record.get("fingerprints", {}), record.get("versions", {})
        hashes = hashes | {name: own for name, own in flatten(record.get("files", {})).items() if _is_data(name)}
        values |= {name + FINGERPRINT: digest[:SHOWN_DIGITS] for name, digest in hashes.items()}
        values |= {VERSION + name: versions[name] for name in GAME_PACKAGES if name in versions}
        values |= {VERSION + "task": record["task_version"]} if record.get("task_version") else {}
        return cls(values | {"env_steps": record.get("env_steps")})

    @classmethod
    def asked(cls, config: Run) -> "Conditions":
        """Those that `config` would train under, here and now."""
        versions = {name: metadata.version(name) for name in GAME_PACKAGES}
        record: dict[str, Any] = {"fingerprints": fingerprints(config), "versions": versions}
        record["env_steps"] = config.env_steps
        record["task_version"] = task_version(getattr(config, "task", None))
        return cls.stored(config.model_dump(mode="json"), record)

    @property
    def sees_pixels(self) -> bool:
        return self.values.get("agent.observes", "pixels") == "pixels"

    def against(self, other: "Conditions") -> Differences:
        """A hash or a version that either run didn't record isn't known to differ.

        Where both runs have hashes, those tell the user's files apart, so it doesn't matter where the files lie.
        """
        hashed = all(any(name.endswith(FINGERPRINT) for name in side.values) for side in (self, other))
        found = {}
        for name in {**self.values, **other.values}:
            own, theirs = self.values.get(name), other.values.get(name)
            unknown = None in (own, theirs) and (name.endswith(FINGERPRINT) or name.startswith(VERSION))
            if own != theirs and not unknown and not (hashed and placeless(name, own) == placeless(name, theirs)):
                found[name] = own, theirs
        return found

    def task_against(self, other: "Conditions") -> Differences:
        return {name: pair for name, pair in self.against(other).items() if under(name, TASK)}

    def beside_the_loss(self, other: "Conditions") -> Differences:
        """What differs, and is neither a loss, one of its settings, nor a setting of a part that one run lacks."""
        tables = [{name.partition(".")[0] for name in side.values if "." in name} for side in (self, other)]
        own_tables = (tables[0] ^ tables[1]) - {"init_from", *TASK}  # a user's loss may have a table of its own
        alike = self.sees_pixels and other.sees_pixels
        theirs = (*ARM, *OF_THE_LOSS, *own_tables, *(() if alike else ("render",)))
        differences = {name: pair for name, pair in self.against(other).items() if not under(name, theirs)}
        if "encoder.kind" in differences:  # then the sizes of one say nothing of the other's
            differences = {name: pair for name, pair in differences.items() if not _is_a_size(name)}
        return {name: pair for name, pair in differences.items() if alike or None not in pair}

    def confounds(self, other: "Conditions") -> list[str]:
        """What would be taken for the work of a loss, if these two arms were set against each other."""
        if not any(under(name, ("agent.loss",)) for name in self.against(other)):
            return []
        return [name for name in self.beside_the_loss(other) if not under(name, TUNED)]


def _is_a_size(name: str) -> bool:
    return under(name, ("encoder",)) and name != "encoder.kind"


def _is_data(name: str) -> bool:
    """Whether it is a file that its setting's own hash leaves out."""
    return not name.endswith(".py") and not under(name, ("init_from",))


def placeless(name: str, value: Any) -> Any:
    if name == "init_from" and value:
        return "/".join(re.split(r"[\\/]", value)[-2:])
    if isinstance(value, str):  # one file.py:Class by its full path, or a sum of losses with several
        return re.sub(r"(?s)(^|\+)(?:[A-Za-z]:)?[\\/].*?([^\\/]*\.py:)", r"\1\2", value)
    return value
