"""How the same arithmetic is laid out on a machine. None of this changes what is computed."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax.sharding import Mesh, NamedSharding, PartitionSpec


@dataclass(frozen=True)
class Execution:
    fused: bool = False
    """Take an update for all seeds in one compiled call, as suits a GPU."""
    mesh: Mesh | None = None
    """Devices to spread episodes over, on one axis named "episodes"."""

    @property
    def devices(self) -> int:
        return 1 if self.mesh is None else self.mesh.size

    def spread(self, tree: Any, axis: int) -> Any:
        """Ask the compiler to split this axis of episodes over the devices, if it divides among them."""
        if self.mesh is None or jax.tree.leaves(tree)[0].shape[axis] % self.devices:
            return tree
        sharding = NamedSharding(self.mesh, PartitionSpec(*[None] * axis, "episodes"))
        return jax.lax.with_sharding_constraint(tree, sharding)


def scan(step: Callable, carry: Any, inputs: Any) -> tuple[Any, Any]:
    """`lax.scan` in compiled code, and a Python loop outside it."""
    if any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves((carry, inputs))):
        return jax.lax.scan(step, carry, inputs)
    outputs = []
    for index in range(len(jax.tree.leaves(inputs)[0])):
        carry, output = step(carry, jax.tree.map(lambda x: x[index], inputs))  # noqa: B023
        outputs.append(output)
    return carry, jax.tree.map(lambda *rows: jnp.stack(rows), *outputs)


def largest_divisor(total: int, limit: int) -> int:
    """The size of the largest equal pieces of `total` that are no larger than `limit`."""
    return next(size for size in range(min(total, limit), 0, -1) if total % size == 0)
