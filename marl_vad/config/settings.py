"""What every group of settings shares."""

import contextlib
import difflib
from collections.abc import Collection
from typing import Annotated, Any, ClassVar, Literal, TypeVar, get_args, get_origin

from pydantic import BaseModel, ConfigDict, Field, ValidationError, ValidationInfo, field_validator

Width = Annotated[int, Field(ge=1, le=1024)]
Count = Annotated[int, Field(ge=1, le=64)]
Weight = Annotated[float, Field(ge=0)]
Positive = Annotated[float, Field(gt=0)]
Fraction = Annotated[float, Field(ge=0, le=1)]
Precision = Literal["float32", "bfloat16"]
"""A part's field of this type gets the run's `precision`."""

Table = dict[str, Any]
"""Settings as a TOML file nests them."""
Group = TypeVar("Group", bound="Settings")
Model = TypeVar("Model", bound=BaseModel)


class UsageError(ValueError):
    """A mistake of the user's. Commands print the message and exit with status 2."""


class Settings(BaseModel):
    """An immutable group of settings. A field's docstring is its `--help`."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", use_attribute_docstrings=True, allow_inf_nan=False, coerce_numbers_to_str=True
    )

    settings_table: ClassVar[str] = ""
    """Where they stand in a study file, and how their flags begin. Groups may share a table."""
    traced_fields: ClassVar[tuple[str, ...]] = ()
    """Weights and rates that compiled code takes as arguments, so that all their values but 0 share it."""

    def narrowed(self, group: type[Group]) -> Group:
        """The settings that a base class has, alone: runs that share them can share compiled code."""
        return group(**{name: getattr(self, name) for name in group.model_fields})

    @field_validator("*", mode="before")
    @classmethod
    def _read_as_meant(cls, value: Any, info: ValidationInfo) -> Any:
        """Choices may come in any letter case, one value is a list of one, and `true` is never the number 1."""
        kind = cls.model_fields[str(info.field_name)].annotation
        if isinstance(value, bool) and (kind in (int, float) or int in get_args(kind)):
            raise ValueError("expected a number")
        if isinstance(value, str) and Literal in map(get_origin, (kind, *get_args(kind))):
            return value.strip().lower()
        return [value] if (get_origin(kind) or kind) is tuple and isinstance(value, int | float | str) else value


def validate(model: type[Model], data: Table) -> Model:
    """The model, or a UsageError of one line about its first fault."""
    try:
        return model.model_validate(data)
    except ValidationError as errors:
        error = errors.errors()[0]
    name = ".".join(part for part in error["loc"] if isinstance(part, str))
    message = error["msg"].removeprefix("Value error, ")
    if error["type"] == "extra_forbidden":
        raise UsageError(f"unknown setting {name!r}{suggestion(name, setting_names(model))}")
    if error["type"] == "model_type":
        message = f"expected a table, written [{name}]"
    if not name or isinstance(error["input"], dict):
        raise UsageError(f"{name}: {message}" if name else message)
    raise UsageError(f"{name} = {error['input']!r:.80}: {message[0].lower()}{message[1:]}")


def suggestion(name: str, known: Collection[str]) -> str:
    elsewhere = [key for key in known if key.rpartition(".")[2] == name.rpartition(".")[2]]
    close = elsewhere or difflib.get_close_matches(name, known, n=1)
    return f"; did you mean {' or '.join(close)}?" if close else ""


def as_group(kind: Any) -> type[Settings] | None:
    """The annotation, if it is a group of settings."""
    with contextlib.suppress(TypeError):
        return kind if issubclass(kind, Settings) else None
    return None


def setting_names(model: type[BaseModel], prefix: str = "") -> list[str]:
    """Dotted."""
    names = []
    for name, field in model.model_fields.items():
        inner = as_group(field.annotation)
        names += setting_names(inner, f"{prefix}{name}.") if inner else [prefix + name]
    return names


def known_to(model: type[BaseModel], table: Table) -> Table:
    """The table without the settings that the model lacks."""
    kept = dict(table) if model.model_config.get("extra") == "allow" else {}
    for name in table.keys() & model.model_fields.keys():
        inner = as_group(model.model_fields[name].annotation)
        kept[name] = known_to(inner, table[name]) if inner and isinstance(table[name], dict) else table[name]
    return kept


def merge(*layers: Table) -> Table:
    """Later layers override earlier ones, key by key."""
    merged: Table = {}
    for layer in layers:
        for key, value in layer.items():
            both_tables = isinstance(value, dict) and isinstance(merged.get(key), dict)
            merged[key] = merge(merged[key], value) if both_tables else value
    return merged


def nest(flat: Table) -> Table:
    """Dotted names as nested tables."""
    layers = []
    for dotted, value in flat.items():
        for name in reversed(list(filter(None, dotted.split(".")))):
            value = {name: value}
        layers.append(value)
    return merge(*layers)


def flatten(table: Table, prefix: str = "") -> Table:
    """Nested settings under dotted names."""
    flat: Table = {}
    for key, value in table.items():
        flat |= flatten(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
    return flat


def differences(first: Table, second: Table) -> dict[str, tuple[Any, Any]]:
    """Each dotted name whose value differs, with both values."""
    one, other = flatten(first), flatten(second)
    return {key: (one.get(key), other.get(key)) for key in one | other if one.get(key) != other.get(key)}
