"""From a run's config to its algorithm, and whether its parts go together."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from marl_vad.algorithms.execution import Execution
from marl_vad.algorithms.expert import Expert
from marl_vad.algorithms.trainer import Trainer
from marl_vad.config.parts import ALGORITHMS
from marl_vad.config.run import RunConfig
from marl_vad.config.settings import UsageError
from marl_vad.config.sources import blaming
from marl_vad.rendering.scene import Scene
from marl_vad.tasks.interface import Task

SAMPLED_PICTURES = 8
LONG_EVALUATION = 10**8
"""Steps. An evaluation may take more only in a run that trains for longer still."""
LEAST_STEP_BYTES, FEW_ENVS = 64, 1024


def make_algorithm(config: RunConfig, execution: Execution = Execution()) -> Any:  # noqa: B008
    kind = Expert if config.agent.scripted else ALGORITHMS.load(config.algorithm)
    if issubclass(kind, Trainer):
        return kind(config, execution)
    if not all(hasattr(kind, name) for name in ("init", "update", "evaluate")):
        raise UsageError(
            f"the algorithm {config.algorithm} must be a marl_vad.Trainer, or have init, update and evaluate"
        )
    return kind(config)


def check_run(config: RunConfig, room: float = math.inf) -> int:
    """Trace an update, without compiling it, and refuse parts that fail or don't go together.

    Returns about the most bytes that the update holds at once. One that is far past `room` isn't traced.
    """
    if (steps := config.eval_episodes * config.episode_length) > max(LONG_EVALUATION, config.env_steps):
        raise UsageError(
            f"each evaluation would take {steps:,} steps, and all of training takes {config.env_steps:,}; "
            "lower --eval-episodes or --episode-length"
        )
    if (least := LEAST_STEP_BYTES * config.steps_per_update) > room:
        return least
    named = list(config.own_parts.values())
    with blaming(f"{' with '.join(named) or config.arm} can't train", named):
        algorithm = make_algorithm(config, Execution(fused=config.num_envs > FEW_ENVS))  # its loops are traced once
        state = jax.eval_shape(algorithm.init, jnp.uint32(0))
        if isinstance(algorithm, Trainer) and config.sees_pixels and "task" in config.own_parts:
            _check_colours(algorithm.task, config.pixel_agents[0])
        if named:  # so that a run's record has the files that evaluating reads, too
            jax.eval_shape(algorithm.evaluate, state)
        program, (_, terms) = jax.make_jaxpr(algorithm.update, return_shape=True)(state)
        if "return_mean" not in terms or any(term.ndim for term in terms.values()):
            raise TypeError("an update's metrics must be scalars, and include return_mean")
    return peak_bytes(program.jaxpr)


def peak_bytes(program: Any) -> int:
    """The most that a traced program holds at once, if each array is freed after its last use and nothing is fused."""

    def size(variables: Any) -> int:
        return sum(var.aval.size * var.aval.dtype.itemsize for var in variables if hasattr(var.aval, "size"))

    def arrays(atoms: Any) -> set:
        return {atom for atom in atoms if not hasattr(atom, "val")}

    live, peak = arrays(program.outvars), 0
    held = size(live)
    for step in reversed(program.eqns):
        inner = [own for value in step.params.values() for own in (value if isinstance(value, tuple) else [value])]
        inside = max((peak_bytes(getattr(own, "jaxpr", own)) for own in inner if hasattr(own, "eqns")), default=0)
        needed, made = arrays(step.invars) - live, arrays(step.outvars) & live
        peak = max(peak, held + max(inside, size(needed)))
        live, held = live - made | needed, held - size(made) + size(needed)
    return max(peak, held)


def _check_colours(task: Task, agent: int) -> None:
    """Levels up to 255 in the wrong type would reach the encoder unscaled."""
    keys = jax.random.split(jax.random.key(0), SAMPLED_PICTURES)
    picture = jax.jit(jax.vmap(lambda key: task.picture(task.reset(key), agent)))(keys)
    levels = np.asarray(picture.colour if isinstance(picture, Scene) else picture)
    most = (
        1 if isinstance(picture, Scene) or jnp.issubdtype(levels.dtype, jnp.floating) or levels.dtype == bool else 255
    )
    if not (levels.min() > -0.01 and levels.max() < most + 0.01):
        raise UsageError(
            f"the task's picture has colours from {levels.min():g} to {levels.max():g}; "
            "floats and a Scene's colours must lie from 0 to 1, and whole pixels from 0 to 255"
        )
