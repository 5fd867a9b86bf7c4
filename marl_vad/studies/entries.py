"""Arms as entries to the suite: their runs on each task, and the settings that tuning may change."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from marl_vad.config.run import RunConfig
from marl_vad.config.settings import Table, UsageError, flatten, nest
from marl_vad.config.suite import TASKS
from marl_vad.studies.defaults import make_run, with_defaults
from marl_vad.studies.layers import read_config
from marl_vad.studies.shipped import published_studies
from marl_vad.studies.study import Plan, Study, load_study

Suite = dict[str, Study[RunConfig]]
"""A study per task."""
SEARCHED: dict[str, tuple[str, ...]] = {
    "pixels": ("ppo.encoder_rate", "ppo.loss_weight"),
    "state": ("ppo.learning_rate", "imitation.weight"),
}
"""By what an arm observes, what tuning varies if the arm has it."""


def load_suite(
    tasks: Sequence[str] | None, preset: str | None = None, config: Path | None = None, settings: Table | None = None
) -> Suite:
    """The same arms and seeds on each of these tasks, or on all. The other arguments are `load_study`'s."""
    names = [name.strip().lower() for name in tasks or TASKS]
    if unknown := [name for name in names if name not in TASKS]:
        raise UsageError(f"unknown task {unknown[0]!r}; choose from {', '.join(TASKS)}")
    written = {} if config is None else read_config(config)
    if "task" in written:
        raise UsageError(f"{config} names a task, and the suite has its own; leave it out, or choose with --tasks")
    if "arms" not in written | (settings or {}):
        raise UsageError("say which arms to enter, with --arms or in a --config file")
    pinned = shared_settings(read_config(published_studies()["suite"]))
    return {name: load_study(preset, config, (settings or {}) | {"task": name}, pinned) for name in names}


def shared_settings(written: Table) -> Table:
    """What a study file gives all its arms."""
    return {name: value for name, value in written.items() if name not in Plan.model_fields}


def search_centre(settings: Mapping[str, Any]) -> dict[str, float]:
    """What tuning varies for an arm with these dotted settings, at its untuned values."""
    parts = {
        name: settings[name] for name in ("task", "agent.observes", "agent.loss", "encoder.kind") if name in settings
    }
    untuned = flatten(make_run(with_defaults(nest(parts), tuned=False)).model_dump())
    return {name: untuned[name] for name in SEARCHED.get(settings["agent.observes"], ()) if name in untuned}
