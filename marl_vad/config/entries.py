"""Arms as entries to the suite: their runs on each task, and the settings that tuning may change."""

from collections.abc import Sequence
from pathlib import Path

from marl_vad.config.defaults import make_run, with_defaults
from marl_vad.config.layers import read_config
from marl_vad.config.run import RunConfig
from marl_vad.config.settings import Table, UsageError, flatten
from marl_vad.config.study import Study, load_study
from marl_vad.config.suite import TASKS

Suite = dict[str, Study[RunConfig]]
"""A study per task."""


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
    return {name: load_study(preset, config, (settings or {}) | {"task": name}) for name in names}


def search_centre(run: RunConfig) -> dict[str, float]:
    """The settings that tuning varies for this kind of arm, at their untuned values."""
    names = {"task": run.task, "agent": {"observes": run.agent.observes, "loss": run.agent.loss}}
    names |= {"encoder": {"kind": run.encoder.kind}} if run.sees_pixels else {}
    untuned = flatten(make_run(with_defaults(names, tuned=False)).model_dump())
    searched = {"pixels": ("ppo.encoder_rate", "ppo.loss_weight"), "state": ("ppo.learning_rate", "imitation.weight")}
    return {name: untuned[name] for name in searched.get(run.agent.observes, ()) if name in untuned}
