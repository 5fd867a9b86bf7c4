"""One run, from what was asked for and from the defaults that its parts bring."""

from pathlib import Path
from typing import Any

import jax

from marl_vad.config.files import read_toml
from marl_vad.config.parts import ENCODERS
from marl_vad.config.photographs import photographs_digest
from marl_vad.config.run import RunConfig, agent_config, encoder_name, parts_of, run_model, task_config
from marl_vad.config.settings import Table, flatten, known_to, merge, nest, setting_names, validate
from marl_vad.config.sources import blaming
from marl_vad.encoders.interface import Encoder
from marl_vad.legacy.formats import encoder_kind, is_stored_run, mixes_slots, upgrade_settings
from marl_vad.losses.interface import AuxiliaryLoss
from marl_vad.studies.shipped import tuned_defaults
from marl_vad.tasks.interface import make_task


def make_run(settings: Table, minibatch_size: int | None = None) -> RunConfig:
    """Whatever none of the run's parts has a field for is left out."""
    settings = merge(settings, {"encoder": {"kind": encoder_name(settings)}})
    run = RunConfig.open(known_to(run_model(settings), settings))
    derived = _images_digest(run)
    if minibatch_size:
        derived |= {"ppo": {"minibatches": max(1, run.num_envs // minibatch_size)}}
    return RunConfig.open(known_to(type(run), merge(derived, settings))) if derived else run


def with_defaults(asked: Table, tuned: bool = True) -> Table:
    """Over the defaults that the encoder, the losses, the task and tuning bring to others' settings, in that order."""
    asked = merge(_pretrained(asked), asked)
    world = task_config(asked)
    # A game makes arrays as it is built, and the first array on a GPU takes the memory that training needs.
    with jax.default_device("cpu"), blaming(f"the task {world.task} can't be made", [world.task]):
        task = make_task(world)
        brought = task.settings()
    settings = merge(brought, asked)
    tested, agent = validate(RunConfig, known_to(RunConfig, settings)).pixel_agents, agent_config(settings)
    task.check_learn(tested)
    parts = [kind if issubclass(kind, Encoder) else Encoder for role, kind in parts_of(settings) if role is ENCODERS]
    losses: list[Any] = [kind for _, kind in parts_of(settings) if issubclass(kind, AuxiliaryLoss)]
    reads = encoder_name(settings) if parts else agent.observes
    best = flatten(tuned_defaults(reads, agent.loss)) if tuned else {}
    if "ppo.learning_rate" not in setting_names(run_model(settings)):
        best.pop("ppo.encoder_rate", None)  # a multiple of PPO's rate, which can be too fast for another algorithm
    return merge(*(kind.settings(task, tested[0]) for kind in [*parts, *losses]), brought, nest(best), asked)


def _pretrained(asked: Table) -> Table:
    """An agent that starts from an encoder has that kind of encoder; and its sizes, but for an old one of video."""
    if not isinstance(start := asked.get("init_from"), str) or not (file := Path(start, "config.toml")).is_file():
        return {}
    if not is_stored_run(stored := read_toml(file)) or ("video" in stored and mixes_slots(stored.get("encoder", {}))):
        return {"encoder": {"kind": encoder_kind(stored.get("encoder", {}))}}
    return {"encoder": upgrade_settings(stored).get("encoder", {})}


def _images_digest(run: RunConfig) -> Table:
    if (render := run.render).images is None:
        return {}
    return {"render": {"images_digest": photographs_digest(render.images, render.size, render.images_digest)}}
