"""Predicting several steps at once, so that a slot's context has a use for where the slot is going."""

import flax.linen as nn
import jax.numpy as jnp
from jax.lax import stop_gradient

from marl_vad.encoders.slot_attention import POSITION
from marl_vad.losses.interface import Clip, Scalar, masked_mean

SCALE = 0.1
"""Errors beyond this distance count only by their logarithm."""


class Foresight(nn.Module):
    """The summed error of a linear guess, from a slot's context, at how far it moves in 1 to `horizon` steps."""

    horizon: int

    @nn.compact
    def __call__(self, clip: Clip) -> Scalar:
        assert clip.context is not None
        position, real = stop_gradient(clip.slots[..., POSITION]), clip.real()
        guesses, total = nn.DenseGeneral((self.horizon, 2))(clip.context), jnp.zeros(())
        for steps in range(1, min(self.horizon + 1, len(position))):
            error = position[steps:] - position[:-steps] - guesses[:-steps, ..., steps - 1, :]
            total += masked_mean(jnp.log1p((error**2).sum(-1) / SCALE**2), real[steps:] & real[:-steps])
        return total
