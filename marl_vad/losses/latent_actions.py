"""The prior and the forward model of a slot's latent action (thesis, section 3.4.3)."""

from typing import Annotated, Self

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray
from pydantic import Field, model_validator

from marl_vad.config.settings import Count, Positive, Settings, Width
from marl_vad.encoders.layers import MLP
from marl_vad.encoders.slot_attention import Slots


class ModelWidth(Settings):
    """The size of L_VAD's models. Its rivals have these settings too, so that none has the larger models."""

    settings_table = "vad"

    width: Width = 32
    """Width of the inverse and forward models."""


class InverseSizes(ModelWidth):
    """Of an inverse model."""

    difference: bool = True
    """The inverse model reads the slot's change instead of the next slot."""


class ForwardSizes(ModelWidth):
    """Of a forward model."""

    forward_gain: Positive = 1.0
    """Scales the change that the forward model predicts. A small one keeps a slot near what it decodes to."""
    transformer_layers: Annotated[int, Field(ge=0, le=16)] = 0
    """Layers of the forward model's transformer over all slots; at 0 an MLP predicts each slot alone."""
    transformer_heads: Count = 4
    """Its attention heads."""

    @model_validator(mode="after")
    def _heads_divide_width(self) -> Self:
        if self.transformer_layers and self.width % self.transformer_heads:
            raise ValueError("width must be a multiple of transformer_heads")
        return self

    def forward_model(self) -> "ForwardModel":
        return ForwardModel(self.width, self.transformer_layers, self.transformer_heads, self.forward_gain)


class PolicyPrior(nn.Module):
    """p(a | s_t): a function of the slot as in eq. 3.6, or one free vector as in eq. 3.17."""

    outputs: int
    conditional: bool

    @nn.compact
    def __call__(self, slots: Slots) -> Float[Array, "*batch K outputs"]:
        if self.conditional:
            return nn.Dense(self.outputs, kernel_init=nn.initializers.zeros)(slots)
        free = self.param("free", nn.initializers.zeros, (self.outputs,))
        return jnp.broadcast_to(free, (*slots.shape[:-1], self.outputs))


class ForwardModel(nn.Module):
    """The mean of p(s_t+1 | a, s_t), eqs. 3.15 and 3.16, as a change to each slot.

    With `layers` of 0 each slot is predicted alone, by an MLP; otherwise by a pre-norm transformer over all.
    """

    width: int
    layers: int = 0
    heads: int = 4
    gain: float = 1.0
    """Scales the change."""

    @nn.compact
    def __call__(
        self,
        slots: Slots,
        actions: Float[Array, "*batch K A"] | None = None,
        present: Bool[Array, "*batch K"] | None = None,
    ) -> Slots:
        inputs = slots if actions is None else jnp.concatenate([actions, slots], -1)
        if not self.layers:
            return slots + self.gain * MLP((self.width,), slots.shape[-1])(inputs)
        mask = None if present is None else present[..., None, None, :]
        hidden = nn.Dense(self.width)(inputs)
        for _ in range(self.layers):
            hidden += nn.MultiHeadDotProductAttention(self.heads)(nn.LayerNorm()(hidden), mask=mask)
            hidden += MLP((2 * self.width,), self.width)(nn.LayerNorm()(hidden))
        return slots + self.gain * nn.Dense(slots.shape[-1], kernel_init=nn.initializers.normal(0.01))(hidden)


def gumbel_softmax(
    key: PRNGKeyArray, logits: Float[Array, "*batch A"], temperature: Float[Array, ""] | float
) -> Float[Array, "*batch A"]:
    """softmax((logits + g) / τ) with g ~ Gumbel(0, 1), eq. 3.14."""
    return nn.softmax((logits + jax.random.gumbel(key, logits.shape)) / temperature)
