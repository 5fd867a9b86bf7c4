"""A privileged loss, which shows the most that modelling the other agents could give."""

from typing import ClassVar

import flax.linen as nn
import jax.numpy as jnp
import optax
from jaxtyping import PRNGKeyArray

from marl_vad.encoders.layers import MLP
from marl_vad.losses.interface import Clip, LossOutput, Scalar, masked_mean
from marl_vad.losses.latent_actions import ModelWidth
from marl_vad.losses.rivals import Rival


class OthersModel(Rival):
    """LIAM (Papoudakis et al., 2021): the other agents' true actions and observations, from what the agent has seen.

    It decodes them from all that the agent's head reads, so its gradient trains the encoder, read-out and memory.
    """

    sizes: ModelWidth = ModelWidth()

    settings_table = "liam"
    uses_others_actions: ClassVar[bool] = True
    uses_belief: ClassVar[bool] = True

    @nn.compact
    def __call__(self, clip: Clip, key: PRNGKeyArray, progress: Scalar | float = 1.0) -> LossOutput:
        if clip.belief is None or clip.others_actions is None or clip.others_observations is None:
            raise ValueError("liam needs the clip's belief, others_actions and others_observations")
        actions, observations = clip.others_actions, clip.others_observations
        count, width = actions.shape[2], actions.shape[-1] + observations.shape[-1]
        guesses = MLP((2 * self.sizes.width,), count * width)(clip.belief).reshape(*actions.shape[:-1], width)
        chosen, seen = jnp.split(guesses, [actions.shape[-1]], -1)
        surprise = (
            optax.softmax_cross_entropy(chosen, actions) if clip.discrete else optax.l2_loss(chosen, actions).sum(-1)
        )
        action_error = masked_mean(surprise[:-1].mean(-1), clip.pairs().any(-1))
        observation_error = optax.l2_loss(seen, observations).sum(-1).mean()
        terms = {"action_error": action_error, "observation_error": observation_error}
        return self.weight * (action_error + observation_error), terms
