"""Learning by watching: fit a goal-directed policy to the other agents, and train the actor toward it."""

from dataclasses import replace
from typing import ClassVar

import flax.linen as nn
import jax.numpy as jnp
from flax import struct
from jax.lax import stop_gradient
from jaxtyping import Array, Float, PRNGKeyArray

from marl_vad.config.settings import Count, Fraction, Positive, Precision, Settings, UsageError, Weight
from marl_vad.encoders.interface import Representation
from marl_vad.encoders.layers import ABSENT, InverseModel
from marl_vad.encoders.slot_attention import VELOCITY
from marl_vad.losses.decoders import DecoderConfig, Decodes, make_decoder, reconstruction
from marl_vad.losses.goals import GoalPolicy, closing_speed
from marl_vad.losses.interface import AuxiliaryLoss, Clip, LossOutput, Scalar, is_zero, masked_mean
from marl_vad.losses.latent_actions import InverseSizes, ModelWidth
from marl_vad.losses.own_actions import own_action_error
from marl_vad.losses.teachers import (
    Explanations,
    action_information,
    choose_teachers,
    over_episode,
    own_slot,
    when_chosen,
)

SLIP = 0.05
"""The chance that a teacher acts at random."""
GOAL_SHARPNESS, ACTION_SHARPNESS = 4.0, 2.0
"""The pupil follows the teachers' likeliest choices, not their whole spread: it multiplies their logits by these."""


class MirrorConfig(Settings):
    """Copying the other agents from pixels."""

    settings_table = "mirror"

    weight: Weight = 1.0
    """The weight of copying at the start of training."""
    until: Positive = 0.2
    """The share of training by which that has fallen, linearly, to 0."""
    recon_weight: Weight = 0.3
    """Weight of the recon arm's loss. At 0 there is no decoder."""
    teachers: Count = 2
    """The most slots to copy at once."""
    goal_memory: Fraction = 0.85
    """How much a teacher's next or last move says of its goal now; at 0, a goal lasts one step."""
    full_purpose: Positive = 0.3
    """Teachers are trusted in full once their actions are predicted this many nats better than by chance."""

    traced_fields = ("weight", "until", "recon_weight", "goal_memory", "full_purpose")


@struct.dataclass
class Lesson:
    """What the agent makes of the M slots that it watches."""

    me: Float[Array, "T B K"]
    teachers: Float[Array, "T B M K"]
    agency: Float[Array, "T B M"]
    """How far each counts; 0 where the clip doesn't show its action."""
    goals: Float[Array, "T B M K"]
    """The posterior of each one's goal."""
    target: Float[Array, "T B A"]
    """What they would do in the agent's place."""
    purpose: Scalar
    """How much better than chance the goal policy predicts their actions, in nats per step."""
    trust: Scalar
    """From 0, for agents who act at random, to 1."""
    errors: dict[str, Scalar]
    """Their sum trains the models."""


class Imitation(Decodes, AuxiliaryLoss):
    """All that `MirrorVAD` and `CloningFromObservation` share. A subclass says how moves reveal actions.

    loss = recon_weight · reconstruction + the lesson's errors + trust · copying_weight · cross-entropy(target, actor)
    """

    config: MirrorConfig = MirrorConfig()
    sizes: ModelWidth = ModelWidth()
    decoder_config: DecoderConfig = DecoderConfig()
    precision: Precision = "float32"

    needs_slots: ClassVar[bool] = True
    uses_actions: ClassVar[bool] = True
    uses_policy: ClassVar[bool] = True
    uses_batch: ClassVar[bool] = True

    @nn.compact
    def __call__(self, clip: Clip, key: PRNGKeyArray, progress: Scalar | float = 0.0) -> LossOutput:
        clip, config = clip.checked(), self.config
        batch = clip if clip.batch is None else clip.batch.checked()
        if batch.policy is None:
            raise ValueError("copying needs the clip's policy: a function from a Representation to a policy and value")
        if not clip.discrete:
            raise UsageError("copying the other agents needs discrete actions")
        lesson, seen = self.watch(batch), batch.representation or Representation(slots=batch.slots)
        surprise = cross_entropy(lesson.target, batch.policy(seen)[0].logits)
        copying_error = masked_mean(surprise[:-1], batch.pairs().any(-1))
        errors, trust = dict(lesson.errors), lesson.trust
        if clip.guess is not None:  # the agent looks for itself, by an inverse model of its own
            errors["finder_error"] = own_action_error(clip.guess(stop_gradient(batch.slots)), batch)
        loss = sum(errors.values(), trust * fading(config.weight, config.until, progress) * copying_error)
        terms = errors | {"copying_error": copying_error, "purpose": lesson.purpose, "trust": trust}
        if clip.frames is not None and not is_zero(config.recon_weight):
            decoder = make_decoder(self.decoder_config, self.precision)
            error, named = reconstruction(decoder, clip.slots, clip, clip.present, clip.real().any(-1))
            loss, terms = loss + config.recon_weight * error, terms | named
        return loss, terms

    @nn.compact
    def watch(self, clip: Clip) -> Lesson:
        """No gradient goes from it into the slots."""
        clip = replace(clip, slots=stop_gradient(clip.slots)).checked()
        velocity, num_actions = clip.slots[..., VELOCITY], clip.causes()[0].shape[-1]
        explanations = self.explain(velocity, num_actions)
        action_error, (chosen, known) = own_action_error(explanations, clip), when_chosen(explanations, clip)
        me, information = stop_gradient((own_slot(explanations, clip), action_information(chosen, known, clip)))
        teachers, agency = choose_teachers(information, me, self.config.teachers, clip)
        shown = (teachers * known[..., None, :]).sum(-1)
        weights, evidence = agency * shown, teachers @ chosen

        places = jnp.concatenate([me[..., None, :], teachers], -2)
        goals, actions = GoalPolicy(self.sizes.width, num_actions, name="prior")(places, clip)
        own_goal = nn.softmax(GOAL_SHARPNESS * goals[..., 0, :])
        target = (own_goal[..., None] * nn.softmax(ACTION_SHARPNESS * actions[..., 0, :, :])).sum(-2)

        prior, policy = goals[..., 1:, :], (1 - SLIP) * jnp.exp(actions[..., 1:, :, :]) + SLIP / num_actions
        fits = shown[..., None] * self.fit(policy, evidence[..., None, :])
        lasting = over_episode(fits + closing_speed(teachers, clip), clip, self.config.goal_memory)
        posterior = stop_gradient(nn.softmax(prior + lasting))
        predicted = (jnp.exp(prior)[..., None] * policy).sum(-2)
        purpose = jnp.log(num_actions * (predicted * nn.softmax(evidence)).sum(-1))

        def mean(values: Float[Array, "T B M"]) -> Scalar:
            return (weights * values).sum() / jnp.maximum(weights.sum(), 1)

        errors = {"action_error": action_error, "teacher_error": -mean((posterior * (prior + fits)).sum(-1))}
        errors |= self.own_errors(explanations, me, clip)
        target, purpose = stop_gradient((target, mean(purpose)))
        trust = jnp.clip(purpose / self.config.full_purpose, 0, 1)
        return Lesson(me, teachers, weights, posterior, target, purpose, trust, errors)

    @nn.nowrap
    def explain(self, velocity: Float[Array, "T B K 2"], num_actions: int) -> Explanations:
        """It gets no look: given one, a model learns moves for the agent's own, and labels the others' at chance."""
        raise NotImplementedError

    @nn.nowrap
    def fit(self, policy: Float[Array, "*batch A"], explanations: Float[Array, "*batch A"]) -> Float[Array, "*batch"]:
        """The log-likelihood of a teacher's move, if these were its chances of each action."""
        raise NotImplementedError

    @nn.nowrap
    def own_errors(self, explanations: Explanations, me: Float[Array, "T B K"], clip: Clip) -> dict[str, Scalar]:
        """What else the agent's own moves teach."""
        return {}


class CloningFromObservation(Imitation):
    """BCO (Torabi et al., 2018): an inverse model learns the agent's own actions, and labels the others' moves."""

    sizes: InverseSizes = InverseSizes()

    @nn.nowrap
    def explain(self, velocity: Float[Array, "T B K 2"], num_actions: int) -> Explanations:
        model = InverseModel(self.sizes.width, num_actions, self.sizes.difference, name="inverse_model")
        return model(velocity[:-1], velocity[1:])

    @nn.nowrap
    def fit(self, policy: Float[Array, "*batch A"], explanations: Float[Array, "*batch A"]) -> Float[Array, "*batch"]:
        return (stop_gradient(nn.softmax(explanations)) * jnp.log(policy)).sum(-1)


def cross_entropy(target: Float[Array, "*batch A"], log_policy: Float[Array, "*batch A"]) -> Float[Array, "*batch"]:
    """Over the actions that are available to the agent."""
    return -jnp.where(log_policy > ABSENT / 2, target * log_policy, 0).sum(-1)


def fading(weight: float, until: float, progress: Scalar | float) -> Scalar:
    """The weight, falling linearly to 0 by this share of training."""
    return weight * jnp.maximum(1 - progress / until, 0)
