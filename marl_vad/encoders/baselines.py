"""The encoders that a reviewer expects beside slots: a Nature-style CNN, and a spatial softmax."""

from typing import Any, ClassVar

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from marl_vad.config.settings import Precision, Table, Width
from marl_vad.encoders.interface import Encoder, Representation, restarted
from marl_vad.encoders.patch_layers import PatchDense, PatchFeatures
from marl_vad.encoders.slot_attention import POSITION, VELOCITY, join, moved
from marl_vad.rendering.display import Form
from marl_vad.rendering.frames import PATCH, Frames, as_planes, coordinates, frame_shape


class OneFrameMemory(Encoder):
    """Reads each frame alone, and sets it beside what it made of the frame before."""

    cnn_width: Width = 16
    """Channels of the CNN."""
    precision: Precision = "float32"

    settings_table, convolves = "encoder", False

    form: ClassVar[Form] = "grid"

    def look(self, frames: Frames) -> Array:
        """What it makes of any batch of frames."""
        raise NotImplementedError

    def compare(self, before: Array, now: Array) -> Representation:
        raise NotImplementedError

    def initial(self, frames: Frames) -> Representation:
        return Representation(memory=self.look(frames))

    def encode(self, frames: Frames, previous: Representation) -> Representation:
        return self.compare(previous.memory, self.look(frames))

    def encode_sequence(
        self, frames: Frames, brought: Representation, first: Bool[Array, "T B"] | None
    ) -> Representation:
        now = self.look(frames)
        before = jnp.concatenate([now[:1] if first is None else brought.memory[:1], now[:-1]])
        return self.compare(before if first is None else restarted(first, now, before), now)


class NatureCNN(OneFrameMemory):
    """Three strided convolutions and a dense layer (Mnih et al., 2015), at half the width.

    In place of a stack of frames, the policy reads the features and their change (Shang et al., 2021).
    """

    feature_width: Width = 64
    """Features that it makes of one frame."""

    @classmethod
    def settings(cls, task: Any, agent: int) -> Table:
        return {"decoder": {"kind": "cells"}, "ppo": {"encoder_rate": 0.1, "encoder_share": 0.25}}

    @nn.compact
    def look(self, frames: Frames) -> Float[Array, "*batch F"]:
        shape, width = frame_shape(frames), self.cnn_width
        hidden = PatchFeatures(width, self.precision)(as_planes(frames), shape)
        batch = hidden.shape[:-2]
        hidden = jnp.swapaxes(hidden, -1, -2).reshape(-1, shape[0] // PATCH, shape[1] // PATCH, width)
        for _ in range(2):  # 2×2, of stride 2
            hidden = jnp.pad(hidden, [(0, 0), *((0, side % 2) for side in hidden.shape[1:3]), (0, 0)])
            count, rows, columns, channels = hidden.shape
            windows = hidden.reshape(count, rows // 2, 2, columns // 2, 2 * channels).swapaxes(2, 3)
            layer = nn.Dense(2 * width, kernel_init=nn.initializers.he_normal(), dtype=self.precision)
            hidden = nn.relu(layer(windows.reshape(-1, 4 * channels))).reshape(count, rows // 2, columns // 2, -1)
        features = nn.Dense(self.feature_width, dtype=self.precision)(hidden.reshape(*batch, -1))
        return nn.tanh(nn.LayerNorm()(features.astype(jnp.float32)))

    def compare(self, before: Array, now: Array) -> Representation:
        return Representation(features=jnp.concatenate([now, now - before], -1), memory=now)


class Keypoints(OneFrameMemory):
    """Spatial softmaxes (Levine et al., 2016), which serve as slots too.

    Each of a few anchors finds a place by its look, and around each, further
    keypoints find places by their look and their nearness.
    """

    slot_width: Width = 4
    """A slot's learned features. Its position and velocity add four numbers."""

    anchors: ClassVar[int] = 3
    neighbours: ClassVar[int] = 3
    sharpness: ClassVar[float] = 4.0
    """Scales the logits."""

    @classmethod
    def settings(cls, task: Any, agent: int) -> Table:
        return {
            "decoder": {"kind": "cells"},
            "ppo": {"encoder_rate": 1.0, "encoder_share": 0.25},
            "vad": {"elbo_share": 0.01, "forward_gain": 0.1},
            "policy": {"own_actions": not task.shows_self},
        }

    @nn.compact
    def look(self, frames: Frames) -> Float[Array, "*batch K D"]:
        shape, count = frame_shape(frames), self.anchors * (1 + self.neighbours)
        hidden = PatchFeatures(self.cnn_width, self.precision)(as_planes(frames), shape)
        logits = self.sharpness * PatchDense(count, self.precision)(hidden)
        places = coordinates(shape[0] // PATCH, shape[1] // PATCH).reshape(-1, 2)

        def expected(logits: Float[Array, "*batch k N"]) -> Float[Array, "*batch k 2"]:
            weights = nn.softmax(logits, -1)
            return (weights.reshape(-1, len(places)) @ places).reshape(*weights.shape[:-1], 2)

        anchors = expected(logits[..., : self.anchors, :])
        x, y = (anchors[..., axis, None] - places[:, axis] for axis in range(2))
        distance = jnp.tile(jnp.sqrt(x**2 + y**2 + 1e-4), (self.neighbours, 1))
        start = np.repeat(np.linspace(1, 0, self.neighbours, dtype=np.float32), self.anchors)[:, None]
        nearness = self.sharpness * self.param("nearness", lambda _: jnp.asarray(start))
        position = jnp.concatenate([anchors, expected(logits[..., self.anchors :, :] - nearness * distance)], -2)
        identity = self.param("identity", nn.initializers.normal(0.5), (count, self.slot_width))
        return join(position, jnp.broadcast_to(identity, (*position.shape[:-1], self.slot_width)))

    def compare(self, before: Array, now: Array) -> Representation:
        slots = moved(before, now)
        anchors = slots[..., : self.anchors, :]
        offsets = 2 * (slots[..., self.anchors :, POSITION] - jnp.tile(anchors[..., POSITION], (self.neighbours, 1)))
        parts = anchors[..., : VELOCITY.stop], offsets
        features = jnp.concatenate([part.reshape(*part.shape[:-2], -1) for part in parts], -1)
        return Representation(features, slots, now)
