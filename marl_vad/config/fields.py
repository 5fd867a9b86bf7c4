"""A part's fields as settings, and back.

A field that holds a group of `Settings` stands in that group's table. The plain fields make a group of their own.
"""

import functools
import inspect
import json
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, ClassVar, get_origin

from flax.core import FrozenDict
from pydantic import ConfigDict, Field, TypeAdapter, create_model

from marl_vad.config.parts import TASKS, Role
from marl_vad.config.settings import Precision, Settings, Table, as_group, merge, nest

FLAX_OWN = ("parent", "name")

new_group: Any = functools.partial(create_model, __cls_kwargs__={"use_attribute_docstrings": False})
"""Such a class has no source, and pydantic would search every module for it, once for each frame of the stack."""


class Part:
    """What tasks, encoders, losses and algorithms may say of their settings. Annotated attributes are settings."""

    settings_table: ClassVar[str]
    """Where its plain fields stand, if not in its role's table of options."""


class Plain(Settings):
    """A part's plain fields, which may hold lists."""

    def __hash__(self) -> int:
        return hash(repr(self))


class Options(Plain):
    """Anything more that a task's `make` is to be told."""

    model_config = ConfigDict(extra="allow")
    settings_table = TASKS.options


@functools.cache
def annotated(kind: type) -> dict[str, Any]:
    """The annotations of a class's fields. Those of the four interfaces, `Part`'s own subclasses, are not settings."""
    found: Table = {}
    for base in reversed(kind.__mro__):
        if Part not in base.__bases__ and base.__module__.partition(".")[0] != "flax":
            found |= {name: _evaluated(text, base) for name, text in inspect.get_annotations(base).items()}
    return {
        name: annotation
        for name, annotation in found.items()
        if ClassVar not in (annotation, get_origin(annotation)) and name[0] != "_" and name not in FLAX_OWN
    }


@functools.cache
def plain_group(kind: type, role: Role) -> type[Settings]:
    """The fields that are no groups. One whose default no file could hold, such as a function, is left to its class."""
    fields: dict[str, Any] = {}
    for name, annotation in annotated(kind).items():
        if as_group(annotation) is None and annotation != Precision:
            with suppress(TypeError):
                default = getattr(kind, name, None)
                json.dumps(default)
                fields[name] = _checkable(annotation, default), default
    table = getattr(kind, "settings_table", role.options)
    base: Any = Options if table == TASKS.options else Plain
    group = new_group(kind.__name__, __base__=base, __doc__=kind.__doc__, **fields)
    group.settings_table = table
    return group


def groups_of(kind: type, role: Role) -> list[type[Settings]]:
    plain = plain_group(kind, role)
    declared = [group for annotation in annotated(kind).values() if (group := as_group(annotation))]
    return declared + [plain] * bool(plain.model_fields or issubclass(plain, Options))


def group_defaults(kind: type) -> Table:
    """Where the part's default for a group isn't that group's own."""
    groups = (getattr(kind, name, None) for name, annotation in annotated(kind).items() if as_group(annotation))
    return merge(*(nest({own.settings_table: own.model_dump(exclude_unset=True)}) for own in groups if own))


def field_values(kind: type, role: Role, config: Settings) -> Table:
    """What to make the part from. Compiled code is keyed by its modules, so the values can be hashed."""
    plain, values = plain_group(kind, role), {}
    for name, annotation in annotated(kind).items():
        if group := as_group(annotation):
            values[name] = _table(config, group).narrowed(group)
        elif annotation == Precision:
            values[name] = config.precision  # type: ignore[attr-defined]
        elif name in plain.model_fields and (value := getattr(_table(config, plain), name)) is not None:
            values[name] = _hashable(value)
    return values


@functools.cache
def joined(groups: tuple[type[Settings], ...], table: str = "") -> Any:
    """One model for a table: a subclass of all its groups, with a field for each table inside it."""
    here = [group for group in dict.fromkeys(groups) if group.settings_table == table]
    bases = tuple(group for group in here if not any(other is not group and issubclass(other, group) for other in here))
    prefix, fields = table and f"{table}.", _disputed(bases)
    inside = [group for group in groups if group.settings_table.startswith(prefix) and group not in here]
    for name in dict.fromkeys(group.settings_table.removeprefix(prefix).split(".")[0] for group in inside):
        own = tuple(group for group in inside if f"{group.settings_table}.".startswith(f"{prefix}{name}."))
        fields[name] = joined(own, prefix + name), Field({}, validate_default=True)
    if len(bases) == 1 and not fields:
        return bases[0]
    return new_group(bases[0].__name__ if bases else table, __base__=bases or Settings, **fields)


def _disputed(groups: Sequence[type[Settings]]) -> dict[str, Any]:
    """Two losses of a sum may each have a `weight`. Until it is set, each keeps its own."""
    defaults: dict[str, list[Any]] = {}
    for group in groups:
        for name, field in group.model_fields.items():
            defaults.setdefault(name, []).append(field.default)
    return {name: (Any, None) for name, own in defaults.items() if own.count(own[0]) < len(own)}


def _table(config: Settings, group: type[Settings]) -> Any:
    return functools.reduce(getattr, filter(None, group.settings_table.split(".")), config)


def _evaluated(annotation: Any, owner: type) -> Any:
    if not isinstance(annotation, str):
        return annotation
    with suppress(NameError):  # it may name what only a type checker imports
        return eval(annotation, vars(sys.modules[owner.__module__]))
    return Any


def _checkable(annotation: Any, default: Any) -> Any:
    """Python holds nobody to an annotation, so one that its own default breaks is not enforced."""
    with suppress(Exception):
        adapter = TypeAdapter(annotation)
        if default is not None:
            adapter.validate_python(default)
        return annotation
    return Any


def _hashable(value: Any) -> Any:
    if isinstance(value, dict):
        return FrozenDict({key: _hashable(item) for key, item in value.items()})
    return tuple(map(_hashable, value)) if isinstance(value, list | tuple) else value
