"""What a slot leaves out: its past, and what surrounds it."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from marl_vad.encoders.layers import ABSENT, MLP
from marl_vad.encoders.slot_attention import POSITION, VELOCITY, Slots

HEADS, KEY_WIDTH, MEMORY_WIDTH = 4, 8, 32
NEAR = 0.1
"""The distance within which a direction says little."""


class Context(nn.Module):
    """Features for each slot, from a gated memory of its motion and look, and from the others that it attends to.

    A head chooses among those by look, direction and distance, and reads where they lie from the slot. It never reads
    a later frame, or where things are in the frame.
    """

    width: int

    @nn.compact
    def __call__(self, slots: Slots, amounts: Float[Array, "T B K"]) -> Float[Array, "T B K C"]:
        """`amounts` are the slots' shares of the picture: 0 for one that is absent."""
        present = amounts > 0
        slots = jnp.where(present[..., None], slots, 0)
        own = nn.gelu(nn.Dense(MEMORY_WIDTH)(slots[..., POSITION.stop :]))
        gate, new = jnp.split(nn.Dense(2 * MEMORY_WIDTH)(own), 2, -1)
        gate = jnp.where(present[..., None], nn.sigmoid(gate), 1)
        own += jax.lax.scan(lambda past, row: (past + row[0] * (row[1] - past),) * 2, 0 * own[0], (gate, new))[1]

        position = slots[..., POSITION]
        x, y = (z[..., None, None, :] - z[..., None, None] for z in jnp.unstack(position, axis=-1))  # T B K 1 K
        distance = jnp.sqrt(x**2 + y**2 + 1e-4)
        query, right, up, near = jnp.split(nn.DenseGeneral((HEADS, KEY_WIDTH + 3))(own), KEY_WIDTH + np.arange(3), -1)
        logits = jnp.einsum("...ihc,...jhc->...ihj", query, nn.DenseGeneral((HEADS, KEY_WIDTH))(own))
        logits += 2 * (right * x + up * y) / (distance + NEAR) - 3 * near * distance
        logits += jnp.log(amounts + 1e-9)[..., None, None, :]
        others = present[..., None, None, :] & ~jnp.eye(slots.shape[-2], dtype=bool)[:, None]
        weights = nn.softmax(jnp.where(others, logits, ABSENT)) * others
        where = 3 * jnp.concatenate([(weights * x).sum(-1), (weights * y).sum(-1)], -1)
        mixed = MLP((self.width,), self.width)(jnp.concatenate([own, where, slots[..., VELOCITY]], -1))
        return jnp.concatenate([nn.gelu(mixed), where], -1)
