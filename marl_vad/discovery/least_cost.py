"""A goal-directed context: the move that costs a slot least, as the Bayesian observer assumes of an agent."""

import distrax
import flax.linen as nn
import jax.numpy as jnp
from jax.lax import stop_gradient
from jaxtyping import Array, Float

from marl_vad.encoders.layers import MLP
from marl_vad.encoders.slot_attention import FEATURES, POSITION, VELOCITY, VELOCITY_SCALE, Slots, moved
from marl_vad.losses.interface import Clip, Scalar, masked_mean
from marl_vad.losses.vad import VAD, LatentAction


class LeastCost(nn.Module):
    """The move m with the least |m|²/2 - pull · (m · toward) - m · Σ_j contact_j: effort, distance and contact.

    The goal is another slot, chosen by looks, and `toward` points at it. Each of the rest can push a slot to either
    side of that line, the harder the more of the picture it is. Which thing is a goal, the pull and the pushes are
    learned; that a slot with nothing in its way goes straight is not.
    """

    width: int

    @nn.compact
    def __call__(self, slots: Slots, amounts: Float[Array, "*batch K"]) -> Float[Array, "*batch K 2"]:
        """As a slot's next velocity."""
        velocity, others = slots[..., VELOCITY], amounts[..., None, :, None] * (1 - jnp.eye(slots.shape[-2])[..., None])
        offsets = slots[..., None, :, POSITION] - slots[..., POSITION][..., None, :]
        look = nn.gelu(nn.Dense(self.width)(slots[..., FEATURES]))
        pairs = nn.Dense(self.width)(look)[..., None, :] + nn.Dense(self.width)(look)[..., None, :, :]
        is_goal = nn.softmax(nn.Dense(1)(nn.relu(pairs)) + jnp.log(others + 1e-9), -2)
        way = (is_goal * offsets).sum(-2)
        distance = jnp.sqrt((way**2).sum(-1, keepdims=True) + 1e-3)
        toward = way / distance
        closing = (toward * velocity).sum(-1, keepdims=True)
        pull = MLP((self.width,), 1)(jnp.concatenate([look, 2 * distance, closing], -1))

        own = nn.Dense(self.width)(jnp.concatenate([velocity, 2 * way], -1))
        hidden = nn.relu(pairs + own[..., None, :] + nn.Dense(self.width)(3 * offsets))
        contact = (4 * others * (1 - is_goal) * nn.Dense(2, kernel_init=nn.initializers.zeros)(hidden)).sum(-2)
        return pull * toward + contact - toward * (contact * toward).sum(-1, keepdims=True)


class GoalDirectedVAD(VAD):
    """L_VAD whose latent action is a move, and whose prior expects the one that costs least."""

    def prior(self, slots: Slots, context: Float[Array, "*batch K 2"] | None = None) -> LatentAction:
        return distrax.MultivariateNormalDiag(context, super().prior(slots, context).stddev())

    def move(self, slots: Slots, actions: Array, context: Array | None, present: Array | None) -> Slots:
        after = super().move(slots, actions, context, present)
        return moved(slots, after.at[..., POSITION].set(slots[..., POSITION] + actions / VELOCITY_SCALE))


def move_error(clip: Clip) -> Scalar:
    """How far the moves in a clip's context are from those that its slots made."""
    misses = clip.earlier_context() - stop_gradient(clip.slots[1:, ..., VELOCITY])  # type: ignore[operator]
    return masked_mean(jnp.log1p((misses**2).sum(-1)), clip.pairs())
