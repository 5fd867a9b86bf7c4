"""Advancing several seeds of any algorithm: one after another, or all in one compiled call."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

CHUNK = 64
"""Most updates in one call of `advance`."""

Columns = dict[str, Float[np.ndarray, " rows"]]


class Stepper:
    """A loop on the host, which waits for the device only at its end.

    If `fused`, as suits a GPU, seeds are vmapped and each update is one compiled call. Otherwise each seed goes through
    the algorithm's own compiled steps, which a CPU runs faster and compiles once for all arms that share them.
    """

    def __init__(self, algorithm: Any, fused: bool = False) -> None:
        self.algorithm, self.fused = algorithm, fused
        self.width: int | None = None if fused else 1
        """Most seeds in a call; None for all."""
        self._operands, rebuild = _operands(algorithm)

        def update(operands: Any, states: Any) -> Any:
            return (jax.vmap(rebuild(operands).update) if fused else algorithm.update)(states)

        def evaluate(operands: Any, states: Any) -> Any:
            return (jax.vmap(rebuild(operands).evaluate) if fused else algorithm.evaluate)(states)

        self._update = jax.jit(update, donate_argnums=1) if fused else update
        self._evaluate = jax.jit(evaluate) if fused else evaluate

    def advance(self, states: Sequence[Any], count: int) -> tuple[list[Any], list[Columns]]:
        """Each state after `count` updates, with a row of metrics per update."""
        advanced: list[Any] = []
        tables: list[Columns] = []
        for together in self._calls(states):
            rows = []
            for _ in range(count):
                together, metrics = self._update(self._operands, together)
                rows.append(metrics)
            advanced += _unstack(together) if self.fused else [together]
            tables += self._by_seed(jax.tree.map(lambda *each: np.stack(each, -1), *jax.device_get(rows)))
        return advanced, tables

    def evaluate(self, states: Sequence[Any]) -> list[Columns]:
        scores = (jax.device_get(self._evaluate(self._operands, together)) for together in self._calls(states))
        return [own for columns in scores for own in self._by_seed(columns)]

    def programs(self, seeds: int) -> list[jax.stages.Lowered]:
        """What a fused `advance` and `evaluate` compile for this many seeds."""
        stacked = jax.eval_shape(_stack, [self.algorithm.init(np.uint32(0))] * seeds)
        return [call.lower(self._operands, stacked) for call in (self._update, self._evaluate)]  # type: ignore[attr-defined]

    def peak_bytes(self, seeds: int) -> int:
        """XLA's own count of what a call for this many seeds holds on a device. The call isn't run."""
        sizes: list[Any] = [program.compile().memory_analysis() for program in self.programs(seeds)]
        return max(
            own.argument_size_in_bytes + own.output_size_in_bytes - own.alias_size_in_bytes + own.temp_size_in_bytes
            for own in sizes
        )

    def _calls(self, states: Sequence[Any]) -> list[Any]:
        width = self.width or len(states)
        return [_stack(list(states[n : n + width])) if self.fused else states[n] for n in range(0, len(states), width)]

    def _by_seed(self, columns: dict[str, Float[np.ndarray, "*seeds rows"]]) -> list[Columns]:
        seeds = zip(*map(np.atleast_2d, columns.values()), strict=True)
        return [dict(zip(columns, own, strict=True)) for own in seeds]


def _operands(algorithm: Any) -> tuple[Any, Callable[[Any], Any]]:
    """What compiled code takes as arguments beside the states, and how it makes the algorithm of them.

    Anything else is compiled in. A trainer gives its learners, so that a sweep over their weights is one entry of the
    compile cache. An algorithm that is a pytree of arrays gives them all, such as its footage.
    """
    if hasattr(algorithm, "with_learners"):
        return algorithm.learners, algorithm.with_learners
    if all(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(algorithm)):
        return algorithm, lambda own: own
    return None, lambda _: algorithm


@jax.jit
def _stack(trees: list[Any]) -> Any:
    return jax.tree.map(lambda *leaves: jnp.stack(leaves), *trees)


@jax.jit
def _unstack(tree: Any) -> list[Any]:
    return [jax.tree.map(lambda x: x[seed], tree) for seed in range(len(jax.tree.leaves(tree)[0]))]  # noqa: B023
