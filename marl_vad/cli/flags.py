"""Flags made from config classes: a field's name is its flag, and its docstring is its help."""

import argparse
import contextlib
import re
import sys
from collections.abc import Callable, Collection
from typing import Any, Literal, NoReturn, get_args, get_origin

from pydantic import BaseModel

from marl_vad.config.settings import Settings, Table, UsageError, as_group, nest

TRUTH = {"true": True, "false": False}
NOT_FLAGS = ("arm", "seed", "observes", "loss", "scripted", "images_digest")


class Parser(argparse.ArgumentParser):
    """Reports a mistake in one line, as every other usage error is."""

    run_settings: Callable[[list[str]], list[type[Settings]]] | None = None
    """With this, any other flag is a setting of a run, which its parts check. It gives their groups, for `--help`."""

    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, conflict_handler="resolve", **options)

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:  # type: ignore[override]
        line = [self._respelled(word) for word in (sys.argv[1:] if args is None else args)]
        if self.run_settings is None:
            return super().parse_known_args(line, namespace)
        for group in self.run_settings(line) if {"-h", "--help"} & set(line) else ():
            prefix = group.settings_table and f"{group.settings_table}."
            add_flags(self, group, (group.__doc__ or "").partition("\n")[0], "run", NOT_FLAGS, prefix)
        arguments, rest = super().parse_known_args(line, namespace)
        if rest and not rest[0].startswith("--"):
            return arguments, rest
        vars(arguments).update({f"run.{name}": value for name, value in _settings(rest).items()})
        return arguments, []

    def _respelled(self, word: str) -> str:
        """Flags as a wandb sweep writes them: `--ppo.entropy_weight=0.02`, and `--ppo.anneal=False`."""
        name, equals, value = word.partition("=")
        action = self._option_string_actions.get(name := name.replace("_", "-"))
        if action is None or not name.startswith("--"):
            return word
        if isinstance(action, argparse.BooleanOptionalAction) and value.lower() in ("true", "false"):
            return action.option_strings[action.option_strings.index(name) ^ (value.lower() == "false")]
        return name + equals + value

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}; see {self.prog} --help")


def add_flags(
    parser: argparse.ArgumentParser,
    model: type[BaseModel],
    title: str,
    namespace: str,
    skip: Collection[str] = (),
    prefix: str = "",
) -> None:
    """A flag per field, `--ppo.learning-rate` for a nested one. Flags that aren't given leave no value."""
    group = parser.add_argument_group(title.rstrip("."))
    for name, field in model.model_fields.items():
        kind = field.annotation
        if name in skip:
            continue
        if inner := as_group(kind):
            add_flags(parser, inner, (inner.__doc__ or name).splitlines()[0], namespace, skip, f"{prefix}{name}.")
            continue
        options: dict[str, Any] = {"type": _value, "metavar": "X"}
        if kind is bool:
            options = {"action": argparse.BooleanOptionalAction}
        elif kind is str or "str" in str(kind):
            options = {"metavar": "NAME"}
        elif get_origin(kind) is Literal:
            options["metavar"] = "{" + ",".join(map(str, get_args(kind))) + "}"
        elif get_origin(kind) is tuple:
            options["nargs"] = "+"
        default = "" if field.default is None else f" [{field.default}]"
        group.add_argument(
            f"--{prefix}{name}".replace("_", "-"),
            dest=f"{namespace}.{prefix}{name}",
            default=argparse.SUPPRESS,
            help=f"{field.description or ''}{default}".replace("%", "%%"),
            **options,
        )


def given(arguments: argparse.Namespace, namespace: str) -> Table:
    """The flags of one namespace that were given, as nested tables."""
    prefix = f"{namespace}."
    return nest(
        {name.removeprefix(prefix): value for name, value in vars(arguments).items() if name.startswith(prefix)}
    )


def _settings(words: list[str]) -> Table:
    """By dotted name: `--a.b-c 1`, `--a.b_c=1` as a wandb sweep writes it, `--a 1 2`, `--a` and `--no-a`."""
    values: dict[str, list[str]] = {}
    for word in words:
        if word.startswith("--"):
            flag, equals, value = word[2:].partition("=")
            own = values[flag.replace("-", "_")] = [value] * bool(equals)
        else:
            own.append(word)
    settings: Table = {}
    for name, texts in values.items():
        read = [TRUTH.get(text.lower(), text) if text.isalpha() else _value(text) for text in texts]
        settings |= (
            {name.removeprefix("no_"): not name.startswith("no_")}
            if not read
            else {name: read if read[1:] else read[0]}
        )
    return settings


def _value(text: str) -> int | float | str:
    """A number if it reads as one, 1e6 included. Anything else is for the config class to refuse."""
    for kind in (int, float) if text == text.strip() and not re.match(r"0[0-9]|.*_", text) else ():  # 007 is a name
        with contextlib.suppress(ValueError):
            return kind(text)
    return text
