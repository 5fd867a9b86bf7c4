"""What the parts say of themselves, for `marl-vad list` and `--help`."""

import ast
import functools
import inspect
import itertools
import textwrap
from contextlib import suppress
from pathlib import Path

from pydantic import Field

from marl_vad.config.agent import LossTraining, PolicyConfig
from marl_vad.config.fields import groups_of, new_group, plain_group
from marl_vad.config.parts import ALGORITHMS, ENCODERS, LOSSES, TASKS, Role
from marl_vad.config.run import OBSERVING, RunConfig
from marl_vad.config.settings import Settings, UsageError
from marl_vad.config.sources import is_source, locate_part
from marl_vad.config.world import FrameConfig
from marl_vad.studies.layers import on_encoder
from marl_vad.studies.shipped import published_studies

TITLES = {
    TASKS: "Tasks (--task), or your own as file.py:Class",
    ENCODERS: "Encoders (--encoder.kind), or your own as file.py:Class",
    LOSSES: "Losses (--arms): alone, as LOSS-ENCODER, in a sum such as vad+recon, or your own as file.py:Class",
    ALGORITHMS: "Algorithms (--algorithm), or your own as file.py:Class",
}
NAMED_BY = {"--task": TASKS, "--encoder.kind": ENCODERS, "--algorithm": ALGORITHMS, "--arm": LOSSES, "--arms": LOSSES}
OTHER_ARMS = {
    "state": "reads the true state",
    "blind": "observes nothing",
    "pixel": "sees frames, with no auxiliary loss; an encoder's name is this arm on that encoder",
    "state-imitator": "reads the true state, and copies the others' true actions: privileged",
    "expert": "follows the task's scripted expert, and learns nothing",
}


class Game(Settings):
    """A game in which every agent learns."""

    env: str | None = None
    """In place of --task: overcooked, or an MPE scenario such as simple_tag or MPE_simple_tag_v3."""


def catalogue() -> str:
    """A line for each: the first of a part's docstring, or the comment that a study's file begins with."""
    sections = {
        title: {alias: f"stands for {name}" for alias, name in role.aliases.items()}
        | {name: inspect.cleandoc(role.load(name).__doc__).splitlines()[0] for name in role.built_in}
        for role, title in TITLES.items()
    }
    studies = {name: path.read_text("utf-8").splitlines()[0].lstrip("# ") for name, path in published_studies().items()}
    sections |= {"Other arms (--arms)": OTHER_ARMS, "Published studies (--config)": studies}
    return "\n\n".join(
        "\n".join([title, *(f"  {name:<25}{summary}" for name, summary in entries.items())])
        for title, entries in sections.items()
    )


def settings_groups(line: list[str]) -> list[type[Settings]]:
    """Those of every run and of the built-in parts, and those of any part of the user's that the line names."""
    parts, role = [(own, name) for own in TITLES for name in own.built_in], None
    for word in line:
        role = NAMED_BY.get(word) if word.startswith("-") else role
        if role and is_source(word):
            parts.append((role, locate_part(on_encoder(word)[0].rpartition("=")[2], Path())))
    groups: list[type[Settings]] = [RunConfig, Game, FrameConfig, PolicyConfig, LossTraining]
    groups += itertools.chain(*OBSERVING.values())
    for role, name in parts:
        with suppress(UsageError):
            kind = role.load(name)
            groups += [
                _described(kind, role) if own is plain_group(kind, role) else own for own in groups_of(kind, role)
            ]
    shown: set[tuple[str, str]] = set()
    return [new for group in groups if (new := _without(group, shown)).model_fields]


def _without(group: type[Settings], shown: set[tuple[str, str]]) -> type[Settings]:
    """The group with only the fields that no earlier one has shown."""
    fields = {n: (f.annotation, f) for n, f in group.model_fields.items() if (group.settings_table, n) not in shown}
    shown |= {(group.settings_table, name) for name in fields}
    return _like(group, fields)


def _described(kind: type, role: Role) -> type[Settings]:
    """Its plain fields, each with the string under its line."""
    said = {name: text for base in reversed(kind.__mro__) for name, text in _said_in(base).items()}
    group = plain_group(kind, role)
    return _like(
        group, {n: (f.annotation, Field(f.default, description=said.get(n))) for n, f in group.model_fields.items()}
    )


@functools.cache
def _said_in(kind: type) -> dict[str, str]:
    said = {}
    with suppress(OSError, TypeError, SyntaxError):  # it has no source
        body = ast.parse(textwrap.dedent(inspect.getsource(kind))).body[0].body  # type: ignore[attr-defined]
        for above, below in itertools.pairwise(body):
            if isinstance(above, ast.AnnAssign) and isinstance(below, ast.Expr):
                said[ast.unparse(above.target)] = ast.literal_eval(below.value)
    return said


def _like(group: type[Settings], fields: dict) -> type[Settings]:
    other = new_group(group.__name__, __base__=Settings, __doc__=group.__doc__, **fields)
    other.settings_table = group.settings_table
    return other
