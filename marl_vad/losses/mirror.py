"""L_VAD as a mirror: one model explains the agent's own moves and the others', and its prior teaches the actor."""

from typing import Any, cast

import flax.linen as nn
import jax.numpy as jnp
from jax.lax import stop_gradient
from jaxtyping import Array, Float, PRNGKeyArray

from marl_vad.config.settings import Weight
from marl_vad.encoders.slot_attention import VELOCITY
from marl_vad.losses.imitation import Imitation, fading
from marl_vad.losses.interface import Clip, LossOutput, Scalar, masked_mean
from marl_vad.losses.teachers import Explanations

DEGREES_OF_FREEDOM = 4
FIRST_SCALE, LEAST_VARIANCE = 0.25, 1e-3
GAIN = 4.0
"""Lets the few weights reach their size within a hundred steps."""


class MotionModel(nn.Module):
    """log p(v_t+1 | a, v_t) for every action: a Student's t, whose mean is affine in v_t, and whose scale is learned.

    Its tails are heavy, so that a collision or a slot that jumps counts for little.
    """

    num_actions: int

    @nn.compact
    def __call__(self, velocity: Float[Array, "T B K 2"]) -> Explanations:
        change = GAIN * nn.Dense(2 * self.num_actions, kernel_init=nn.initializers.zeros)(velocity[:-1])
        error = jnp.diff(velocity, axis=0)[..., None, :] - change.reshape(*change.shape[:-1], -1, 2)
        scale = FIRST_SCALE * jnp.exp(GAIN * self.param("log_scale", nn.initializers.zeros, ()))
        variance = scale**2 + LEAST_VARIANCE
        tail = jnp.log1p((error**2).sum(-1) / (DEGREES_OF_FREEDOM * variance))
        return -(DEGREES_OF_FREEDOM + 2) / 2 * tail - jnp.log(2 * jnp.pi * variance)


class MirrorVAD(Imitation):
    """Infers the others' actions and goals, by the model that explains its own moves, and copies them.

    Their actions stay latent. With so few, the sum over them is exact, so there is no inverse model or KL:

    log p(v_t+1 | g, s_t) = log Σ_a π(a | g, s_t) · p(v_t+1 | a, v_t)

    The agent's own moves train the same motion model with their true actions, so latent action n means action n.
    """

    motion_weight: Weight = 0.3
    """How hard the motion model trains the encoder, while copying lasts. At ten times this, the slots freeze."""

    settings_table, traced_fields = "mirror", ("motion_weight",)

    def __call__(self, clip: Clip, key: PRNGKeyArray, progress: Scalar | float = 0.0) -> LossOutput:
        """Every slot should also move as some action would move it, which steadies the encoder's first positions.

        That term fades, as it would later smooth away the small moves that precision needs.
        """
        (loss, terms), clip = super().__call__(clip, key, progress), clip.checked()
        # Left to learn from things at rest, the model would narrow until it explained no agent.
        fixed: dict[str, Any] = {"params": stop_gradient(self.get_variable("params", "forward_model"))}
        num_actions = clip.causes()[0].shape[-1]
        explanations = MotionModel(num_actions, parent=None).apply(fixed, clip.slots[..., VELOCITY])
        jitter = -masked_mean(nn.logsumexp(cast(Explanations, explanations), -1, 1 / num_actions), clip.pairs())
        return loss + fading(self.motion_weight, self.config.until, progress) * jitter, terms | {"jitter": jitter}

    @nn.nowrap
    def explain(self, velocity: Float[Array, "T B K 2"], num_actions: int) -> Explanations:
        return MotionModel(num_actions, name="forward_model")(velocity)

    @nn.nowrap
    def fit(self, policy: Float[Array, "*batch A"], explanations: Float[Array, "*batch A"]) -> Float[Array, "*batch"]:
        return nn.logsumexp(jnp.log(policy) + explanations, -1)

    @nn.nowrap
    def own_errors(self, explanations: Explanations, me: Float[Array, "T B K"], clip: Clip) -> dict[str, Scalar]:
        actions, known = clip.causes()
        mine = (me[:-1] > 0) & clip.pairs() & known[..., None]
        return {"motion_error": -masked_mean((explanations * actions[..., None, :]).sum(-1), mine)}
