"""Settings of L_VAD and its rivals."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from marl_vad.config.settings import Count, Fraction, Positive, Settings, Weight, Width


class VADConfig(Settings):
    """L_VAD: recon_weight * reconstruction - elbo_weight * (summed ELBO + entropy bonus)."""

    recon_weight: Weight = 1.0
    """The thesis's lambda_recon. At 0 there is no decoder."""
    elbo_weight: Weight = 0.3
    """The thesis's lambda_ELBO."""
    elbo_share: Fraction = 1.0
    """The share of the ELBO's gradient that goes on into the slots. L_VAD's own models get all of it."""
    kl_weight: Weight = 0.3
    """Weight of the KL inside the ELBO; 1 gives the true bound."""
    free_nats: Weight = 0.0
    """Free bits: a slot's KL costs nothing more below this."""
    self_weight: Weight = 1.0
    """Weight of the self term, in the vad-self arm only."""
    entropy_weight: Weight = 0.01
    """Bonus for the prior's entropy, against collapse to one code."""
    latent: Literal["discrete", "gaussian"] = "discrete"
    """The kind of latent action."""
    num_actions: Count = 5
    """How many discrete latent actions, or how many dimensions of a Gaussian one. In Overcooked vad-self has six."""
    scale: Positive = 0.15
    """Standard deviation of the next slot around its prediction."""
    robust: bool = True
    """Pass the prediction error through log(1 + x), so that a slot that jumps can't swamp the rest."""
    difference: bool = True
    """The inverse model reads the slot's change instead of the next slot."""
    conditional_prior: bool = True
    """The prior depends on the slot (eq. 3.6) instead of being one free vector (eq. 3.17)."""
    width: Width = 32
    """Width of the inverse and forward models."""
    forward_context: bool = False
    """The forward model reads each slot's context too, where a clip has one."""
    forward_gain: Positive = 1.0
    """Scales the change that the forward model predicts. A small one keeps a slot near what it decodes to."""
    transformer_layers: Annotated[int, Field(ge=0, le=16)] = 0
    """Layers of the forward model's transformer over all slots; at 0 an MLP predicts each slot alone."""
    transformer_heads: Count = 4
    """Its attention heads."""
    start_temperature: Positive = 1.0
    """Gumbel-Softmax temperature at the start of training."""
    end_temperature: Positive = 0.1
    """The temperature falls geometrically to this."""
    anneal_fraction: Annotated[float, Field(gt=0, le=1)] = 1.0
    """The share of training over which it falls."""

    traced_fields = ("recon_weight", "elbo_weight", "kl_weight", "self_weight", "entropy_weight")

    @model_validator(mode="after")
    def _heads_divide_width(self) -> Self:
        if self.transformer_layers and self.width % self.transformer_heads:
            raise ValueError("width must be a multiple of transformer_heads")
        return self


class RivalsConfig(Settings):
    """The rival losses. Their models are as large as L_VAD's."""

    recon_weight: Weight = 1.0
    """Weight of the recon arm's loss."""
    savi_weight: Weight = 0.1
    """Weight of the savi arm's loss."""
    spr_weight: Weight = 1.0
    """Weight of the spr arm's loss."""
    spr_steps: Count = 5
    """How many steps ahead SPR predicts."""
    spr_decay: Fraction = 0.99
    """Decay of SPR's target encoder, per gradient step."""
    inverse_weight: Weight = 0.1
    """Weight of the inverse arm's loss."""
    curl_weight: Weight = 1.0
    """Weight of the curl arm's loss."""
    curl_decay: Fraction = 0.95
    """Decay of CURL's key encoder, per gradient step."""
    drq_weight: Weight = 0.1
    """Weight of the drq arm's loss."""
    reward_weight: Weight = 1.0
    """Weight of the reward arm's loss."""

    traced_fields = tuple(f"{loss}_weight" for loss in ("recon", "savi", "spr", "inverse", "curl", "drq", "reward"))


class ImitationConfig(Settings):
    """Copying the other agents, in the arm state-imitator."""

    weight: Weight = 0.3
    """Its weight at the start of training."""
    until: Positive = 0.5
    """The share of training by which that has fallen, linearly, to 0."""

    traced_fields: ClassVar[tuple[str, ...]] = ("weight", "until")


class MirrorConfig(ImitationConfig):
    """Copying the other agents from pixels, in the arms vad-mirror and bco."""

    weight: Weight = 1.0
    """The weight of copying at the start of training."""
    until: Positive = 0.2
    """The share of training by which that has fallen, linearly, to 0."""
    recon_weight: Weight = 0.3
    """Weight of the recon arm's loss. At 0 there is no decoder."""
    motion_weight: Weight = 0.3
    """How hard vad-mirror's motion model trains the encoder, until then. At ten times this, the slots freeze."""
    teachers: Count = 2
    """The most slots to copy at once."""
    goal_memory: Fraction = 0.85
    """How much a teacher's next or last move says of its goal now; at 0, a goal lasts one step."""
    full_purpose: Positive = 0.3
    """Teachers are trusted in full once their actions are predicted this many nats better than by chance."""

    traced_fields = ("weight", "until", "recon_weight", "motion_weight", "goal_memory", "full_purpose")
