"""Slots to one vector for an actor and a critic."""

import functools
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from marl_vad.config.agent import ReadoutConfig
from marl_vad.encoders.slot_attention import FEATURES, POSITION, VELOCITY, Slots

GAIN = 8.0
"""Scales the logits that choose slots by their features."""
LOOKS = 2
"""How many learned mixes of a slot's features a head of `SlotPooling` reports."""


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
        if self.config.readout_features:
            slots = slots[..., : FEATURES.start + self.config.readout_features]
        # With the batch last, as n, a CPU can vectorise over it.
        me, evidence = jax.tree.map(lambda x: x.reshape(-1, x.shape[-1]).T[None], (me, evidence))
        turned = slots.reshape(-1, *slots.shape[-2:]).transpose(2, 1, 0)
        parts = self.read(turned, me, 0 if evidence is None else evidence)
        return jnp.concatenate([part.reshape(-1, turned.shape[-1]) for part in parts]).T.reshape(*slots.shape[:-2], -1)

    @nn.nowrap
    def read(self, slots: Float[Array, "D K n"], me: Float[Array, "1 K n"] | None, evidence: Any) -> list[Array]:
        views, heads = self.config.readout_views, self.config.readout_heads

        def choose(name: str, count: int) -> Float[Array, "count K n"]:
            start = np.eye(views, len(slots) - FEATURES.start)[np.arange(count) % views]
            weights = self.param(name, lambda _: jnp.asarray(start, jnp.float32))
            return GAIN * jnp.tensordot(weights, slots[FEATURES], 1)

        me = nn.softmax(choose("views", views) + evidence, 1) if me is None else me
        mine = (me[:, None] * slots[: VELOCITY.stop]).sum(2)  # V 4 n
        offset = 2 * (slots[POSITION] - mine[:, POSITION, None])  # V 2 K n
        distance = jnp.sqrt(offset[:, 0] ** 2 + offset[:, 1] ** 2 + 1e-4)
        nearness = self.param("nearness", lambda _: (jnp.arange(heads) < views).astype(jnp.float32))
        logits = choose("heads", heads) - 4 * nearness[:, None, None] * distance[:, None] - 2 * GAIN * me[:, None]
        return [(nn.softmax(logits, 2)[:, :, None] * offset[:, None]).sum(3), mine]


class SlotPooling(SlotReadout):
    """Reads any number of slots from a few points of view, and starts out knowing nothing of them.

    One view is from the frame's centre, and each other is a softmax over slots. From each, attention heads pick slots
    by their features and nearness, and report where they lie; from the centre, their velocity and some features too.
    """

    @nn.nowrap
    def read(self, slots: Float[Array, "D K n"], me: Float[Array, "1 K n"] | None, evidence: Any) -> list[Array]:
        views, heads = self.config.readout_views, self.config.readout_heads

        def choose(name: str, count: int, gain: float = GAIN) -> Float[Array, "count K n"]:
            weights = self.param(name, nn.initializers.lecun_normal(), (len(slots) - FEATURES.start, count))
            return jnp.tensordot(gain * weights, slots[FEATURES], (0, 0))

        def pooled(weights: Float[Array, "H K n"], values: Float[Array, "C K n"]) -> Float[Array, "H C n"]:
            return functools.reduce(jnp.add, jnp.unstack(weights[:, None] * values, axis=2))

        choices, parts = choose("heads", heads), []
        nearness = 4 * self.param("nearness", nn.initializers.ones, (heads, 1, 1))
        places: list[Any] = [(0, 0)]
        if me is not None or views > 1:
            me = nn.softmax(choose("views", views - 1) + evidence, 1) if me is None else me
            parts.append(mine := pooled(me, slots[: VELOCITY.stop]))
            places += zip(mine[:, POSITION, None], 2 * GAIN * me, strict=True)
        for view, (place, own) in enumerate(places):
            offset = 2 * (slots[POSITION] - place)
            distance = jnp.sqrt(offset[0] ** 2 + offset[1] ** 2 + 1e-4)
            values = offset if view else jnp.concatenate([offset, slots[VELOCITY] / 2, choose("looks", LOOKS, 1)])
            parts.append(pooled(nn.softmax(choices - nearness * distance - own, 1), values))
        return parts


def make_readout(config: ReadoutConfig) -> SlotReadout:
    return SlotPooling(config) if config.readout == "pooling" else SlotReadout(config)
