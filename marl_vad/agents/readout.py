"""Slots to one vector for an actor and a critic."""

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from marl_vad.config.agent import ReadoutConfig
from marl_vad.encoders.slot_attention import FEATURES, POSITION, VELOCITY, Slots

GAIN = 8.0
"""Scales the logits that choose slots by their features."""


class SlotReadout(nn.Module):
    """Reads the scene from a few points of view, for any number of slots.

    Each view is a softmax over slots, a guess at which one is "me". From there, attention heads pick other
    slots by features and nearness, and report where they lie. A single view has to find the agent by policy
    gradient alone and often settles on a landmark; with several, each starting on another feature, the
    actor only has to learn which to trust.
    """

    config: ReadoutConfig = ReadoutConfig()

    @nn.compact
    def __call__(
        self,
        slots: Slots,
        me: Float[Array, "*batch K"] | None = None,
        evidence: Float[Array, "*batch K"] | None = None,
    ) -> Float[Array, "*batch F"]:
        """`me` weighs the slots, where the caller knows which one is the agent; it replaces the views.

        `evidence`, each slot's log-likelihood of being the agent, is added to every view's logits.
        """
        if slots.ndim < 2 or slots.shape[-1] <= FEATURES.start:
            raise ValueError(f"slots must end in the axes K D, with D at least 5; got shape {slots.shape}")
        batch, views, heads = slots.shape[:-2], self.config.readout_views, self.config.readout_heads
        if self.config.readout_features:
            slots = slots[..., : FEATURES.start + self.config.readout_features]
        # With the batch last, as n, a CPU can vectorise over it.
        slots = slots.reshape(-1, *slots.shape[-2:]).transpose(2, 1, 0)  # D K n

        def choose(name: str, count: int) -> Float[Array, "count K n"]:
            start = np.eye(views, len(slots) - FEATURES.start)[np.arange(count) % views]
            weights = self.param(name, lambda _: jnp.asarray(start, jnp.float32))
            return GAIN * jnp.tensordot(weights, slots[FEATURES], 1)

        def turned(values: Float[Array, "*batch K"]) -> Float[Array, "1 K n"]:
            return values.reshape(-1, values.shape[-1]).T[None]

        if me is None:
            me = nn.softmax(choose("views", views) + (0 if evidence is None else turned(evidence)), 1)
        else:
            me = turned(me)
        mine = (me[:, None] * slots[: VELOCITY.stop]).sum(2)  # V 4 n
        offset = 2 * (slots[POSITION] - mine[:, POSITION, None])  # V 2 K n
        distance = jnp.sqrt(offset[:, 0] ** 2 + offset[:, 1] ** 2 + 1e-4)
        nearness = self.param("nearness", lambda _: (jnp.arange(heads) < views).astype(jnp.float32))
        logits = choose("heads", heads) - 4 * nearness[:, None, None] * distance[:, None] - 2 * GAIN * me[:, None]
        picked = (nn.softmax(logits, 2)[:, :, None] * offset[:, None]).sum(3)  # V H 2 n
        size = slots.shape[-1]
        return jnp.concatenate([picked.reshape(-1, size), mine.reshape(-1, size)]).T.reshape(*batch, -1)
