"""Tying inferred actions to the agent's own: the self term, and L_VAD with it."""

from typing import Any, ClassVar

import distrax
import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from marl_vad.config.settings import Table, UsageError, Weight
from marl_vad.encoders.layers import ABSENT
from marl_vad.encoders.self_finder import accumulate, log_likelihood
from marl_vad.losses.interface import Clip, LossOutput, Scalar, masked_mean
from marl_vad.losses.vad import VAD, LatentAction


def own_action_error(guesses: Float[Array, "T-1 B K A"], clip: Clip) -> Scalar:
    """-log Σ_k me_k · q_k(my action), where me is a softmax of how well each slot has explained my earlier ones."""
    (actions, known), pairs = clip.causes(), clip.pairs()
    if not clip.discrete or actions.shape[-1] != guesses.shape[-1]:
        raise UsageError(f"the self term needs discrete actions, one-hot with the axes T B A, A = {guesses.shape[-1]}")
    valid = pairs & known[..., None]
    fits = jnp.where(valid, log_likelihood(guesses, actions), 0)
    earlier = jax.lax.stop_gradient(accumulate(fits, valid.astype(fits.dtype)) - fits)
    me = nn.log_softmax(jnp.where(valid, earlier, ABSENT))
    return masked_mean(-nn.logsumexp(me + fits, -1), valid.any(-1))


class SelfVAD(VAD):
    """L_VAD plus the self term, so that latent action n means the agent's action n, in every slot.

    If the agent has an inverse model of its own (`clip.guesses`), that one is L_VAD's too.
    """

    self_weight: Weight = 1.0
    """Weight of the self term."""

    settings_table, traced_fields = "vad", ("self_weight",)
    uses_actions: ClassVar[bool] = True

    @classmethod
    def settings(cls, task: Any, agent: int) -> Table:
        return {"vad": {"num_actions": task.num_actions(agent)}}

    def __call__(self, clip: Clip, key: PRNGKeyArray, progress: Scalar | float = 1.0) -> LossOutput:
        clip = clip.checked()
        posterior = self.infer(clip)
        if not isinstance(posterior, distrax.Categorical):
            raise UsageError("vad-self needs discrete latent actions")
        loss, terms = super().__call__(clip, key, progress)
        error = own_action_error(posterior.logits, clip)
        return loss + self.self_weight * error, terms | {"action_error": error}

    def infer(self, clip: Clip) -> LatentAction:
        return self.posterior(clip.slots) if clip.guesses is None else distrax.Categorical(logits=clip.guesses)
