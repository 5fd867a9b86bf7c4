"""QMIX (Rashid et al., 2018): a network with non-negative weights mixes the agents' values into the team's.

Its weights are made from the global state, in every arm. It is used only in training: no agent acts on it.
"""

from typing import Any, NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from marl_vad.algorithms.execution import Execution
from marl_vad.algorithms.q_learning import VDN
from marl_vad.config.run import RunConfig
from marl_vad.config.settings import Width

MIXER = "mixer"
SMALL = nn.initializers.variance_scaling(0.01, "fan_in", "truncated_normal")


class Mixer(NamedTuple):
    """Two layers, for each state."""

    first: Float[Array, "*batch N E"]
    first_bias: Float[Array, "*batch E"]
    second: Float[Array, "*batch E"]
    second_bias: Float[Array, "*batch"]

    def __call__(self, values: Float[Array, "*batch N"]) -> Float[Array, "*batch"]:
        hidden = nn.elu((values[..., None] * self.first).sum(-2) + self.first_bias)
        return (hidden * self.second).sum(-1) + self.second_bias


class HyperNetworks(nn.Module):
    """The global state to a `Mixer`, which starts near the sum of the agents' values.

    From the usual first weights it would magnify their errors many times, and their networks would die to silence it.
    """

    num_agents: int
    mixer_width: int
    width: int

    @nn.compact
    def __call__(self, state: Float[Array, "*batch F"], available: None = None) -> Mixer:
        def dense(name: str, inputs: Array, outputs: int, start: float = 0.0) -> Array:
            return nn.Dense(outputs, kernel_init=SMALL, bias_init=nn.initializers.constant(start), name=name)(inputs)

        def two_layers(name: str, hidden: int, outputs: int, start: float = 0.0) -> Array:
            return dense(f"{name}_out", nn.relu(nn.Dense(hidden, name=name)(state)), outputs, start)

        even = self.mixer_width**-0.5
        first = two_layers("first", self.width, self.num_agents * self.mixer_width, even)
        return Mixer(
            jnp.abs(first.reshape(*state.shape[:-1], self.num_agents, self.mixer_width)),
            dense("first_bias", state, self.mixer_width),
            jnp.abs(two_layers("second", self.width, self.mixer_width, even)),
            two_layers("second_bias", self.mixer_width, 1)[..., 0],
        )


class QMIX(VDN):
    """Q-learning on a monotonic mix of the agents' values, by a mixer that sees state."""

    mixer_width: Width = 32
    """Of the mixer's hidden layer."""
    hypernetwork_width: Width = 64
    """Of the networks that make its weights."""

    settings_table = "qmix"

    def __init__(self, config: RunConfig, execution: Execution = Execution()) -> None:  # noqa: B008
        super().__init__(config, execution)
        agents = sum(len(group.agents) for group in self.team.values())
        self.learners[MIXER] = self.new_learner(HyperNetworks(agents, self.mixer_width, self.hypernetwork_width))

    @staticmethod
    def mix(outputs: dict[str, Any], values: Float[Array, "T B N"]) -> Float[Array, "T B"]:
        return outputs[MIXER](values)
