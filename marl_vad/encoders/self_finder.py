"""Which slot am I? The one whose motion my own actions explain."""

from dataclasses import replace

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from marl_vad.encoders.interface import Representation, restarted
from marl_vad.encoders.layers import InverseModel

DECAY = 0.8
"""Evidence fades by this each frame, as slots can trade places when lookalikes cross."""
DOUBT = 0.02
"""The chance that a transition shows nothing of the action, as in a collision."""


class SelfFinder(nn.Module):
    """An inverse model per slot, and a running sum of how well it has guessed the agent's own actions."""

    num_actions: int
    width: int = 32

    def setup(self) -> None:
        self.inverse_model = InverseModel(self.width, self.num_actions, difference=True)

    def __call__(
        self, seen: Representation, brought: Representation, first: Bool[Array, "T B"] | None
    ) -> Representation:
        """What `step` makes of `T B` frames, given what was brought to each."""
        assert seen.slots is not None and brought.slots is not None
        assert seen.actions is not None and brought.evidence is not None
        before, keep = jnp.concatenate([brought.slots[:1], seen.slots[:-1]]), None
        if first is not None:
            before, keep = (
                restarted(first, brought.slots, before),
                jnp.broadcast_to(~first[..., None], brought.evidence.shape),
            )
        guesses = self.inverse_model(before, seen.slots)
        fits = log_likelihood(guesses, seen.actions[..., 0, :])
        if first is not None:  # the sequence may begin in the middle of an episode
            fits = fits.at[0].add(DECAY * brought.evidence[0])
        return replace(seen, guesses=guesses, evidence=accumulate(fits, keep))

    def step(self, seen: Representation, brought: Representation) -> Representation:
        assert seen.slots is not None and brought.slots is not None
        assert seen.actions is not None and brought.evidence is not None
        guesses = self.inverse_model(brought.slots, seen.slots)
        evidence = DECAY * brought.evidence + log_likelihood(guesses, seen.actions[..., 0, :])
        return replace(seen, guesses=guesses, evidence=evidence)

    def guess(self, slots: Float[Array, "T B K D"]) -> Float[Array, "T-1 B K A"]:
        return self.inverse_model(slots[:-1], slots[1:])


def log_likelihood(guesses: Float[Array, "*batch K A"], actions: Float[Array, "*batch A"]) -> Float[Array, "*batch K"]:
    """Of a one-hot action under each slot's guess; 0 where the action is all zeros."""
    chances = (1 - DOUBT) * nn.softmax(guesses) + DOUBT / guesses.shape[-1]
    return (jnp.log(chances) * actions[..., None, :]).sum(-1)


def accumulate(fits: Float[Array, "T B K"], keep: Float[Array, "T B K"] | None = None) -> Float[Array, "T B K"]:
    """evidence_t = DECAY · keep_t · evidence_t-1 + fit_t."""

    def add(evidence: Array, row: tuple[Array, Array]) -> tuple[Array, Array]:
        evidence = DECAY * row[1] * evidence + row[0]
        return evidence, evidence

    return jax.lax.scan(add, jnp.zeros_like(fits[0]), (fits, jnp.ones_like(fits) if keep is None else keep))[1]
