"""The runs that a study asks for. Settings have three layers: the parts' defaults, a study file, and flags."""

import math
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Generic, Literal, TypeVar

from pydantic import Field

from marl_vad.config.run import Run, RunConfig, Seed
from marl_vad.config.settings import (
    Settings,
    Table,
    UsageError,
    flatten,
    known_to,
    merge,
    nest,
    setting_names,
    suggestion,
    validate,
)
from marl_vad.config.sources import class_name
from marl_vad.studies.arms import ARMS, resolve_arm, sweep_points, swept
from marl_vad.studies.defaults import make_run, with_defaults
from marl_vad.studies.layers import located, read_config
from marl_vad.studies.shipped import PACKAGE, shipped

PRESETS = tuple(sorted({file.stem for file in (PACKAGE / "studies/presets").glob("*.toml")} - {"discover", "tuned"}))
USUAL_PRESET = "quick"
MAX_RUNS = 10_000

WandbMode = Literal["disabled", "offline", "online"]
Kind = TypeVar("Kind", bound=Run)
Resolve = Callable[[str, Table], RunConfig]
"""An arm's name and what it changes, to its run."""


class Plan(Settings):
    """The keys of a study file that are about the study, not about one run."""

    preset: str = USUAL_PRESET
    arms: Annotated[list[str], Field(min_length=1)]
    seeds: Annotated[list[Seed], Field(min_length=1)]
    wandb: WandbMode = "disabled"
    format_version: int | None = None
    """Only a run's own config.toml has one. It spells out every value, so its parts bring no defaults."""
    minibatch_size: Annotated[int, Field(ge=1)] | None = None
    """Episodes in a minibatch. Where ppo.minibatches isn't set, it follows from this and num_envs."""
    define: dict[str, Table] = {}
    """New arms: each is `like` another, with some settings changed."""
    seed_counts: dict[str, Annotated[int, Field(ge=1)]] = {}
    """Arms that take only the first so many of the file's seeds. Seeds that a flag gives are for every arm."""
    sweep: Table = {}
    """Settings with a list of values each. Every arm that has one is run with each of its values."""


@dataclass(frozen=True)
class Study(Generic[Kind]):
    runs: tuple[Kind, ...]
    preset: str
    wandb: WandbMode

    def joined(self, other: "Study[Kind]") -> "Study[Kind]":
        """With the other's runs of any arm that this one lacks."""
        arms = {run.arm for run in self.runs}
        return replace(self, runs=self.runs + tuple(run for run in other.runs if run.arm not in arms))


def load_study(
    preset: str | None = None,
    config: str | Path | None = None,
    settings: Table | None = None,
    base: Table | None = None,
) -> Study[RunConfig]:
    """`settings` override the study file, which extends the preset and `base`. They may hold `arms` and `seeds`."""
    flags, written = located(settings or {}, Path()), {} if config is None else read_config(Path(config))
    preset = str(preset or written.get("preset", USUAL_PRESET)).strip().lower()
    if preset not in PRESETS:
        raise UsageError(f"unknown preset {preset!r}; choose from {', '.join(PRESETS)}")
    written = merge(shipped(USUAL_PRESET), base or {}, shipped(preset), written)
    plan = validate(Plan, known_to(Plan, merge(written, flags)))
    for name, changes in plan.define.items():
        if fixed := {"arm", "seed", "algorithm", *Plan.model_fields} & set(changes) - {"sweep"}:
            raise UsageError(f"[define.{name}] can't set {min(fixed)}: that is the same for every arm")

    def resolve(name: str, changes: Table) -> RunConfig:
        asked, is_stored = merge(written, changes, flags, {"arm": name}), plan.format_version and name in plan.define
        return make_run(asked if is_stored else with_defaults(asked), plan.minibatch_size)

    def written_arms() -> Iterable[RunConfig]:
        """A flag may pick some of a file's arms, and the file still holds the settings of the others."""
        for spelled in written["arms"]:
            with suppress(UsageError):
                yield resolve(*resolve_arm(str(spelled).strip(), plan.define))

    arms, counts = _arms(plan, resolve, flags), {} if "seeds" in flags else plan.seed_counts
    if unknown := sorted(counts.keys() - {*ARMS, *plan.define, *arms, *(family for family, _ in arms.values())}):
        raise UsageError(f"seed_counts names the unknown arm {unknown[0]!r}")
    resolved = {name: resolve(name, changes) for name, (_, changes) in arms.items()}
    own = {} if config is None else read_config(Path(config), users_only=True)
    _refuse_idle(flags, list(resolved.values()))
    _refuse_idle(own, list(resolved.values()), written_arms())
    for name, (family, _) in arms.items():
        _refuse_idle(merge(own, flags).get("define", {}).get(family, {}), [resolved[name]])
    runs = [
        run.model_copy(update={"seed": seed})
        for name, run in resolved.items()
        for seed in list(dict.fromkeys(plan.seeds))[: counts.get(name, counts.get(arms[name][0]))]
    ]
    return Study(tuple(runs), preset, plan.wandb)


def _arms(plan: Plan, resolve: Resolve, flags: Table) -> dict[str, tuple[str, Table]]:
    """By each arm's name: the arm that it was swept from, or its own name; and what it changes."""
    arms: dict[str, tuple[str, Table]] = {}
    shared, used, by_flags = sweep_points(plan.sweep), set(), flatten(flags)
    for spelled in plan.arms:
        family, changes = resolve_arm(spelled.strip(), plan.define)
        points, changes = sweep_points(changes.get("sweep", {})), {k: v for k, v in changes.items() if k != "sweep"}
        if shared or points:
            _refuse_idle(nest(points), [run := resolve(family, changes)])
            points = flatten(known_to(type(run), nest(shared))) | points
        used |= set(points)
        if fixed := sorted(by_flags.keys() & {*points, *flatten(ARMS.get(family, {}))}):
            raise UsageError(f"{fixed[0]} is what sets the arm {family} apart, so it can't be given for all arms too")
        if (len(arms) + math.prod(map(len, points.values()))) * len(plan.seeds) > MAX_RUNS:
            raise UsageError(f"a study has at most {MAX_RUNS:,} runs")
        for name, point in swept(family, points):
            if arms.setdefault(name, (family, own := merge(changes, point)))[1] != own:
                raise UsageError(f"two arms are both called {name!r}; name them as NAME=file.py:Class")
    if idle := sorted(shared.keys() - used):
        raise UsageError(f"no arm of this study uses {idle[0]}, which it sweeps")
    return arms


def _refuse_idle(asked: Table, runs: list[RunConfig], others: Iterable[RunConfig] = ()) -> None:
    """Refuse a setting that no part of these runs has, nor of the others."""
    idle = flatten({name: value for name, value in asked.items() if name not in (*Plan.model_fields, "like")})
    for group in (runs, others):
        for run in group if idle else ():
            idle = {name: idle[name] for name in idle.keys() - flatten(known_to(type(run), nest(idle))).keys()}
    if idle:
        known = dict.fromkeys([*(name for run in runs for name in setting_names(type(run))), *Plan.model_fields])
        parts = [
            name
            for run in runs
            for name in (run.task, run.algorithm, run.encoder.kind if run.sees_pixels else run.arm, *run.agent.losses)
        ]
        having = ", ".join(dict.fromkeys(map(class_name, parts)))
        raise UsageError(f"{min(idle)} is no setting of these runs ({having}){suggestion(min(idle), known)}")
