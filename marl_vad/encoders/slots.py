"""Frames to slots, carried from frame to frame (thesis, algorithm 1, lines 1 to 5)."""

from collections.abc import Callable
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.lax import stop_gradient
from jaxtyping import Array, Bool, Float, Int

from marl_vad.encoders.interface import Encoder, Representation
from marl_vad.encoders.slot_attention import FEATURES, VELOCITY, Attention, Slots, in_use, moved
from marl_vad.encoders.tokens import Tokens
from marl_vad.rendering.frames import Frames, batch_shape


class Layout(NamedTuple):
    num_slots: int
    slot_width: int
    flatten: bool = False
    """The policy reads the slots' features side by side, instead of their positions through the read-out."""
    first_iterations: int = 3
    """Of slot attention, on an episode's first frame."""
    iterations: int = 1
    """On each later frame."""


class RecurrentSlots(Encoder):
    """A CNN and slot attention, whose only memory is the last frame's slots. A subclass says which of each.

    A slot is its position (2), its velocity (2) and some learned features.
    Call it on a sequence to learn, and call `step` on one frame to act; both give the same slots.
    """

    @nn.nowrap
    def layout(self) -> Layout:
        raise NotImplementedError

    @nn.nowrap
    def layers(self) -> tuple[Any, Any]:
        """The CNN, which makes `Tokens`, and the attention."""
        raise NotImplementedError

    def setup(self) -> None:
        self.cnn, self.attention = self.layers()

    def __call__(
        self,
        frames: Frames,
        first: Bool[Array, "T B"] | None = None,
        previous: Float[Array, "B K D"] | None = None,
    ) -> Float[Array, "T B K D"]:
        """Encode `T B` frames.

        `first` marks the frames that begin an episode, where slots start afresh. `previous` is the slots
        of the frame before these; without it, the sequence begins an episode.
        """
        if len(batch_shape(frames)) != 2:
            raise ValueError(f"frames must have the axes T B H W 3; got {batch_shape(frames)} before H W 3")
        self._check(frames, first, previous, batch_shape(frames)[1:])
        tokens = self._tokens(frames)  # outside the time loop, where a CNN is fast
        if previous is None:
            previous = self._start(jax.tree.map(lambda x: x[0], tokens))

        def advance(module: RecurrentSlots, slots: Slots, inputs: tuple) -> tuple[Slots, tuple[Slots, ...]]:
            before = module._restart(slots, *inputs)
            guess = module._guess(before, inputs[0])
            slots = module._finish(before, guess, inputs[0])
            return slots, (before, guess, slots)

        scan = nn.scan(advance, variable_broadcast="params", split_rngs={"params": False})
        if self.attention.crosses_frames:
            return scan(self, previous, (tokens, first))[1][-1]
        # Light slots pass no gradient across frames: track them first, then differentiate all frames at once.
        _, (before, guess, _) = scan(self, *stop_gradient((previous, (tokens, first))))
        return self._finish(before, guess, tokens)

    def step(
        self,
        frames: Frames,
        first: Bool[Array, " B"] | None = None,
        previous: Float[Array, "B K D"] | None = None,
    ) -> Float[Array, "B K D"]:
        """Encode one frame per environment, given the last frame's slots."""
        self._check(frames, first, previous, batch_shape(frames))
        tokens = self._tokens(frames)
        before = self._start(tokens) if previous is None else self._restart(previous, tokens, first)
        return self._finish(before, self._guess(before, tokens), tokens)

    def start(self, frames: Frames) -> Float[Array, "B K D"]:
        """What to pass to `step` as `previous`, with these same frames, at the start of an episode."""
        return self._start(self._tokens(frames))

    def initial(self, frames: Frames) -> Representation:
        return Representation(slots=self.start(frames))

    def encode(self, frames: Frames, previous: Representation) -> Representation:
        return self._represent(self.step(frames, previous=previous.slots))

    def encode_sequence(
        self, frames: Frames, brought: Representation, first: Bool[Array, "T B"] | None
    ) -> Representation:
        assert brought.slots is not None
        if not self.attention.crosses_frames:  # then they need no loop
            return self._with_cells(self.step, frames, None, brought.slots)
        return self.represent(frames, first, None if first is None else brought.slots[0])

    def represent(
        self,
        frames: Frames,
        first: Bool[Array, "T B"] | None = None,
        previous: Float[Array, "B K D"] | None = None,
    ) -> Representation:
        """What a call gives, with the CNN's cells beside the slots. In a `Clip`, the cells term then trains them."""
        return self._with_cells(self, frames, first, previous)

    def masks(self, frames: Frames, slots: Slots) -> Float[Array, "*batch H W K"]:
        """The share of each pixel that each slot claims. Patches that the CNN skips belong to none."""
        attention, tokens = self.claims(frames, slots)
        return self.cnn.spread(attention * (tokens.weight > 0)[..., None, :], frames)

    def labels(self, frames: Frames, slots: Slots) -> Int[Array, "*batch H W"]:
        """The slot that claims most of each pixel; -1 for none."""
        attention, tokens = self.claims(frames, slots)
        numbers = (attention.argmax(-2) + 1.0) * (tokens.weight * attention.max(-2) > 0)
        return jnp.round(self.cnn.spread(numbers[..., None, :], frames)[..., 0]).astype(int) - 1

    def claims(self, frames: Frames, slots: Slots) -> tuple[Attention, Tokens]:
        """The share of each token that each slot claims, and the tokens."""
        tokens = self._tokens(frames)
        return self.attention.attend(slots, tokens)[1], tokens

    @nn.nowrap
    def empty(self, *batch: int) -> Float[Array, "*batch K D"]:
        """A placeholder for `previous`, for loops whose `first` is true on their first step."""
        return jnp.zeros((*batch, self.layout().num_slots, self.layout().slot_width + 4))

    def _represent(self, slots: Slots, cells: Any = None) -> Representation:
        features = slots[..., FEATURES].reshape(*slots.shape[:-2], -1) if self.layout().flatten else None
        return Representation(
            features, slots, present=None if self.attention.reach is None else in_use(slots), cells=cells
        )

    def _with_cells(self, encode: Callable[..., Slots], frames: Frames, *arguments: Array | None) -> Representation:
        cells = self.cnn.cells(frames) if hasattr(self.cnn, "cells") else None
        return self._represent(encode(frames if cells is None else cells, *arguments), cells)

    def _tokens(self, frames: Frames) -> Tokens:
        return self.attention.prepare(self.cnn(frames))

    def _start(self, tokens: Tokens) -> Slots:
        extra = self.layout().first_iterations - self.layout().iterations
        return self._settle(self.attention.start(tokens), tokens, extra)

    def _restart(self, previous: Slots, tokens: Tokens, first: Bool[Array, "*batch"] | None) -> Slots:
        if first is None:
            return previous
        return jnp.where(first[..., None, None], self._start(tokens), previous)

    def _guess(self, before: Slots, tokens: Tokens) -> Slots:
        """The slots ahead of a frame's last iteration."""
        guess = self._settle(self.attention.predict(before), tokens, self.layout().iterations - 1)
        return guess if self.attention.reach is None else self.attention.reseat(guess, tokens, self.attention.reach)

    def _finish(self, before: Slots, guess: Slots, tokens: Tokens) -> Slots:
        if not self.attention.crosses_frames:
            before, guess = stop_gradient((before, guess))
        slots = moved(before, self.attention.attend(guess, tokens)[0])
        if self.attention.reach is None:
            return slots
        return slots.at[..., VELOCITY].multiply((in_use(before) & in_use(slots))[..., None])

    def _settle(self, start: Slots, tokens: Tokens, iterations: int) -> Slots:
        """Iterations that pass their gradient straight through to `start` (thesis, section 3.4.2)."""
        if iterations <= 0:
            return start
        slots = start
        for _ in range(iterations):
            slots, _ = self.attention.attend(slots, tokens)
        return stop_gradient(slots) + (start - stop_gradient(start))

    @nn.nowrap
    def _check(self, frames: Frames, first: Array | None, previous: Array | None, envs: tuple[int, ...]) -> None:
        batch = batch_shape(frames)
        if first is not None and first.shape != batch:
            raise ValueError(f"first must have the frames' leading axes, {batch}; got shape {first.shape}")
        expected = (*envs, self.layout().num_slots, self.layout().slot_width + 4)
        if previous is not None and previous.shape != expected:
            raise ValueError(f"previous must have the axes B K D, {expected}; got shape {previous.shape}")
