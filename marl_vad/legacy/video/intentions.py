"""A latent that lasts an episode: which other thing each slot is making for."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from marl_vad.encoders.layers import ABSENT, CHANGE_GAIN, MLP
from marl_vad.encoders.slot_attention import FEATURES, POSITION, VELOCITY, Slots
from marl_vad.legacy.video.context import Shapes

DOUBT = 0.1
"""The share of the prior that is spread evenly, so that a goal of a new kind can still be inferred."""
DEGREES, LEAST_SCALE = 4, 0.05
"""Of the Student's t that a change follows."""


class Intentions(nn.Module):
    """p(changes) = Σ_goal p(goal | first looks and distances) Π_t p(change_t | own motion and shape, the goal's place).

    A change is that of a slot's velocity and shape. The posterior at a frame reads only the changes up to that frame.
    """

    width: int

    @nn.compact
    def __call__(
        self, slots: Slots, shapes: Shapes, present: Bool[Array, "T B K"]
    ) -> tuple[Float[Array, "T B K 6"], Float[Array, "T-1 B K"]]:
        """Where each slot's goal lies from it, by the posterior, by looks alone and by chance; and its surprise."""
        slots, shapes = (jnp.where(present[..., None], x, 0) for x in (slots, shapes))
        others = present[..., None] & present[..., None, :] & ~jnp.eye(slots.shape[-2], dtype=bool)
        offsets = slots[..., None, :, POSITION] - slots[..., POSITION][..., None, :]
        own = jnp.concatenate([slots[..., VELOCITY], shapes[..., 1:]], -1)

        first_looks = jnp.take_along_axis(slots[..., FEATURES], present.argmax(0)[None, ..., None], 0)
        first_offsets = jnp.take_along_axis(offsets, others.argmax(0)[None, ..., None], 0)
        seeker, sought = (MLP((self.width,), self.width)(first_looks) for _ in range(2))
        appeal = seeker @ sought.mT / self.width**0.5
        liked, even = (nn.softmax(jnp.where(others, logits, ABSENT)) for logits in (appeal, 0.0))
        nearness = -nn.Dense(1)(seeker) * jnp.sqrt((first_offsets**2).sum(-1) + 1e-4)
        prior = jnp.where(others, jnp.log((1 - DOUBT) * liked + DOUBT * even + 1e-9) + nearness, ABSENT)

        counted = others[:-1] & present[1:, ..., None]
        evidence = jnp.where(counted, self._log_likelihood(own, offsets[:-1]), 0)
        posterior = nn.log_softmax(prior + jnp.concatenate([jnp.zeros_like(evidence[:1]), evidence.cumsum(0)]))
        expected = [((belief * others)[..., None] * offsets).sum(-2) for belief in (jnp.exp(posterior), liked, even)]
        return jnp.concatenate(expected, -1), -nn.logsumexp(posterior[:-1] + evidence, -1) * counted.any(-1)

    def _log_likelihood(
        self, own: Float[Array, "T B K F"], offsets: Float[Array, "T-1 B K K 2"]
    ) -> Float[Array, "T-1 B K K"]:
        """Up to a constant."""
        towards = offsets / jnp.sqrt((offsets**2).sum(-1, keepdims=True) + 0.1**2)
        hidden = nn.Dense(self.width)(own[:-1])[..., None, :]
        hidden += nn.Dense(self.width)(jnp.concatenate([offsets, towards], -1))
        mean, spread = jnp.split(MLP((self.width,), 2 * own.shape[-1])(nn.gelu(hidden)), 2, -1)
        scale = LEAST_SCALE + nn.softplus(spread)
        errors = (CHANGE_GAIN * jnp.diff(own, axis=0)[..., None, :] - mean) / scale
        return -(jnp.log(scale) + (DEGREES + 1) / 2 * jnp.log1p(errors**2 / DEGREES)).sum(-1)
