"""The rivals that learn from randomly shifted frames."""

from typing import Annotated, Any, ClassVar

import dm_pix
import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jax.lax import stop_gradient
from jaxtyping import Array, Float, PRNGKeyArray
from pydantic import Field

from marl_vad.config.settings import Fraction, Table, UsageError, Weight
from marl_vad.encoders.interface import Representation
from marl_vad.encoders.layers import ABSENT, Relations
from marl_vad.losses.interface import Clip, LossOutput, Scalar
from marl_vad.losses.latent_actions import ModelWidth
from marl_vad.losses.rivals import Rival
from marl_vad.rendering.frames import Frames, batch_shape, frame_shape, rearranged

SHIFTS_ACROSS = 16
"""A frame's side, in its largest shifts. DrQ shifts 84 pixels by 4."""


def shifted(frames: Frames, key: PRNGKeyArray, most: int) -> Frames:
    """Each environment's `T B` frames, all moved alike, so that motion is kept. The edge's pixels fill the gap."""
    height, width = frame_shape(frames)
    places = jnp.pad(jnp.arange(height * width).reshape(height, width), most, "edge")[None, ..., None]
    keys = jax.random.split(key, batch_shape(frames)[1])
    crops = jax.vmap(lambda key: dm_pix.random_crop(key, places, (1, height, width, 1)))(keys)
    return rearranged(frames, crops[:, 0, ..., 0])


class Shifting(Rival):
    shift: Annotated[int, Field(ge=1, le=64)] = 4
    """The most pixels by which a frame is shifted: a sixteenth of its side."""

    uses_encoder: ClassVar[bool] = True

    @classmethod
    def settings(cls, task: Any, agent: int) -> Table:
        return {cls.settings_table: {"shift": task.config.render.size // SHIFTS_ACROSS}}


class Contrastive(Shifting):
    """CURL (Srinivas et al., 2020): among frames of other episodes, find another shift of this one.

    The encoder makes the queries, its moving average makes the keys, and a bilinear product compares them.
    """

    decay: Fraction = 0.95
    """Decay of its key encoder, per gradient step."""
    episodes: Annotated[int, Field(ge=0, le=4096)] = 2
    """In its clip, from which the wrong answers come. At 0, all that are encoded again."""
    neighbours: bool = False
    """Count the other frames of its own episode as wrong answers too, though some look the same."""
    sizes: ModelWidth = ModelWidth()

    settings_table = "curl"

    @property
    def clip_episodes(self) -> int | None:  # type: ignore[override]
        return self.episodes or None

    @property
    def target_decay(self) -> float:
        return self.decay

    @nn.compact
    def __call__(self, clip: Clip, key: PRNGKeyArray, progress: Scalar | float = 1.0) -> LossOutput:
        if clip.encode is None or clip.encode_target is None or clip.frames is None:
            raise ValueError("curl needs the clip's frames, encode and encode_target")
        pool, (one, other) = Relations(self.sizes.width), jax.random.split(key)

        def vectors(seen: Representation) -> Float[Array, "n F"]:
            features = pool(seen.as_slots(), seen.present) if seen.features is None else seen.features
            return features.reshape(-1, features.shape[-1])

        queries = vectors(clip.encode(shifted(clip.frames, one, self.shift)))
        keys = stop_gradient(vectors(clip.encode_target(shifted(clip.frames, other, self.shift))))
        logits, places = nn.Dense(keys.shape[-1], use_bias=False)(queries) @ keys.T, jnp.arange(len(keys))
        if not (self.neighbours or self.is_initializing()):
            if (episodes := clip.slots.shape[1]) < 2:
                raise UsageError("curl needs at least two episodes in a gradient step; lower ppo.minibatches")
            apart = places[:, None] - places
            logits = jnp.where((apart % episodes == 0) & (apart != 0), ABSENT, logits)
        error = optax.softmax_cross_entropy_with_integer_labels(logits, places).mean()
        return self.weight * error, {"contrastive": error, "accuracy": (logits.argmax(-1) == places).mean()}


class ShiftInvariance(Shifting):
    """DrQ's shifts (Kostrikov et al., 2021), as DrAC (Raileanu et al., 2021) brings them to PPO.

    PPO's own ratio would be wrong on altered frames, so these terms hold the policy and the value on shifted
    frames to those on the true ones.
    """

    weight: Weight = 0.1
    """Weight of this loss."""

    settings_table = "drq"
    uses_policy: ClassVar[bool] = True

    def __call__(self, clip: Clip, key: PRNGKeyArray, progress: Scalar | float = 1.0) -> LossOutput:
        if clip.encode is None or clip.policy is None or clip.frames is None or clip.representation is None:
            raise ValueError("drq needs the clip's frames, representation, encode and policy")
        policy, value = jax.tree.map(stop_gradient, clip.policy(clip.representation))
        new_policy, new_value = clip.policy(clip.encode(shifted(clip.frames, key, self.shift)))
        divergence, error = policy.kl_divergence(new_policy).mean(), optax.l2_loss(new_value, value).mean()
        return self.weight * (divergence + error), {"policy_kl": divergence, "value_error": error}
