"""Arms as entries to the suite: their runs on each task, and the settings that tuning may change."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jax

from marl_vad.config import parts
from marl_vad.config.agent import NO_LOSS
from marl_vad.config.run import RunConfig, encoder_name, task_config
from marl_vad.config.settings import Table, UsageError, flatten, nest
from marl_vad.config.sources import class_name, is_source, locate_part
from marl_vad.config.suite import CURRENT, EXPERT, FLOOR, REFERENCE, TASKS, Edition
from marl_vad.studies.defaults import make_run, with_defaults
from marl_vad.studies.layers import read_config
from marl_vad.studies.shipped import published_studies
from marl_vad.studies.study import Plan, Study, load_study
from marl_vad.tasks.interface import make_task

Suite = dict[str, Study[RunConfig]]
"""A study per task, by the name of its folder."""
SEARCHED: dict[str, dict[str, float]] = {
    "pixels": {"ppo.loss_weight": 10.0, "ppo.encoder_rate": 3.0},
    "state": {"imitation.weight": 10.0, "ppo.learning_rate": 3.0},
}
"""By what an arm observes: what tuning varies if the arm has it, in that order, and by what factor."""


def load_suite(
    tasks: Sequence[str] | None,
    preset: str | None = None,
    config: Path | None = None,
    settings: Table | None = None,
    edition: Edition = CURRENT,
) -> Suite:
    """The same arms and seeds on each of these tasks, or on all the suite's. The other arguments are `load_study`'s."""
    names = list(dict.fromkeys(locate_part(name, Path()) for name in tasks or edition.tasks))
    if unknown := [name for name in names if not (is_source(name) or name in parts.TASKS.names)]:
        raise UsageError(
            f"unknown task {unknown[0]!r}; the suite has {', '.join(TASKS)}. Any other of marl-vad list's will do, "
            "or your own as file.py:Class"
        )
    folders = [class_name(name) for name in names]
    if taken := [own for name, own in zip(names, folders, strict=True) if is_source(name) and own in parts.TASKS.names]:
        raise UsageError(f"{taken[0]} is the name of a built-in task; give your class another")
    if len(set(folders)) < len(folders):
        raise UsageError("two of these tasks have classes of one name; rename one")
    written = {} if config is None else read_config(config)
    if "task" in written:
        raise UsageError(f"{config} names a task, and the suite has its own; leave it out, or choose with --tasks")
    if "arms" not in written | (settings or {}):
        raise UsageError("say which arms to enter, with --arms or in a --config file")
    pinned = shared_settings(read_config(published_studies()[edition.study]))
    return {class_name(name): load_study(preset, config, (settings or {}) | {"task": name}, pinned) for name in names}


def with_references(study: Study[RunConfig], preset: str | None) -> Study[RunConfig]:
    """For a task or a budget that no published run has: with the ends of its scale, and each loss's baseline."""
    first, seeds = study.runs[0], sorted({run.seed for run in study.runs})
    with jax.default_device("cpu"):
        has_expert = make_task(task_config(first.model_dump())).has_expert(first.pixel_agents[0])
    plain = {run.encoder.kind for run in study.runs if run.sees_pixels and run.agent.loss == NO_LOSS}
    lacking = [run.encoder.kind for run in study.runs if run.sees_pixels and run.encoder.kind not in plain]
    arms = [FLOOR, *[EXPERT] * has_expert, *(_without_loss(kind) for kind in lacking if not is_source(kind))]
    (references,) = load_suite([first.task], preset, settings={"arms": arms, "seeds": seeds}).values()
    return study.joined(references)


def _without_loss(encoder: str) -> str:
    aliases = {name: alias for alias, name in parts.ENCODERS.aliases.items()}
    return REFERENCE if encoder == encoder_name({}) else aliases.get(encoder, encoder)


def shared_settings(written: Table) -> Table:
    """What a study file gives all its arms."""
    return {name: value for name, value in written.items() if name not in Plan.model_fields}


def search_centre(settings: Mapping[str, Any]) -> dict[str, float]:
    """What tuning varies for an arm with these dotted settings, at its untuned values."""
    named = {
        name: settings[name] for name in ("task", "agent.observes", "agent.loss", "encoder.kind") if name in settings
    }
    untuned = flatten(make_run(with_defaults(nest(named), tuned=False)).model_dump())
    return {name: untuned[name] for name in SEARCHED.get(settings["agent.observes"], ()) if name in untuned}
