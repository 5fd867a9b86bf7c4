"""From a run's config to its algorithm, built in or the user's own."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from marl_vad.algorithms.execution import Execution
from marl_vad.algorithms.expert import Expert
from marl_vad.algorithms.ippo import IPPO
from marl_vad.algorithms.mappo import MAPPO
from marl_vad.algorithms.stepper import Algorithm
from marl_vad.algorithms.trainer import Trainer
from marl_vad.algorithms.vdn import VDN
from marl_vad.config.run import RunConfig
from marl_vad.config.settings import UsageError
from marl_vad.config.sources import blaming, load_class

ALGORITHMS: dict[str, type[Trainer]] = {"ippo": IPPO, "mappo": MAPPO, "vdn": VDN}


def make_algorithm(config: Any, execution: Execution = Execution(), factory: Callable | None = None) -> Algorithm:  # noqa: B008
    """`factory` is given by a script that brings its own algorithm."""
    if isinstance(config, RunConfig) and config.agent.scripted:
        return Expert(config, execution)
    kind: Any = factory or ALGORITHMS.get(config.algorithm) or load_class(config.algorithm, "algorithm")
    if isinstance(kind, type) and issubclass(kind, Trainer):
        return kind(config, execution)
    if factory is None and not all(hasattr(kind, name) for name in ("init", "update", "evaluate")):
        raise UsageError(
            f"the algorithm {config.algorithm} must be a marl_vad.Trainer, or have init, update and evaluate"
        )
    return kind(config)


def check_run(config: RunConfig) -> None:
    """Trace an update, without compiling, and refuse a part of the user's that fails or returns the wrong thing."""
    if not RunConfig.opens(config.algorithm):  # a script's own algorithm isn't ours to make
        config = config.model_copy(update={"algorithm": "ippo"})
    with blaming(f"{' with '.join(config.own_parts.values())} can't train", config.own_parts.values()):
        algorithm = make_algorithm(config)
        state = jax.eval_shape(algorithm.init, jnp.uint32(0))
        jax.eval_shape(algorithm.evaluate, state)  # for the files that it reads
        _, terms = jax.eval_shape(algorithm.update, state)
        if "return_mean" not in terms or any(jnp.ndim(term) for term in terms.values()):
            raise TypeError("an update's metrics must be scalars, and include return_mean")
