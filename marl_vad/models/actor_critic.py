"""The actor and critic, and the three ways an agent can feed them: a vector, true entities, or frames."""

from typing import Any, TypeAlias

import distrax
import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from marl_vad.frames import Frames
from marl_vad.models.config import PolicyConfig, Precision
from marl_vad.models.encoder import SlotEncoder
from marl_vad.models.readout import SlotReadout
from marl_vad.models.slot_attention import Slots

Policy: TypeAlias = distrax.Categorical | distrax.MultivariateNormalDiag
Outputs = tuple[Policy, Float[Array, "*batch"]]
"""The policy and the value."""


class ActorCritic(nn.Module):
    """Two hidden layers each, initialised as in JaxMARL's IPPO."""

    config: PolicyConfig
    num_actions: int
    continuous: bool = False
    precision: Precision = "float32"

    @nn.compact
    def __call__(self, inputs: Float[Array, "*batch F"]) -> Outputs:
        activation = {"relu": nn.relu, "tanh": nn.tanh}[self.config.activation]

        def dense(width: int, gain: float, name: str) -> nn.Dense:
            return nn.Dense(width, kernel_init=nn.initializers.orthogonal(gain), dtype=self.precision, name=name)

        def trunk(name: str) -> Array:
            hidden = inputs.reshape(-1, inputs.shape[-1])
            for layer in range(2):
                hidden = activation(dense(self.config.width, 2**0.5, f"{name}_{layer}")(hidden))
            return hidden

        hidden = trunk("actor")
        logits = dense(self.num_actions, 0.01, "actor_out")(hidden).astype(jnp.float32)
        value = dense(1, 1.0, "critic_out")(hidden if self.config.shared_trunk else trunk("critic"))
        logits, value = logits.reshape(*inputs.shape[:-1], -1), value.reshape(inputs.shape[:-1])
        if not self.continuous:
            return distrax.Categorical(logits=logits), value.astype(jnp.float32)
        spread = jnp.exp(self.param("log_std", nn.initializers.zeros, (self.num_actions,)))
        policy = distrax.MultivariateNormalDiag(logits, jnp.broadcast_to(spread, logits.shape))
        return policy, value.astype(jnp.float32)

    @nn.nowrap
    def noise(self, key: PRNGKeyArray, steps: int) -> Float[Array, "steps A"]:
        """An episode's randomness for `sample`. Drawing it at once keeps the generator out of the time loop."""
        return (jax.random.normal if self.continuous else jax.random.gumbel)(key, (steps, self.num_actions))

    @nn.nowrap
    def sample(self, policy: Policy, noise: Float[Array, "*batch A"]) -> Array:
        if isinstance(policy, distrax.Categorical):
            return jnp.argmax(policy.logits + noise, -1)
        return policy.mean() + policy.stddev() * noise


class Agent(nn.Module):
    """An agent that reads a vector and remembers nothing. Subclasses read other things."""

    heads: ActorCritic

    def start(self, observation: Any) -> Slots | None:
        """The memory with which an episode begins."""
        return None

    def step(self, observation: Any, memory: Slots | None) -> tuple[Outputs, Slots | None]:
        """Act on one observation per environment."""
        return self(observation)

    def __call__(self, observations: Any) -> tuple[Outputs, Slots | None]:
        """Replay whole episodes, time first. Also returns the slots, if the agent makes any."""
        return self.heads(observations), None


class EntityAgent(Agent):
    """The pixel agent's read-out on the true entities: the ceiling for any encoder."""

    readout: SlotReadout

    def __call__(self, observations: tuple[Slots, Float[Array, "*batch K"]]) -> tuple[Outputs, None]:
        return self.heads(self.readout(*observations)), None


class PixelAgent(Agent):
    """An agent that sees frames and nothing else."""

    readout: SlotReadout
    encoder: SlotEncoder

    def start(self, observation: Frames) -> Slots:
        return self.encoder.start(observation)

    def step(self, observation: Frames, memory: Slots | None) -> tuple[Outputs, Slots]:
        slots = self.encoder.step(observation, previous=memory)
        return self.decide(slots), slots

    def __call__(self, observations: Frames) -> tuple[Outputs, Slots]:
        slots = self.encoder(observations)
        return self.decide(slots), slots

    def replay(self, observations: Frames, memories: Slots) -> Slots:
        """The slots of whole episodes under the current parameters, given the memories of their rollout."""
        if self.encoder.config.attention == "light":  # no gradient crosses frames, so they need no loop
            return self.encoder.step(observations, previous=memories)
        return self.encoder(observations)

    def decide(self, slots: Slots) -> Outputs:
        return self.heads(self.readout(slots))
