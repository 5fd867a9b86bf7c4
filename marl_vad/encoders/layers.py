"""Small networks that encoders and losses both use."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from marl_vad.encoders.slot_attention import Slots

ABSENT = -1e9
"""The logit of a padded slot."""
CHANGE_GAIN = 4
"""A slot changes little in a step, so its change is scaled up to the size of its other numbers."""


class MLP(nn.Module):
    """GeLU layers of the given widths, then a linear one."""

    hidden: tuple[int, ...]
    outputs: int

    @nn.compact
    def __call__(self, inputs: Float[Array, "*batch F"]) -> Float[Array, "*batch outputs"]:
        hidden = inputs.reshape(-1, inputs.shape[-1])
        for width in self.hidden:
            hidden = nn.gelu(nn.Dense(width)(hidden))
        return nn.Dense(self.outputs)(hidden).reshape(*inputs.shape[:-1], -1)


class InverseModel(nn.Module):
    """q(a | s_t, s_t+1), eqs. 3.10 to 3.13."""

    width: int
    outputs: int
    difference: bool
    """Read s_t+1 - s_t in place of s_t+1, which steers the codes toward motion and away from position."""

    @nn.compact
    def __call__(self, slots: Slots, next_slots: Slots) -> Float[Array, "*batch K outputs"]:
        second = CHANGE_GAIN * (next_slots - slots) if self.difference else next_slots
        return MLP((self.width, self.width), self.outputs)(jnp.concatenate([slots, second], -1))


class Relations(nn.Module):
    """Slots in any order to one vector: an MLP's mean over all pairs of them (Santoro et al., 2017)."""

    width: int

    @nn.compact
    def __call__(self, slots: Slots, present: Bool[Array, "*batch K"] | None = None) -> Float[Array, "*batch width"]:
        one, other = jnp.split(nn.Dense(2 * self.width)(slots), 2, -1)
        pairs = nn.relu(one[..., :, None, :] + other[..., None, :, :])
        if present is not None:
            pairs *= (present[..., :, None] & present[..., None, :])[..., None]
        return nn.LayerNorm()(nn.Dense(self.width)(pairs.mean((-3, -2))))
