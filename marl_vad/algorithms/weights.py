"""Weights and rates as arguments of compiled code, so that a sweep over them compiles once."""

import dataclasses
from collections.abc import Callable
from typing import Any, TypeVar

import flax.linen as nn
import numpy as np

from marl_vad.config.settings import Settings
from marl_vad.losses.interface import is_zero

Part = TypeVar("Part")
Weights = dict[str, Any]
"""Scalars, by the dotted path of their field."""
PLACEHOLDER = 1.0


def split_weights(part: Part) -> tuple[Part, Weights]:
    """The part with a placeholder in each of its `traced_fields` that isn't 0, and their values."""
    weights: Weights = {}

    def take(path: str, value: Any) -> float:
        weights[path] = np.float32(value) if isinstance(value, int | float) else value
        return PLACEHOLDER

    return _map_weights(part, take, ""), weights


def with_weights(part: Part, weights: Weights) -> Part:
    return _map_weights(part, lambda path, _: weights[path], "")


def _map_weights(part: Any, change: Callable[[str, Any], Any], path: str) -> Any:
    """Settings and modules may hold further ones."""
    if type(part) is tuple:
        return tuple(_map_weights(item, change, f"{path}{place}.") for place, item in enumerate(part))
    if not hasattr(part, "traced_fields"):
        return part
    names = type(part).model_fields if isinstance(part, Settings) else [f.name for f in dataclasses.fields(part)]
    changes, traced = {}, {name for base in type(part).__mro__ for name in vars(base).get("traced_fields", ())}
    for name in (name for name in names if name != "parent"):
        value = getattr(part, name)
        is_weight = name in traced and not is_zero(value)
        changes[name] = change(path + name, value) if is_weight else _map_weights(value, change, f"{path}{name}.")
    if isinstance(part, Settings):
        return part.model_copy(update=changes)
    return part.clone(**changes) if isinstance(part, nn.Module) else dataclasses.replace(part, **changes)
