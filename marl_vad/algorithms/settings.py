"""The table [ppo]. Q-learning has its first group too."""

from typing import Annotated

from pydantic import Field

from marl_vad.config.settings import Fraction, Positive, Settings, Weight


class ReturnConfig(Settings):
    """Returns and gradient steps, under any algorithm."""

    settings_table = "ppo"

    gamma: Fraction = 0.9
    """Discount."""
    bootstrap: bool = True
    """At the time limit, add the last observation's value to the target."""
    reward_shift: float = 0.0
    """Learning sees (reward + shift) * scale. Logged returns are always raw. Each task brings its own."""
    reward_scale: Positive = 1.0
    """See reward_shift."""
    anneal: bool = True
    """Lower the learning rate linearly to 0 over the run."""
    max_grad_norm: Positive = 0.5
    """An agent's policy, encoder and auxiliary loss are each clipped to this on their own."""


class PPOConfig(ReturnConfig):
    """PPO, the same for every agent."""

    learning_rate: Positive = 3e-3
    """Adam's rate at the start."""
    epochs: Annotated[int, Field(ge=1, le=1000)] = 2
    """Passes over each batch."""
    minibatches: Annotated[int, Field(ge=1, le=65_536)] = 4
    """Gradient steps in a pass. A minibatch is a set of whole episodes."""
    gae_lambda: Fraction = 0.8
    """GAE's lambda."""
    clip: Positive = 0.2
    """How far a probability ratio may move from 1."""
    clip_value: bool = False
    """Clip the value's change by the same amount."""
    value_weight: Weight = 0.5
    """Weight of the critic's loss."""
    entropy_weight: Weight = 0.03
    """Weight of the policy's entropy bonus."""

    traced_fields = ("learning_rate", "value_weight", "entropy_weight")
