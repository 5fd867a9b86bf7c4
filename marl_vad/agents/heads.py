"""The last layers of an agent. Each algorithm chooses its head."""

from typing import NamedTuple, TypeAlias

import distrax
import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from marl_vad.config.agent import PolicyConfig
from marl_vad.config.settings import Precision
from marl_vad.encoders.layers import ABSENT

Policy: TypeAlias = distrax.Categorical | distrax.MultivariateNormalDiag
Available = Bool[Array, "*batch A"] | None
HIDDEN_GAIN, ACTOR_GAIN = 2**0.5, 0.01
"""Of the orthogonal first weights."""


class Outputs(NamedTuple):
    policy: Policy
    value: Float[Array, "*batch"]
    """0 for an agent whose algorithm has a central critic."""


class QValues(NamedTuple):
    q: Float[Array, "*batch A"]
    """`ABSENT` for an action that isn't available."""
    value: Float[Array, "*batch"]

    @property
    def policy(self) -> distrax.Categorical:
        """Boltzmann's, for exploring and for a loss that trains the policy."""
        return distrax.Categorical(logits=self.q)


class ActorCritic(nn.Module):
    """Two hidden layers each, initialised as in JaxMARL's IPPO."""

    config: PolicyConfig
    num_actions: int
    continuous: bool = False
    precision: Precision = "float32"
    has_critic: bool = True
    shared_trunk: bool = False

    @nn.compact
    def __call__(self, inputs: Float[Array, "*batch F"], available: Available = None) -> Outputs | QValues:
        hidden = _trunk(inputs, self.config, self.precision, "actor")
        scores = _dense(self.num_actions, ACTOR_GAIN, self.precision, "actor_out")(hidden).astype(jnp.float32)
        scores, value = scores.reshape(*inputs.shape[:-1], -1), jnp.zeros(inputs.shape[:-1])
        if self.has_critic:
            hidden = hidden if self.shared_trunk else _trunk(inputs, self.config, self.precision, "critic")
            value = _dense(1, 1.0, self.precision, "critic_out")(hidden).reshape(inputs.shape[:-1])
        return self.outputs(scores, value.astype(jnp.float32), available)

    @nn.nowrap
    def outputs(
        self, scores: Float[Array, "*batch A"], value: Float[Array, "*batch"], available: Available
    ) -> Outputs | QValues:
        if not self.continuous:
            return Outputs(distrax.Categorical(logits=masked(scores, available)), value)
        spread = jnp.exp(self.param("log_std", nn.initializers.zeros, (self.num_actions,)))
        return Outputs(distrax.MultivariateNormalDiag(scores, jnp.broadcast_to(spread, scores.shape)), value)

    @nn.nowrap
    def noise(self, key: PRNGKeyArray, steps: int) -> Float[Array, "steps A"]:
        """An episode's randomness for `sample`. Drawing it at once keeps the generator out of the time loop."""
        return (jax.random.normal if self.continuous else jax.random.gumbel)(key, (steps, self.num_actions))

    @nn.nowrap
    def sample(self, policy: Policy, noise: Float[Array, "*batch A"]) -> Array:
        if isinstance(policy, distrax.Categorical):
            return jnp.argmax(policy.logits + noise, -1)
        return policy.mean() + policy.stddev() * noise


class DuelingQ(ActorCritic):
    """Q = V + A - mean(A) (Wang et al., 2016): the critic gives V, and the actor the advantages A."""

    @nn.nowrap
    def outputs(self, scores: Float[Array, "*batch A"], value: Float[Array, "*batch"], available: Available) -> QValues:
        return QValues(masked(value[..., None] + scores - scores.mean(-1, keepdims=True), available), value)


class CentralCritic(nn.Module):
    """Every agent's value, from every agent's state observation."""

    config: PolicyConfig
    num_agents: int
    precision: Precision = "float32"

    @nn.compact
    def __call__(
        self, inputs: Float[Array, "*batch F"], available: None = None
    ) -> tuple[None, Float[Array, "*batch N"]]:
        values = _dense(self.num_agents, 1.0, self.precision, "critic_out")(
            _trunk(inputs, self.config, self.precision, "critic")
        )
        return None, values.reshape(*inputs.shape[:-1], -1).astype(jnp.float32)


def masked(scores: Float[Array, "*batch A"], available: Available) -> Float[Array, "*batch A"]:
    return scores if available is None else jnp.where(available, scores, ABSENT)


def _trunk(
    inputs: Float[Array, "*batch F"], config: PolicyConfig, precision: Precision, name: str
) -> Float[Array, "n W"]:
    activation, hidden = {"relu": nn.relu, "tanh": nn.tanh}[config.activation], inputs.reshape(-1, inputs.shape[-1])
    for layer in range(2):
        hidden = activation(_dense(config.width, HIDDEN_GAIN, precision, f"{name}_{layer}")(hidden))
    return hidden


def _dense(width: int, gain: float, precision: Precision, name: str) -> nn.Dense:
    return nn.Dense(width, kernel_init=nn.initializers.orthogonal(gain), dtype=precision, name=name)
