"""Settings of training."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from marl_vad.config.networks import EncoderConfig, PolicyConfig, Precision
from marl_vad.config.scenarios import check_frames_serve
from marl_vad.config.settings import Fraction, Positive, Settings, Weight
from marl_vad.config.world import WorldConfig

Episodes = Annotated[int, Field(ge=1, le=2**30)]
Observes = Literal["state", "nothing", "pixels"]
OWN_ACTIONS_NEED_SLOTS = "policy.own_actions needs slots, and this encoder has none; try policy.past_actions"


class PPOConfig(Settings):
    """PPO, the same for every agent. VDN takes its discount, rewards, gradient clip and encoder's rate here."""

    learning_rate: Positive = 5e-3
    """Adam's rate at the start."""
    anneal: bool = True
    """Lower the rate linearly to 0 over the run."""
    encoder_rate: Weight = 0.3
    """The encoder's learning rate, as a multiple of the policy's."""
    encoder_share: Annotated[float, Field(gt=0, le=1)] = 0.25
    """The share of each minibatch's episodes that is replayed through the encoder, which trains it and any
    auxiliary loss. For the rest, the policy learns from the slots that it acted on."""
    loss_weight: Positive = 1.0
    """Multiplies the whole of any auxiliary loss."""
    loss_fade: Fraction = 0.0
    """The share of an auxiliary loss's weight that it loses, linearly, by the end of training."""
    epochs: Annotated[int, Field(ge=1, le=1000)] = 2
    """Passes over each batch."""
    minibatches: Annotated[int, Field(ge=1, le=65_536)] = 4
    """Gradient steps in a pass. A minibatch is a set of whole episodes."""
    gamma: Fraction = 0.9
    """Discount."""
    gae_lambda: Fraction = 0.8
    """GAE's lambda."""
    bootstrap: bool = True
    """At the time limit, add the last observation's value to the target."""
    clip: Positive = 0.2
    """How far a probability ratio may move from 1."""
    clip_value: bool = False
    """Clip the value's change by the same amount."""
    value_weight: Weight = 0.5
    """Weight of the critic's loss."""
    entropy_weight: Weight = 0.03
    """Weight of the policy's entropy bonus."""
    max_grad_norm: Positive = 0.5
    """An agent's policy, encoder and auxiliary loss are each clipped to this on their own."""
    reward_shift: float = 0.7
    """Learning sees (reward + shift) * scale. Logged returns are always raw."""
    reward_scale: Positive = 0.3
    """See reward_shift."""

    traced_fields = ("learning_rate", "encoder_rate", "loss_weight", "loss_fade", "value_weight", "entropy_weight")


class VDNSettings(Settings):
    """VDN."""

    learning_rate: Positive = 5e-3
    """Adam's rate at the start."""
    buffer_episodes: Annotated[int, Field(ge=1, le=2**20)] = 256
    """Episodes in the replay buffer, which always has room for one update's."""
    batch_episodes: Annotated[int, Field(ge=1, le=4096)] = 16
    """Episodes in a gradient step."""
    gradient_steps: Annotated[int, Field(ge=1, le=4096)] = 8
    """Gradient steps in an update."""
    td_lambda: Fraction = 0.8
    """The lambda of Peng's Q(lambda) targets."""
    target_rate: Annotated[float, Field(gt=0, le=1)] = 0.2
    """How far the target network moves toward the learned one in a gradient step."""
    final_epsilon: Fraction = 0.15
    """The chance of a random action, which falls to this from 1."""
    explore_fraction: Annotated[float, Field(gt=0, le=1)] = 0.1
    """The share of training over which it falls."""


class TrainConfig(WorldConfig):
    """All that the trainer needs, but for the arm and the seed."""

    total_steps: Annotated[int, Field(ge=1, le=10**12)] = 416_000
    """Environment transitions to train for, rounded up to whole updates."""
    num_envs: Episodes = 32
    """Environments in parallel. Each plays one episode per update, or rollout_length steps."""
    rollout_length: Annotated[int, Field(ge=2, le=10_000)] | None = None
    """Steps that each environment takes per update, going on where it stopped; a whole episode if left out."""
    eval_episodes: Annotated[int, Field(ge=1, le=2**20)] = 128
    """Episodes in an evaluation."""
    pixel_agents: Annotated[tuple[Annotated[int, Field(ge=0)], ...], Field(min_length=1)] = (0,)
    """The agents that the arm applies to. All others observe state."""
    state_reader: Literal["entities", "vector"] = "entities"
    """How the state arm reads state: true entities through the pixel agent's read-out, or as teammates do."""
    share_parameters: bool = False
    """Agents with the same kind of observation and action share one network."""
    precision: Precision = "float32"
    """Precision of the CNN, plain slots' tokens, the decoder, actors and critics. Parameters stay float32."""
    piece_size: Episodes | None = None
    """Most episodes that go through a network at once, which bounds memory and changes no result."""
    ppo: PPOConfig = PPOConfig()
    policy: PolicyConfig = PolicyConfig()
    encoder: EncoderConfig = EncoderConfig()

    @property
    def steps_per_update(self) -> int:
        return self.num_envs * self.rollout_steps

    @property
    def rollout_steps(self) -> int:
        return self.rollout_length or self.episode_length

    @property
    def minibatch_episodes(self) -> int:
        """How many of one agent's episodes, or rollouts, make a gradient step."""
        return self.num_envs // self.ppo.minibatches

    @property
    def num_updates(self) -> int:
        return -(-self.total_steps // self.steps_per_update)

    @model_validator(mode="after")
    def _batch_and_agents_fit(self) -> Self:
        if self.partners != "learn" and self.pixel_agents != (0,):
            raise ValueError("beside fixed partners only agent 0 learns, so pixel_agents must be 0")
        if max(self.pixel_agents) >= self.agent_count:
            raise ValueError(f"pixel_agents must be below num_agents ({self.agent_count}); agents count from 0")
        if self.num_updates * self.ppo.epochs * self.ppo.minibatches >= 2**31:
            raise ValueError("total_steps asks for 2**31 gradient steps or more")
        return self

    def check_pixels(self) -> None:
        """Refuse settings that a pixel agent can't train under."""
        if self.policy.own_actions and self.continuous:
            raise ValueError("policy.own_actions needs discrete actions")
        if self.policy.own_actions and self.encoder.kind == "cnn":
            raise ValueError(OWN_ACTIONS_NEED_SLOTS)
        if self.encoder.grouping == "learned":
            raise ValueError("only discover learns the grouping; --init-from takes such a run's CNN without this flag")
        if self.encoder.reads_lit_patches and not self.render.on_black:
            raise ValueError("the light and plain encoders need a black background; add --encoder.kind slots")
        for agent in self.pixel_agents:
            check_frames_serve(self.env, self.agent_count, agent)


class VideoTrainingConfig(Settings):
    """Training on video."""

    updates: Annotated[int, Field(ge=1, le=10**8)] = 1600
    """Gradient steps."""
    batch_size: Annotated[int, Field(ge=1, le=4096)] = 8
    """Clips of 16 frames in each."""
    learning_rate: Positive = 1e-2
    """Adam's rate at the start. It falls linearly to 0."""
    encoder_rate: Weight = 0.01
    """The encoder's rate, as a multiple of that."""
    max_grad_norm: Positive = 1.0
    """The encoder, the context and the loss's own models are each clipped to this on their own."""
