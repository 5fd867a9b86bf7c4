"""From the arms that a study names to what each changes in its settings."""

import itertools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from marl_vad.config.parts import ENCODERS, LOSSES
from marl_vad.config.settings import Table, UsageError, flatten, merge, nest
from marl_vad.config.sources import class_name, is_source, summands
from marl_vad.studies.layers import locate_loss, named_loss, on_encoder

REFERENCES: dict[str, Table] = {
    "state": {"agent": {"observes": "state"}},
    "blind": {"agent": {"observes": "nothing"}},
    "expert": {"agent": {"observes": "nothing", "scripted": True}},
    "pixel": {"agent": {"observes": "pixels"}},
}
"""Reports judge the others by these, so no loss may take their names."""

ARMS: dict[str, Table] = {
    **REFERENCES,
    **{encoder: {"encoder": {"kind": encoder}} for encoder in ENCODERS.names},
    **{loss: {"agent": {"loss": loss}} for loss in LOSSES.names},
    **{
        f"{loss}-{encoder}": {"agent": {"loss": loss}, "encoder": {"kind": encoder}}
        for loss, encoder in itertools.product(LOSSES.names, ENCODERS.names)
    },
    "state-imitator": {"agent": {"observes": "state", "loss": "imitation"}},
}
"""What each built-in arm changes in a run's settings."""
ARM_NAMES = (
    f"{', '.join(REFERENCES)}, state-imitator, a loss or an encoder of marl-vad list, LOSS-ENCODER, "
    "a sum such as vad+recon, one that --config defines, or your own loss as [NAME=]file.py:Class[-ENCODER]"
)


def resolve_arm(spelled: str, defined: dict[str, Table], seen: Sequence[str] = ()) -> tuple[str, Table]:
    """An arm's name, and what it changes in the shared settings."""
    name = spelled.lower()
    if name in defined and name not in seen:
        changes = dict(defined[name])
        built_in = (name in ARMS or "+" in name) and "agent.loss" not in flatten(changes)
        like = str(changes.pop("like", name if built_in else "pixel"))
        return name, merge(resolve_arm(like, defined, [*seen, name])[1], changes)
    if name in ARMS:
        return name, ARMS[name]
    if is_source(spelled) or "+" in spelled:
        losses, encoder = on_encoder(spelled)
        name, changes = _of_losses(losses)
        suffix = f"-{encoder}" * (not named_loss(losses)[0])
        return (name + suffix, changes | {"encoder": {"kind": encoder}}) if encoder else (name, changes)
    if name in seen:
        raise UsageError(f"the arm {name!r} is defined as like itself")
    known = ", ".join(dict.fromkeys([*REFERENCES, "state-imitator", *LOSSES.names, *ENCODERS.names, *defined]))
    raise UsageError(f"unknown arm {spelled!r}; choose from {known}, or give LOSS-ENCODER, or a loss as file.py:Class")


def sweep_points(sweep: Any) -> dict[str, list[Any]]:
    """Each swept setting's values, by its dotted name."""
    points: Table = flatten(sweep) if isinstance(sweep, dict) else {"sweep": None}
    for setting, values in points.items():
        if not (isinstance(values, list) and values):
            raise UsageError(f"{setting}: a sweep is written sweep.SETTING = [VALUE, ...]")
    return points


def swept(name: str, points: dict[str, list[Any]]) -> Iterator[tuple[str, Table]]:
    """An arm per combination of the values, named as in `vad.elbo_weight-0.1`."""
    for values in itertools.product(*points.values()):
        chosen = dict(zip(points, values, strict=True))
        labels = (f"{setting.rpartition('.')[2]}-{_label(value)}" for setting, value in chosen.items())
        yield ".".join([name, *labels]), nest(chosen)


def _of_losses(spelled: str) -> tuple[str, Table]:
    name, loss = named_loss(spelled)
    name = name.lower() or "+".join(map(class_name, summands(loss, LOSSES.names)))
    if name in REFERENCES:
        raise UsageError(f"{name!r} is a built-in arm; give your loss another name, as NAME={loss}")
    return name, {"agent": {"loss": locate_loss(loss, Path())}}


def _label(value: Any) -> str:
    return re.sub(r"[^a-z0-9.+-]+", "_", class_name(str(value))).strip("_")
