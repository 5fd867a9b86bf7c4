"""What an agent keeps from step to step."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float


class GRU(nn.Module):
    """A gated recurrent unit (Cho et al., 2014), with the arithmetic of flax's `GRUCell`.

    The inputs of all steps go through their layer at once, which leaves one small product in the time loop.
    """

    width: int

    @nn.compact
    def __call__(
        self,
        memory: Float[Array, "*batch H"],
        inputs: Float[Array, "T *batch F"],
        first: Bool[Array, " T *batch"] | None,
    ) -> Float[Array, "T *batch H"]:
        """The memory after each step. It is wiped before a step that `first` marks."""
        kernel = self.param("kernel", nn.initializers.orthogonal(), (self.width, 3 * self.width))
        bias = self.param("bias", nn.initializers.zeros, (self.width,))

        def step(memory: Array, row: tuple[Array, Array | None]) -> tuple[Array, Array]:
            memory = memory if row[1] is None else jnp.where(row[1][..., None], 0, memory)
            given, kept = jnp.split(row[0], 3, -1), jnp.split(memory @ kernel, 3, -1)
            reset, keep = nn.sigmoid(given[0] + kept[0]), nn.sigmoid(given[1] + kept[1])
            memory = (1 - keep) * nn.tanh(given[2] + reset * (kept[2] + bias)) + keep * memory
            return memory, memory

        return jax.lax.scan(step, memory, (nn.Dense(3 * self.width, name="inputs")(inputs), first))[1]


def recent_actions(
    actions: Float[Array, "T B N A"], first: Bool[Array, "T B"], count: int
) -> Float[Array, "T B N count A"] | None:
    """The `count` actions before each row, oldest first, and zeros for any before its episode or before row 0."""
    begins, recent = first.at[0].set(True), list[Array]()
    for _ in range(count):
        actions = jnp.where(begins[..., None, None], 0, jnp.roll(actions, 1, 0))
        recent.insert(0, actions)
    return jnp.stack(recent, -2) if count else None
