"""Slots to one vector for an actor and a critic."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from marl_vad.models.config import PolicyConfig
from marl_vad.models.slot_attention import FEATURES, POSITION, VELOCITY, Slots

ME_GAIN = 4.0
"""Scales the logits that pick the agent's own slot. A run takes off when it finds that slot."""


class SlotReadout(nn.Module):
    """Picks the slot that is "me", and reads the others relative to it. Works for any number of slots."""

    config: PolicyConfig = PolicyConfig()

    @nn.compact
    def __call__(self, slots: Slots, me: Float[Array, "*batch K"] | None = None) -> Float[Array, "*batch F"]:
        """`me` weighs the slots, where the caller knows which one is the agent; otherwise it is learned."""
        features = slots[..., FEATURES]
        if me is None:
            logits = nn.Dense(1, use_bias=False, kernel_init=nn.initializers.zeros, name="me")(features)
            me = nn.softmax(ME_GAIN * logits[..., 0])
        mine = (me[..., None] * slots[..., : VELOCITY.stop]).sum(-2)
        offset = 2 * (slots[..., POSITION] - mine[..., None, POSITION])
        distance = jnp.sqrt((offset**2).sum(-1, keepdims=True) + 1e-4)
        inputs = jnp.concatenate([features, offset, distance], -1)
        hidden = nn.relu(nn.Dense(self.config.readout_width, kernel_init=nn.initializers.he_normal())(inputs))

        heads = self.config.readout_heads
        nearness = self.param("nearness", lambda _: jnp.linspace(1.0, 4.0, heads))
        logits = ME_GAIN * nn.Dense(heads, use_bias=False, kernel_init=nn.initializers.normal(0.1))(hidden)
        attention = nn.softmax(logits - nearness * distance - 8 * me[..., None], -2)
        picked = [(attention * offset[..., axis, None]).sum(-2) for axis in range(2)]
        return jnp.concatenate([*picked, hidden.mean(-2), mine], -1)
