"""What an encoder is given, and what it makes of it."""

from dataclasses import replace
from typing import Any, ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Float

from marl_vad.config.fields import Part
from marl_vad.config.settings import Table
from marl_vad.config.world import FrameConfig
from marl_vad.rendering.display import Form
from marl_vad.rendering.frames import Frames, batch_shape, coordinates, frame_shape

SPOT = 0.1
"""The radius of the spot that shows where a slot is, where a frame spans 2."""
ON_ANY_ENCODER: Table = {
    "decoder": {"kind": "paint"},
    "vad": {"present_share": 0.5, "forward_gain": 0.1, "recon_weight": 0.01, "elbo_weight": 1e-5},
    **{rival: {"weight": 0.01} for rival in ("recon", "savi")},
    "curl": {"episodes": 0},
}
"""The losses' settings, unless an encoder brings others. Reconstructing any harder slows a small CNN down."""

FeatureMap = Float[Array, "*batch h w C"]
"""Features for each cell of a grid that covers the frame, from its top left."""


@struct.dataclass
class Representation:
    """What an agent makes of a frame, or is told of the state.

    An encoder fills in `features`, `slots` or both. The actor and critic read the features if there are any, and
    otherwise the slots through `SlotReadout`.
    """

    features: Float[Array, "*batch F"] | None = None
    slots: Float[Array, "*batch K D"] | None = None
    """A vector per thing. The read-out and the decoders take its first numbers as a position (2) and a velocity (2)."""
    memory: Any = None
    """Any other arrays that the encoder wants back at the next frame."""
    present: Bool[Array, "*batch K"] | None = None
    """Which slots are in use, if not all."""
    cells: Any = None
    """The encoder's own `Cells`, for a decoder."""
    guesses: Float[Array, "*batch K A"] | None = None
    """The agent's part, if it looks for itself: for each slot, logits of the action that its last move shows."""
    evidence: Float[Array, "*batch K"] | None = None
    """Likewise: each slot's log-likelihood of being the agent."""
    actions: Float[Array, "*batch lag+1 A"] | None = None
    """The agent's latest actions, if it is given them: one-hot, oldest first, and zeros for any before the episode."""
    me: Float[Array, "*batch K"] | None = None
    """Only for true entities: which of them the agent is."""
    feature_map: FeatureMap | None = None
    """Beside features: a loss that needs slots finds its own in it."""

    def stored(self) -> "Representation":
        """Without what is too large to keep for each frame of a rollout, and only a loss reads."""
        return replace(self, cells=None, feature_map=None)

    def as_slots(self) -> Float[Array, "*batch K D"]:
        """The slots, or else the features as a single slot."""
        if self.slots is not None:
            return self.slots
        assert self.features is not None
        return self.features[..., None, :]


class Encoder(nn.Module, Part):
    """Frames to representations. A subclass writes `encode`, and `initial` too if it remembers anything."""

    form: ClassVar[Form] = "image"
    """The form in which it would like its frames. `as_images` turns any into floats of the axes `B H W 3`."""
    convolves: ClassVar[bool] = True
    """Whether it may call XLA's convolution, whose gradient a CPU must be spared inside a compiled loop."""
    heavy: ClassVar[bool] = False
    """Whether one episode's activations are as much as a CPU should hold at once."""

    @classmethod
    def settings(cls, task: Any, agent: int) -> Table:
        """The defaults that it brings to a run's other settings, for this agent of this task."""
        return ON_ANY_ENCODER

    @nn.nowrap
    def check(self, task: Any, frames: FrameConfig) -> None:
        """Raise a `UsageError` if it can't serve this task in these frames."""

    def initial(self, frames: Frames) -> Representation:
        """What to bring to these `B` frames, which begin their episodes."""
        return Representation()

    def encode(self, frames: Frames, previous: Representation) -> Representation:
        """One frame per environment, given what was made of the last."""
        raise NotImplementedError(f"{type(self).__name__} needs the method encode")

    def encode_sequence(
        self, frames: Frames, brought: Representation, first: Bool[Array, "T B"] | None
    ) -> Representation:
        """`T B` frames, to learn from. It must give what `encode` gives, and may be written to do so faster.

        `brought` is what `encode` was given with each frame when the agent acted. `first` marks the frames that
        begin an episode, and is None if each sequence is one whole episode.
        """
        previous = self.initial(jax.tree.map(lambda x: x[0], frames))
        if not jax.tree.leaves(previous):  # with no memory, time is just more batch
            flat = self.encode(jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:]), frames), previous)
            return jax.tree.map(lambda x: x.reshape(*batch_shape(frames), *x.shape[1:]), flat)
        if first is not None:
            previous = carried(jax.tree.map(lambda x: x[0], brought), like=previous)

        def advance(module: Encoder, previous: Representation, row: tuple) -> tuple[Representation, Representation]:
            if row[1] is not None:
                previous = restarted(row[1], module.initial(row[0]), previous)
            seen = module.encode(row[0], previous)
            return carried(seen, like=previous), seen

        scan = nn.scan(advance, variable_broadcast="params", split_rngs={"params": False})
        return scan(self, previous, (frames, first))[1]

    def masks(self, frames: Frames, slots: Float[Array, "*batch K D"]) -> Float[Array, "*batch H W K"]:
        """What `watch` shows of each slot, from 0 to 1: by default, a spot at its position."""
        offsets = coordinates(*frame_shape(frames))[..., None, :] - slots[..., None, None, :, :2]
        return jnp.exp(-(offsets**2).sum(-1) / (2 * SPOT**2))


def restarted(first: Bool[Array, "*batch"], fresh: Any, going: Any) -> Any:
    """Arrays of `fresh` where `first` is true, and of `going` elsewhere."""

    def choose(new: Array, old: Array) -> Array:
        return jnp.where(first.reshape(first.shape + (1,) * (old.ndim - first.ndim)), new, old)

    return jax.tree.map(choose, fresh, going)


def carried(seen: Representation, like: Representation) -> Representation:
    """The fields of `seen` that `like` has: an encoder gets back only what its `initial` gave."""
    return Representation(**{name: None if old is None else getattr(seen, name) for name, old in vars(like).items()})
