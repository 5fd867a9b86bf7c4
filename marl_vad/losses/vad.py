"""L_VAD, the Variational Agent Discovery objective (Muppidi, 2025, eq. 3.8)."""

from dataclasses import replace
from typing import Annotated, ClassVar, Literal, TypeAlias

import distrax
import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray
from pydantic import Field

from marl_vad.config.settings import Count, Fraction, Positive, Precision, Weight
from marl_vad.encoders.layers import InverseModel
from marl_vad.encoders.slot_attention import Slots
from marl_vad.losses.decoders import DecoderConfig, Decodes, make_decoder, reconstruction
from marl_vad.losses.elbo import transition_log_likelihood
from marl_vad.losses.interface import AuxiliaryLoss, Clip, LossOutput, Scalar, is_zero, masked_mean
from marl_vad.losses.latent_actions import ForwardSizes, InverseSizes, PolicyPrior, gumbel_softmax

LatentAction: TypeAlias = distrax.Categorical | distrax.MultivariateNormalDiag


class VADConfig(InverseSizes, ForwardSizes):
    """L_VAD: recon_weight * reconstruction - elbo_weight * (summed ELBO + entropy bonus)."""

    recon_weight: Weight = 1.0
    """The thesis's lambda_recon. At 0 there is no decoder."""
    present_share: Fraction = 0.0
    """The share of the reconstruction that is of a frame from its own slots, not from the predicted ones. Without
    any, a slot may sit beside its thing and leave the forward model to move it there."""
    elbo_weight: Weight = 0.3
    """The thesis's lambda_ELBO."""
    elbo_share: Fraction = 1.0
    """The share of the ELBO's gradient that goes on into the slots. L_VAD's own models get all of it."""
    kl_weight: Weight = 0.3
    """Weight of the KL inside the ELBO; 1 gives the true bound."""
    free_nats: Weight = 0.0
    """Free bits: a slot's KL costs nothing more below this."""
    entropy_weight: Weight = 0.01
    """Bonus for the prior's entropy, against collapse to one code."""
    latent: Literal["discrete", "gaussian"] = "discrete"
    """The kind of latent action."""
    num_actions: Count = 5
    """How many discrete latent actions, or how many dimensions of a Gaussian one."""
    scale: Positive = 0.15
    """Standard deviation of the next slot around its prediction."""
    robust: bool = True
    """Pass the prediction error through log(1 + x), so that a slot that jumps can't swamp the rest."""
    conditional_prior: bool = True
    """The prior depends on the slot (eq. 3.6) instead of being one free vector (eq. 3.17)."""
    start_temperature: Positive = 1.0
    """Gumbel-Softmax temperature at the start of training."""
    end_temperature: Positive = 0.1
    """The temperature falls geometrically to this."""
    anneal_fraction: Annotated[float, Field(gt=0, le=1)] = 1.0
    """The share of training over which it falls."""

    traced_fields = ("recon_weight", "elbo_weight", "kl_weight", "entropy_weight")


class VAD(Decodes, AuxiliaryLoss):
    """L_VAD: explains each slot's change by a latent action.

    It sees slots and frames: no true actions, no state.

    loss = recon_weight · reconstruction - elbo_weight · Σ_slots (ELBO + entropy_weight · H[prior]),
    averaged over the clip's transitions.
    """

    config: VADConfig = VADConfig()
    decoder_config: DecoderConfig = DecoderConfig()
    precision: Precision = "float32"

    needs_slots: ClassVar[bool] = True

    def setup(self) -> None:
        config = self.config
        outputs = config.num_actions * (1 if config.latent == "discrete" else 2)
        self.inverse_model = InverseModel(config.width, outputs, config.difference)
        self.policy_prior = PolicyPrior(outputs, config.conditional_prior)
        self.forward_model = config.forward_model()
        self.decoder = make_decoder(self.decoder_config, self.precision)

    def __call__(self, clip: Clip, key: PRNGKeyArray, progress: Scalar | float = 1.0) -> LossOutput:
        clip, config = clip.checked(), self.config
        pairs, temperature = clip.pairs(), self.temperature(progress)
        transitions, present = pairs.any(-1), None if clip.present is None else pairs

        def predict(clip: Clip) -> tuple[LatentAction, Float[Array, "T-1 B K D"]]:
            posterior = self.infer(clip)
            if isinstance(posterior, distrax.Categorical):
                actions = gumbel_softmax(key, posterior.logits, temperature)
            else:
                actions = posterior.sample(seed=key)
            return posterior, self.move(clip.slots[:-1], actions, clip.earlier_context(), present)

        damped = clip if config.elbo_share == 1 else _damped(clip, config.elbo_share)
        slots, next_slots = damped.slots[:-1], damped.slots[1:]
        (posterior, predicted), prior = predict(damped), self.prior(slots, clip.earlier_context())
        log_likelihood = transition_log_likelihood(next_slots, predicted, config.scale, config.robust)
        kl, entropy = posterior.kl_divergence(prior), prior.entropy()
        elbo = log_likelihood - config.kl_weight * (jnp.maximum(kl, config.free_nats) if config.free_nats else kl)
        bound = jnp.where(pairs, elbo + config.entropy_weight * entropy, 0).sum(-1)
        loss = -config.elbo_weight * masked_mean(bound, transitions)
        terms = {
            "elbo": masked_mean(elbo, pairs),
            "kl": masked_mean(kl, pairs),
            "prior_entropy": masked_mean(entropy, pairs),
            "slot_spread": _spread(jax.lax.stop_gradient(slots), pairs),
        }
        if isinstance(posterior, distrax.Categorical):
            usage = (posterior.probs * pairs[..., None]).sum((0, 1, 2)) + 1e-8
            terms["codes_in_use"] = jnp.exp(distrax.Categorical(probs=usage).entropy())
            terms["temperature"] = temperature
        if clip.frames is not None and not is_zero(config.recon_weight):
            drawn = predicted if config.elbo_share == 1 else predict(clip)[1]  # the same slots, undamped
            error, named = reconstruction(self.decoder, drawn, clip, present, transitions)
            if config.present_share:
                own, _ = reconstruction(self.decoder, clip.slots[1:], clip, present, transitions)
                error, named = error + config.present_share * (own - error), named | {"present_recon": own}
            loss, terms = loss + config.recon_weight * error, terms | named
        return loss, terms

    def infer(self, clip: Clip) -> LatentAction:
        """The posterior that the loss uses."""
        return self.posterior(clip.slots)

    def codes(self, clip: Clip) -> Int[Array, "T-1 B K"] | None:
        return self.infer(clip).mode() if self.config.latent == "discrete" else None

    def posterior(self, slots: Float[Array, "T B K D"]) -> LatentAction:
        """q(a | s_t, s_t+1) for each of the `T-1 B K` transitions."""
        return self._distribution(self.inverse_model(slots[:-1], slots[1:]))

    def prior(self, slots: Slots, context: Float[Array, "*batch K C"] | None = None) -> LatentAction:
        """p(a | s_t): each slot's policy."""
        inputs = slots if context is None else jnp.concatenate([slots, context], -1)
        return self._distribution(self.policy_prior(inputs))

    def predict(
        self, slots: Slots, context: Float[Array, "*batch K C"] | None, present: Bool[Array, "*batch K"] | None
    ) -> Slots:
        """The next slots, if each takes the action that its prior finds most likely."""
        actions = self.prior(slots, context).mode()
        if self.config.latent == "discrete":
            actions = jax.nn.one_hot(actions, self.config.num_actions)
        return self.move(slots, actions, context, present)

    def explanations(self, clip: Clip) -> Float[Array, "A T-1 B K"]:
        """The log-likelihood of each transition under each discrete action."""
        clip, config = clip.checked(), self.config
        slots, pairs = clip.slots[:-1], clip.pairs()
        predicted = [
            self.move(slots, jnp.broadcast_to(action, (*pairs.shape, len(action))), clip.earlier_context(), pairs)
            for action in jnp.eye(config.num_actions)
        ]
        return transition_log_likelihood(clip.slots[1:], jnp.stack(predicted), config.scale, config.robust)

    def temperature(self, progress: Scalar | float) -> Scalar:
        config = self.config
        annealed = jnp.clip(progress / config.anneal_fraction, 0, 1)
        return config.start_temperature * (config.end_temperature / config.start_temperature) ** annealed

    def move(
        self,
        slots: Slots,
        actions: Float[Array, "*batch K A"],
        context: Float[Array, "*batch K C"] | None,
        present: Bool[Array, "*batch K"] | None,
    ) -> Slots:
        """The next slots, under these actions."""
        return self.forward_model(slots, actions, present)

    def _distribution(self, outputs: Float[Array, "*batch K outputs"]) -> LatentAction:
        if self.config.latent == "discrete":
            return distrax.Categorical(logits=outputs)
        mean, spread = jnp.split(outputs, 2, -1)
        # The bounds keep the prior's entropy bonus from growing without limit.
        return distrax.MultivariateNormalDiag(mean, 0.01 + 2 * jax.nn.sigmoid(spread))


class ContextVAD(VAD):
    """L_VAD whose forward model reads each slot's context too."""

    def move(self, slots: Slots, actions: Array, context: Array | None, present: Array | None) -> Slots:
        assert context is not None
        return self.forward_model(slots, jnp.concatenate([actions, context], -1), present)


def _damped(clip: Clip, share: float) -> Clip:
    """The clip with only this share of a gradient going on into the slots, by any way."""
    slots, guesses = optax.scale_gradient((clip.slots, clip.guesses), share)
    # Guessing again from the damped slots leaves the inverse model itself its whole gradient.
    return replace(clip, slots=slots, guesses=guesses if clip.guess is None else clip.guess(slots))


def _spread(slots: Float[Array, "T B K D"], real: Array) -> Scalar:
    """The slots' standard deviation. It falls toward 0 if they collapse to a constant."""
    mean = (slots * real[..., None]).sum((0, 1, 2)) / jnp.maximum(real.sum(), 1)
    return jnp.sqrt(masked_mean(((slots - mean) ** 2).mean(-1), real))
