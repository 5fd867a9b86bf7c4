"""`cnn` and `slots`, called as JaxMARL's `ScannedRNN` is. Their convolutions are matrix products, so they are as fast
inside `lax.scan` as outside it.
"""

from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from marl_vad.agents.readout import SlotPooling
from marl_vad.encoders.attention import LearnedSlots
from marl_vad.encoders.convnet import ConvNet
from marl_vad.encoders.interface import Representation
from marl_vad.encoders.slot_attention import FEATURES
from marl_vad.portable.clipping import ENCODER
from marl_vad.portable.inputs import Pixels, sequence


class ScannedCNN(nn.Module):
    """`carry, seen = ScannedCNN()(carry, (frames, first))`. It keeps nothing, so any carry comes back as it was.

    `seen.features`, `T B F`, are for your RNN or policy, and `seen` itself is for a `Loss`.
    """

    @nn.compact
    def __call__(self, carry: Any, x: tuple[Pixels, ArrayLike]) -> tuple[Any, Representation]:
        return carry, ConvNet(name=ENCODER).encode(sequence(*x)[0], Representation())

    @staticmethod
    def initialize_carry(batch_size: int) -> Float[Array, "B 0"]:
        return jnp.zeros((batch_size, 0))


class ScannedSlots(nn.Module):
    """The same for learned slots, whose features are a read-out's. The carry is the last frame's slots, end to end.

    One of zeros starts them afresh, whatever the flag says.
    """

    num_slots: int = LearnedSlots.num_slots

    @nn.compact
    def __call__(
        self, carry: Float[Array, "B C"], x: tuple[Pixels, ArrayLike]
    ) -> tuple[Float[Array, "B C"], Representation]:
        frames, first = sequence(*x)
        if (shape := self.initialize_carry(first.shape[1], self.num_slots).shape) != jnp.shape(carry):
            raise ValueError(f"the carry needs the shape of initialize_carry's, {shape}; got {jnp.shape(carry)}")
        brought = Representation(slots=carry.reshape(1, len(carry), self.num_slots, -1))
        first = first.at[0].set(first[0] | ~carry.any(-1))
        slots = LearnedSlots(num_slots=self.num_slots, name=ENCODER).encode_sequence(frames, brought, first).as_slots()
        return slots[-1].reshape(carry.shape), Representation(SlotPooling()(slots), slots)

    @staticmethod
    def initialize_carry(batch_size: int, num_slots: int = LearnedSlots.num_slots) -> Float[Array, "B C"]:
        return jnp.zeros((batch_size, num_slots * (FEATURES.start + LearnedSlots.slot_width)))
