"""What a rollout leaves to learn from.

T steps give T+1 rows. An episode's last observation is a row of its own, whose action is never played, and
the next row begins a new episode. So the value of a state in which time ran out is there to bootstrap from.
"""

from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Float

from marl_vad.agents.agent import Carry
from marl_vad.agents.heads import Available
from marl_vad.encoders.interface import Representation
from marl_vad.rendering.backgrounds import Backdrop


@struct.dataclass
class Experience:
    """The side of the agents that share a learner, in `T+1 *batch` rows. The batch is `B N`, or those as one axis."""

    actions: Any
    """With a last axis of numbers, if they are continuous."""
    rewards: Float[Array, " T *batch"]
    """For each row's action, with any bonus of the task's."""
    first: Bool[Array, " T+1 *batch"]
    """The row begins an episode."""
    last: Bool[Array, " T+1 *batch"]
    """It is an episode's last, so its action wasn't played."""
    terminated: Bool[Array, " T+1 *batch"]
    """It is the last because the game is over, not because time ran out."""
    records: Any = None
    """The observations, or what it takes to draw them."""
    past_actions: Float[Array, "T+1 *batch count A"] | None = None
    available: Available = None
    carries: Carry | None = None
    """What the agents brought to each row."""
    seen: Representation | None = None
    """What their encoder made of it."""
    log_probs: Any = None
    values: Any = None
    raw_rewards: Float[Array, " T *batch"] | None = None
    others_actions: Float[Array, "T+1 *batch N-1 A"] | None = None
    """Only for a privileged loss."""
    others_observations: Float[Array, "T+1 *batch N-1 F"] | None = None
    """Likewise."""
    others_views: Representation | None = None
    """Likewise: what an agent on state would be given in each other's place."""

    @property
    def played(self) -> Bool[Array, " T *batch"]:
        """The rows that are transitions."""
        return ~self.last[:-1]


@struct.dataclass
class Episodes:
    """`T+1 B` rows of the game, with each learner's side of them."""

    sides: dict[str, Experience]
    """By the learner's name, with the batch axes `B N`."""
    actions: tuple[Array, ...]
    """Every agent's, scripted ones too."""
    rewards: Float[Array, "T B N"]
    """Raw."""
    bonus: Float[Array, "T B N"] | None
    first: Bool[Array, "T+1 B"]
    last: Bool[Array, "T+1 B"]
    terminated: Bool[Array, "T+1 B"]
    states: Any
    """The simulator's. For scoring, central critics and replay: no agent is given them."""
    backdrop: Backdrop | None

    @property
    def shaped_rewards(self) -> Float[Array, "T B N"]:
        return self.rewards if self.bonus is None else self.rewards + self.bonus

    def central(self, task: Any) -> Experience:
        """The side of a network that reads the global state. Its rewards have an axis of agents."""
        records = Representation(features=jax.vmap(jax.vmap(task.global_state))(self.states))
        nothing = Carry(None, jnp.zeros((*self.first.shape, 0)))
        return Experience(None, self.shaped_rewards, self.first, self.last, self.terminated, records, carries=nothing)


def as_vectors(actions: Array, count: int, continuous: bool) -> Array:
    """Actions as a network or a loss is given them."""
    return jnp.clip(actions, -1, 1) if continuous else jax.nn.one_hot(actions, count)
