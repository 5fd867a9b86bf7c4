"""What a slot leaves out: the shape of its thing, and what surrounds it."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from marl_vad.encoders.layers import ABSENT, MLP
from marl_vad.encoders.slot_attention import FEATURES, POSITION, Attention, Slots
from marl_vad.encoders.tokens import Tokens

Shapes = Float[Array, "*batch K 5"]


def shapes(attention: Attention, tokens: Tokens) -> Shapes:
    """Moments of what each slot claims, about its centroid: its size, its stretch (2) and where it points (2)."""
    won = attention * tokens.weight[..., None, :]
    won /= won.sum(-1, keepdims=True) + 1e-6
    x, y = (
        z[..., None, :] - (won * z[..., None, :]).sum(-1, keepdims=True) for z in jnp.unstack(tokens.position, axis=-2)
    )
    size2 = (won * (x**2 + y**2)).sum(-1) + 1e-4
    stretch = [2 * (won * term).sum(-1) / size2 for term in (x**2 - y**2, 2 * x * y)]
    # Re and Im of z³ tell which way a triangle points, which its lower moments barely do.
    point = [2 * (won * term).sum(-1) / size2**1.5 for term in (x * (x**2 - 3 * y**2), y * (3 * x**2 - y**2))]
    return jnp.stack([jnp.log(size2 / 0.004), *stretch, *point], -1)


class SlotContext(nn.Module):
    """Features for each slot, from its own motion and looks and from the other slots that it attends to.

    It reads where things are relative to each other, never where they are in the frame.
    """

    width: int
    heads: int = 4
    additive: bool = False
    """Sum what the others say, each by its extent, instead of attending. A thing then fades out as it shrinks."""

    @nn.compact
    def __call__(self, slots: Slots, shapes: Shapes, present: Bool[Array, "*batch K"]) -> Float[Array, "*batch K C"]:
        own = jnp.where(present[..., None], jnp.concatenate([slots[..., POSITION.stop :], shapes], -1), 0)
        offsets = slots[..., None, :, POSITION] - slots[..., POSITION][..., None, :]
        distance = jnp.sqrt((offsets**2).sum(-1) + 1e-4)
        others = present[..., None, :] & ~jnp.eye(slots.shape[-2], dtype=bool)
        hidden = MLP((self.width,), self.width)(own)
        if self.additive:
            looks = jnp.broadcast_to(slots[..., None, :, FEATURES], (*others.shape, slots[..., FEATURES].shape[-1]))
            said = MLP((self.width,), self.width)(
                jnp.where(others[..., None], jnp.concatenate([offsets, looks], -1), 0)
            )
            extent = others * jnp.exp(shapes[..., None, :, 0] / 2)
            return nn.gelu(
                MLP((self.width,), self.width)(jnp.concatenate([hidden, (extent[..., None] * said).sum(-2)], -1))
            )
        query, key = (nn.DenseGeneral((self.heads, 8))(hidden) for _ in range(2))
        nearness = self.param("nearness", lambda _: jnp.linspace(0.0, 1.0, self.heads))
        logits = (
            jnp.einsum("...ihc,...jhc->...hij", query, key) - 6 * nearness[:, None, None] * distance[..., None, :, :]
        )
        weights = nn.softmax(jnp.where(others[..., None, :, :], logits, ABSENT), -1) * others[..., None, :, :]
        where = 3 * jnp.einsum("...hij,...ijc->...ihc", weights, offsets)
        what = jnp.einsum("...hij,...jhc->...ihc", weights, nn.DenseGeneral((self.heads, 4))(hidden))
        seen = jnp.concatenate([where, what], -1).reshape(*hidden.shape[:-1], -1)
        return nn.gelu(MLP((self.width,), self.width)(jnp.concatenate([hidden, seen], -1)))
