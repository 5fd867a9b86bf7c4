"""Slot attention with learned queries, keys and update, on any feature map (Locatello et al., 2020).

One thing is built in: a slot has a place, and attends relative to it (Biza et al., 2023).
"""

import functools
from typing import Any, Literal, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float

from marl_vad.config.settings import Count, Fraction, Table, Width, merge
from marl_vad.encoders.convnet import PlaneDense, Planes, SmallCNN
from marl_vad.encoders.interface import Representation, restarted
from marl_vad.encoders.slot_attention import FEATURES, POSITION, Slots, join, moved
from marl_vad.rendering.frames import Frames, coordinates, frame_shape

Start = Literal["learned", "even"]
FIRST_ITERATIONS = {"learned": 3, "even": 5}
"""On an episode's first frame. A later frame has one."""
RECONSTRUCTION = 15.0
"""Its weight, in every loss that has one."""
ON_SLOTS: Table = {
    "vad": {"recon_weight": RECONSTRUCTION, "elbo_weight": 0.015},
    "mirror": {"recon_weight": RECONSTRUCTION},
    **{rival: {"weight": RECONSTRUCTION} for rival in ("recon", "savi")},
}
GATE_BIAS = -2.0
"""A slot starts out keeping most of its look from frame to frame."""
NARROWNESS = 8.0
"""The unit of a slot's learned narrowness, at which it starts by attending to about a quarter of the frame's side."""


class Tokens(NamedTuple):
    """A feature map's N cells."""

    keys: Float[Array, "*batch 4+D N"]
    """x, y, x² + y² and 1, which make a squared distance a product too; then the learned ones."""
    weight: Float[Array, "*batch N"]


class SlotAttention(nn.Module):
    """`T B` feature maps to slots, which are carried through time, with gradients across frames."""

    num_slots: int = 10
    width: int = 8
    """A slot's learned features. Its position and velocity add four numbers."""
    begins: Start = "learned"
    backward_share: float = 1.0

    def setup(self) -> None:
        drawn, is_even = nn.initializers.normal(0.5), self.begins == "even"
        self.first_look = self.param("first_look", drawn, (1 if is_even else self.num_slots, self.width))
        self.first_place = _spiral(self.num_slots) if is_even else self.param("first_place", drawn, (self.num_slots, 2))
        self.embed = PlaneDense(self.width + 3, blank=3 * is_even)
        self.query, self.update = nn.Dense(self.width + 1), nn.Dense(2 * self.width)

    def __call__(
        self,
        maps: Float[Array, "T B h w C"],
        first: Bool[Array, "T B"] | None = None,
        previous: Float[Array, "B K D"] | None = None,
    ) -> Float[Array, "T B K D"]:
        """`first` marks the frames that begin an episode. Without `previous` slots, so does frame 0."""
        if maps.ndim != 5:
            raise ValueError(f"feature maps must have the axes T B H W C; got shape {maps.shape}")
        return self.track(self.tokens(jnp.moveaxis(maps, -1, 0)), first, previous)

    def track(self, tokens: Tokens, first: Bool[Array, "T B"] | None, previous: Slots | None) -> Slots:
        """The same, from the maps' tokens."""
        if previous is None or self.is_initializing():
            opening = self.start(jax.tree.map(lambda x: x[0], tokens))
            previous = opening if previous is None else previous
        pure = functools.partial(self.clone(parent=None).apply, {"params": self.variables["params"]})

        @jax.checkpoint
        def restart(slots: Slots, tokens: Tokens, first: Array) -> Slots:
            return restarted(first, pure(tokens, method="start"), slots)

        def advance(slots: Any, row: tuple) -> tuple[Any, Any]:
            if row[1] is not None:  # most frames begin no episode, and are spared the first iterations
                slots = jax.lax.cond(row[1].any(), restart, lambda slots, *_: slots, slots, *row)
            return (pure(slots, row[0], method="step"),) * 2

        return jax.lax.scan(advance, previous, (tokens, first))[1]

    def tokens(self, planes: Planes) -> Tokens:
        """Each cell gives a key, how much it counts, and where within reach of its centre its content lies."""
        *_, height, width = planes.shape
        made = self.embed(planes.reshape(*planes.shape[:-2], -1))
        x, y = coordinates(height, width).reshape(-1, 2).T
        x, y = x + jnp.tanh(made[-2]) / width, y + jnp.tanh(made[-1]) / height
        keys = jnp.concatenate([jnp.stack([x, y, x**2 + y**2, jnp.ones_like(x)]), made[:-3]])
        return Tokens(jnp.moveaxis(keys, 0, -2), nn.softplus(4 * made[-3] - 2))

    def start(self, tokens: Tokens) -> Slots:
        """What to bring to a frame that begins an episode."""
        slots = join(self.first_place, jnp.broadcast_to(self.first_look, (self.num_slots, self.width)))
        slots = jnp.broadcast_to(slots, (*tokens.weight.shape[:-1], *slots.shape))
        for _ in range(FIRST_ITERATIONS[self.begins] - 1):
            slots = self.step(slots, tokens)
        return slots

    def step(self, slots: Slots, tokens: Tokens) -> Slots:
        """One iteration: each slot moves to the mean place of what it wins, and takes in its mean key."""
        slots = slots if self.backward_share == 1 else optax.scale_gradient(slots, self.backward_share)
        look, won = slots[..., FEATURES], self.claims(slots, tokens) * tokens.weight[..., None, :] + 1e-6
        place, _, mass, keys = jnp.split(won @ tokens.keys.mT, [2, 3, 4], -1)
        gate, new = jnp.split(self.update(jnp.concatenate([keys / mass, jnp.log1p(mass), look], -1)), 2, -1)
        return moved(slots, join(place / mass, look + nn.sigmoid(gate + GATE_BIAS) * (jnp.tanh(new) - look)))

    def claims(self, slots: Slots, tokens: Tokens) -> Float[Array, "*batch K N"]:
        """Each slot's share of each cell, by query · key less a learned multiple of their squared distance."""
        query, narrowness = jnp.split(self.query(slots[..., FEATURES]), [self.width], -1)
        place, gain = slots[..., POSITION], NARROWNESS * nn.softplus(narrowness + 1)
        near = [2 * gain * place, -gain, -gain * (place**2).sum(-1, keepdims=True)]
        return nn.softmax(jnp.concatenate([*near, query / self.width**0.5], -1) @ tokens.keys, -2)


def _spiral(count: int) -> Float[Array, "K 2"]:
    """Places that fill a disc evenly, each a golden angle on from the last."""
    number = jnp.arange(count)[:, None]
    return 0.95 * jnp.sqrt((number + 0.5) / count) * jnp.cos(2.39996 * number - jnp.array([0, jnp.pi / 2]))


class LearnedSlots(SmallCNN):
    """A small CNN, then slot attention whose queries, keys and update are learned."""

    num_slots: Count = 10
    """K."""
    slot_width: Width = 8
    """A slot's learned features. Its position and velocity add four numbers."""
    start: Start = "learned"
    """How slots begin an episode. learned: each has its own place and look. even: they are spread evenly and alike, so
    that none is kept for one kind of thing, and until they learn, all cells count the same."""
    backward_share: Fraction = 1.0
    """The share of a gradient that goes back through each iteration. With all of it, long clips can blow it up."""

    @classmethod
    def settings(cls, task: Any, agent: int) -> Table:
        own = {"ppo": {"encoder_rate": 1.2}, "policy": {"readout": "pooling", "own_actions": not task.shows_self}}
        return merge(super().settings(task, agent), ON_SLOTS, own)

    def setup(self) -> None:
        self.cnn = self.convolutions()
        self.attention = SlotAttention(self.num_slots, self.slot_width, self.start, self.backward_share)

    def initial(self, frames: Frames) -> Representation:
        return Representation(slots=self.attention.start(self._tokens(frames)))

    def encode(self, frames: Frames, previous: Representation) -> Representation:
        assert previous.slots is not None
        return Representation(slots=self.attention.step(previous.slots, self._tokens(frames)))

    def encode_sequence(
        self, frames: Frames, brought: Representation, first: Bool[Array, "T B"] | None
    ) -> Representation:
        assert brought.slots is not None
        previous = None if first is None else brought.slots[0]
        return Representation(slots=self.attention.track(self._tokens(frames), first, previous))

    def masks(self, frames: Frames, slots: Slots) -> Float[Array, "*batch H W K"]:
        """Each slot's share of each cell, as far as that cell counts."""
        tokens = self.attention.tokens(planes := self.cnn(frames))
        shares = self.attention.claims(slots, tokens) * (tokens.weight / tokens.weight.max())[..., None, :]
        cells = shares.mT.reshape(*planes.shape[1:], -1)
        return jax.image.resize(cells, (*cells.shape[:-3], *frame_shape(frames), self.num_slots), "nearest")

    def _tokens(self, frames: Frames) -> Tokens:
        return self.attention.tokens(self.cnn(frames))
