"""The usual auxiliary losses, on the same slots and with the same parts as L_VAD."""

import functools
from typing import Annotated, ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float, PRNGKeyArray
from pydantic import Field

from marl_vad.config.settings import Count, Fraction, Precision, Weight
from marl_vad.encoders.layers import ABSENT, MLP, InverseModel, Relations
from marl_vad.encoders.slot_attention import FEATURES, Slots
from marl_vad.losses.decoders import DecoderConfig, Decodes, make_decoder, reconstruction
from marl_vad.losses.interface import AuxiliaryLoss, Clip, LossOutput, Scalar, masked_mean
from marl_vad.losses.latent_actions import ForwardSizes, InverseSizes, ModelWidth
from marl_vad.losses.own_actions import own_action_error

BLOBS_OF_FEATURES = (10, 8)
"""How many, and how wide."""


class Rival(AuxiliaryLoss):
    weight: Weight = 1.0
    """Weight of this loss."""

    traced_fields = ("weight",)


class DecodingRival(Decodes, Rival):
    decoder_config: DecoderConfig = DecoderConfig()
    precision: Precision = "float32"

    prefers_slots: ClassVar[bool] = True

    @nn.nowrap
    def drawable(self, slots: Slots, clip: Clip, present: Array | None) -> tuple[Slots, Array | None]:
        """Slots for the decoder, and which are present. Of an encoder's features, a linear layer makes some."""
        if clip.representation is None or clip.representation.slots is not None:
            return slots, present
        count, width = BLOBS_OF_FEATURES
        blobs = nn.Dense(count * width, kernel_init=nn.initializers.normal(0.02), name="blobs")(slots[..., 0, :])
        return blobs.reshape(*slots.shape[:-2], count, width), None


class Reconstruction(DecodingRival):
    """This frame, from its own slots (Slot Attention: Locatello et al., 2020)."""

    settings_table = "recon"

    @nn.compact
    def __call__(self, clip: Clip, key: PRNGKeyArray, progress: Scalar | float = 1.0) -> LossOutput:
        clip = clip.checked()
        slots, present = self.drawable(clip.slots, clip, clip.present)
        decoder = make_decoder(self.decoder_config, self.precision)
        error, terms = reconstruction(decoder, slots, clip, present, clip.real().any(-1))
        return self.weight * error, terms


class NextFrame(DecodingRival):
    """The next frame, from slots moved on with no latent action (SAVi's predictor: Kipf et al., 2022)."""

    weight: Weight = 0.1
    """Weight of this loss."""
    sizes: ForwardSizes = ForwardSizes()

    settings_table = "savi"

    @nn.compact
    def __call__(self, clip: Clip, key: PRNGKeyArray, progress: Scalar | float = 1.0) -> LossOutput:
        clip = clip.checked()
        present = None if clip.present is None else clip.pairs()
        predicted = self.predict(clip.slots[:-1], clip.earlier_context(), present)
        predicted, present = self.drawable(predicted, clip, present)
        decoder = make_decoder(self.decoder_config, self.precision)
        error, terms = reconstruction(decoder, predicted, clip, present, clip.pairs().any(-1))
        return self.weight * error, terms

    @nn.compact
    def predict(
        self, slots: Slots, context: Float[Array, "*batch K C"] | None, present: Bool[Array, "*batch K"] | None
    ) -> Slots:
        """The next slots."""
        return self.sizes.forward_model()(slots, context, present)


class SelfPredictive(Rival):
    """SPR (Schwarzer et al., 2021), slot by slot, in its variant with dropout in place of augmentation.

    A transition model rolls the slots forward under the agent's own actions. Their projections must point
    the same way as those of a slowly moving copy of the encoder and the projection.
    """

    steps: Count = 5
    """How many steps ahead it predicts."""
    decay: Fraction = 0.99
    """Decay of its target encoder, per gradient step."""
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.5
    """The share of an encoder's features that is dropped before it predicts. A slot keeps its position and velocity."""
    own_projection: bool = False
    """Project flat features by a layer of its own too. SPR's projection is the first layer of the agent's head, which
    such features have passed; slots always get one."""
    sizes: ForwardSizes = ForwardSizes()

    settings_table = "spr"
    uses_actions: ClassVar[bool] = True

    @property
    def target_decay(self) -> float:
        return self.decay

    def setup(self) -> None:
        self.transition = self.sizes.forward_model()
        self.projection = MLP((), self.sizes.width)

    def targets(self, slots: Float[Array, "T B K D"]) -> Float[Array, "T B K P"]:
        return self._projected(slots)

    @nn.compact
    def __call__(self, clip: Clip, key: PRNGKeyArray, progress: Scalar | float = 1.0) -> LossOutput:
        clip = clip.checked()
        targets = jax.lax.stop_gradient(self.targets(clip.slots) if clip.targets is None else clip.targets)
        prediction = MLP((), targets.shape[-1], name="prediction")
        causes, known = clip.causes()
        pairs = clip.pairs() & known[..., None]
        actions = jnp.broadcast_to(causes[:, :, None], (*pairs.shape, causes.shape[-1]))
        slots, valid, distances = self._dropped(clip.slots, key), clip.real(), []
        for ahead in range(min(self.steps, len(pairs))):
            valid = valid[:-1] & pairs[ahead:]
            slots = self.transition(slots[:-1], actions[ahead:], None if clip.present is None else valid)
            guess = prediction(self._projected(slots))
            distance = optax.cosine_distance(guess, targets[ahead + 1 :], epsilon=1e-6)
            distances.append(masked_mean(distance, valid))
        total = functools.reduce(jnp.add, distances)
        return self.weight * total, {"cosine_distance": total / len(distances)}

    @nn.nowrap
    def _projected(self, slots: Slots) -> Float[Array, "*batch K P"]:
        return self.projection(slots) if self.own_projection or slots.shape[-2] > 1 else slots

    @nn.nowrap
    def _dropped(self, slots: Slots, key: PRNGKeyArray) -> Slots:
        if not self.dropout:
            return slots
        kept = jax.random.bernoulli(key, 1 - self.dropout, slots.shape) / (1 - self.dropout)
        return slots * (kept.at[..., : FEATURES.start].set(1) if slots.shape[-2] > 1 else kept)


class InverseDynamics(Rival):
    """The agent's own action, from its slots' change (the inverse model of Pathak et al., 2017).

    Every slot makes a guess, and a learned softmax over slots decides whose counts. If the agent has an
    inverse model of its own, the loss trains that one instead, by the same self term as `SelfVAD`.
    """

    weight: Weight = 0.1
    """Weight of this loss."""
    sizes: InverseSizes = InverseSizes()

    settings_table = "inverse"
    uses_actions: ClassVar[bool] = True

    @nn.compact
    def __call__(self, clip: Clip, key: PRNGKeyArray, progress: Scalar | float = 1.0) -> LossOutput:
        clip = clip.checked()
        error = self._error(clip) if clip.guesses is None else own_action_error(clip.guesses, clip)
        return self.weight * error, {"action_error": error}

    @nn.nowrap
    def _error(self, clip: Clip) -> Scalar:
        (actions, known), pairs = clip.causes(), clip.pairs()
        model = InverseModel(self.sizes.width, actions.shape[-1] + 1, self.sizes.difference)
        guesses, trust = jnp.split(model(clip.slots[:-1], clip.slots[1:]), [actions.shape[-1]], -1)
        guess = (nn.softmax(jnp.where(pairs[..., None], trust, ABSENT), -2) * guesses).sum(-2)
        error = optax.softmax_cross_entropy(guess, actions) if clip.discrete else optax.l2_loss(guess, actions).sum(-1)
        return masked_mean(error, known & pairs.any(-1))


class RewardPrediction(Rival):
    """A step's reward, from the frames before and after it, as in UNREAL (Jaderberg et al., 2017).

    The reward goes through sign(r) · log(1 + |r|), so that one weight serves games of any scale.
    """

    sizes: ModelWidth = ModelWidth()

    settings_table = "reward"
    uses_rewards: ClassVar[bool] = True

    @nn.compact
    def __call__(self, clip: Clip, key: PRNGKeyArray, progress: Scalar | float = 1.0) -> LossOutput:
        clip, width = clip.checked(), self.sizes.width
        if clip.rewards is None:
            raise ValueError("reward prediction needs the clip's rewards")
        has_features = clip.representation is not None and clip.representation.features is not None
        features = clip.features if has_features else Relations(width)(clip.slots, clip.present)
        guess = MLP((width,), 1)(jnp.concatenate([features[:-1], features[1:]], -1))[..., 0]
        rewards = jnp.sign(clip.rewards[:-1]) * jnp.log1p(jnp.abs(clip.rewards[:-1]))
        error = masked_mean(optax.l2_loss(guess, rewards), clip.pairs().any(-1))
        return self.weight * error, {"reward_error": error}
