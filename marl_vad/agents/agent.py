"""The one agent: encoder → read-out → memory → head, with one call to act and to learn.

Its batch axes are `B N`: environments, and the agents in each that share its weights. To act, T is 1.
"""

import math
from dataclasses import replace
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from flax import struct
from jaxtyping import Array, Bool, Float

from marl_vad.agents.heads import Available
from marl_vad.agents.memory import GRU
from marl_vad.agents.readout import SlotReadout
from marl_vad.config.settings import UsageError
from marl_vad.encoders.interface import Encoder, Representation, carried, restarted
from marl_vad.encoders.self_finder import SelfFinder
from marl_vad.rendering.frames import Frames

First = Bool[Array, " T *batch"] | None
"""Which steps begin an episode. None: only the one that `Agent.start` made the carry for."""


@struct.dataclass
class Carry:
    """What an agent brings to its next step."""

    seen: Representation | None
    """Whatever its encoder wants back."""
    memory: Float[Array, "*batch H"]
    """The GRU's. Without one, H is 0."""


@struct.dataclass
class Inputs:
    """All that an agent is given in `T *batch` steps."""

    observation: Frames | Representation
    """Frames for an encoder; otherwise state, as features or as slots."""
    actions: Float[Array, "T *batch count A"] | None = None
    """Its own latest ones."""
    available: Available = None
    acted: tuple[Representation, Representation] | None = None
    """To learn: what the encoder was brought in each step when the agent acted, and what it saw. No step then waits
    for the one before, and the frames need cover only the episodes that are encoded again."""


@struct.dataclass
class Step:
    """What an agent makes of them."""

    outputs: Any
    """Its head's."""
    seen: Representation
    belief: Float[Array, "T *batch F"]
    """All that its head reads."""
    brought: Representation | None = None
    """To its encoder, in each step."""
    encoded: Representation | None = None
    """When it learns: `seen` for the episodes that have frames, with all of its gradient."""


class Agent(nn.Module):
    heads: Any
    """The algorithm's, from features and a mask of available actions to whatever it learns from."""
    memory: GRU | None = None
    readout: SlotReadout | None = None
    encoder: Encoder | None = None
    finder: SelfFinder | None = None
    """With it, the agent looks for the slot that its own actions move."""
    encoder_share: float = 1.0

    def __call__(self, carry: Carry, inputs: Inputs, first: First) -> tuple[Carry, Step]:
        brought, seen, encoded = self.perceive(carry, inputs, first)
        memory, belief = self.believe(carry.memory, seen, inputs.available, first)
        kept = None if carry.seen is None else carried(rows(seen, -1), like=carry.seen)
        return Carry(kept, memory), Step(self.heads(belief, inputs.available), seen, belief, brought, encoded)

    def start(self, observation: Frames | Representation, batch: tuple[int, ...]) -> Carry:
        """What to bring to these observations, which begin their episodes."""
        memory = jnp.zeros((*batch, 0 if self.memory is None else self.memory.width))
        if self.encoder is None:
            return Carry(None, memory)
        return Carry(_split(self._initial(merged(observation, len(batch), 0)), batch, 0), memory)

    def perceive(
        self, carry: Carry, inputs: Inputs, first: First
    ) -> tuple[Representation | None, Representation, Representation | None]:
        """`Step`'s brought, seen and encoded."""
        if isinstance(inputs.observation, Representation):
            return None, replace(inputs.observation, actions=inputs.actions), None
        batch = carry.memory.shape[:-1]
        frames, actions, first, acted = merged((inputs.observation, inputs.actions, first, inputs.acted), len(batch))
        if acted is None:
            scan = nn.scan(Agent._encode_step, variable_broadcast="params", split_rngs={"params": False})
            brought, seen = scan(self, merged(carry.seen, len(batch), 0), (frames, actions, first))[1]
            return _split((brought, seen, None), batch)
        drawn = jax.tree.leaves(frames)[0].shape[1]
        encoded = self._encode_again(frames, *leading((acted[0], actions, first), drawn))
        # Scaled up, the gradient from the episodes that are encoded again stands for that of all.
        fresh = math.ceil(batch[0] * self.encoder_share)

        def mixed(new: Array, old: Array) -> Array:
            new = new[:, : fresh * math.prod(batch[1:])]
            new = optax.scale_gradient(new, batch[0] / fresh) if jnp.issubdtype(new.dtype, jnp.floating) else new
            return jnp.concatenate([new, old[:, new.shape[1] :]], 1)

        return _split((acted[0], jax.tree.map(mixed, encoded.stored(), acted[1]), encoded), batch)

    def decide(self, memory: Float[Array, "*batch H"], seen: Representation, available: Available, first: First) -> Any:
        """The head's outputs in each of `T *batch` steps."""
        return self.heads(self.believe(memory, seen, available, first)[1], available)

    def believe(
        self, memory: Float[Array, "*batch H"], seen: Representation, available: Available, first: First
    ) -> tuple[Float[Array, "*batch H"], Float[Array, "T *batch F"]]:
        """The memory after those steps, and what the head reads in each: the present, and the memory beside it."""
        if seen.features is None:
            assert self.readout is not None
            parts = [self.readout(seen.as_slots(), seen.me, seen.evidence)]
        else:
            parts = [seen.features, *([] if seen.evidence is None else [nn.softmax(seen.evidence)])]
        parts += [x.reshape(*parts[0].shape[:-1], -1) for x in (seen.actions, available) if x is not None]
        features = jnp.concatenate(parts, -1)
        if self.memory is not None:
            memories = self.memory(memory, features, first)
            memory, features = memories[-1], jnp.concatenate([features, memories], -1)
        return memory, features

    def _initial(self, frames: Frames) -> Representation:
        assert self.encoder is not None
        start = self.encoder.initial(frames)
        if self.finder is None:
            return start
        slots = self.encoder.encode(frames, start).slots if start.slots is None else start.slots
        if slots is None:
            raise UsageError("policy.own_actions needs slots, and this encoder has none; try policy.past_actions")
        return replace(start, slots=slots, evidence=jnp.zeros(slots.shape[:-1]))

    def _encode_step(self, brought: Representation, row: tuple) -> tuple[Representation, tuple]:
        assert self.encoder is not None
        frames, actions, first = row
        brought = brought if first is None else restarted(first, self._initial(frames), brought)
        seen = replace(self.encoder.encode(frames, brought).stored(), actions=actions)
        seen = seen if self.finder is None else self.finder.step(seen, brought)
        return carried(seen, like=brought), (brought, seen)

    def _encode_again(
        self, frames: Frames, brought: Representation, actions: Array | None, first: First
    ) -> Representation:
        assert self.encoder is not None
        seen = replace(self.encoder.encode_sequence(frames, brought, first), actions=actions)
        return seen if self.finder is None else self.finder(seen, brought, first)


def rows(tree: Any, index: Any) -> Any:
    return jax.tree.map(lambda x: x[index], tree)


def leading(tree: Any, count: int | None) -> Any:
    """The first of its episodes, which are its second axis."""
    return jax.tree.map(lambda x: x[:, :count], tree)


def merged(tree: Any, axes: int, after: int = 1) -> Any:
    """With so many batch axes as one. An episode's agents then lie side by side."""

    def merge(x: Array) -> Array:
        return x.reshape(*x.shape[:after], math.prod(x.shape[after : after + axes]), *x.shape[after + axes :])

    return jax.tree.map(merge, tree)


def _split(tree: Any, batch: tuple[int, ...], after: int = 1) -> Any:
    def split(x: Array) -> Array:
        return x.reshape(*x.shape[:after], x.shape[after] // math.prod(batch[1:]), *batch[1:], *x.shape[after + 1 :])

    return jax.tree.map(split, tree)
