"""Any flax module from images to a feature map, features or slots, as an encoder."""

import flax.linen as nn
import jax.numpy as jnp

from marl_vad.config.fields import field_values
from marl_vad.config.parts import ENCODERS
from marl_vad.config.run import RunConfig
from marl_vad.config.settings import UsageError
from marl_vad.encoders.convnet import Flattened
from marl_vad.encoders.interface import Encoder, Representation
from marl_vad.rendering.frames import Frames, as_images


class PlainModule(Encoder):
    """Wraps a module from `B H W 3` floats to a `B h w C` feature map, `B F` features or `B K D` slots."""

    network: nn.Module

    @nn.compact
    def encode(self, frames: Frames, previous: Representation) -> Representation:
        images = as_images(frames)
        outputs = self.network(images)
        if getattr(outputs, "ndim", 0) not in (2, 3, 4) or len(outputs) != len(images) or not outputs.size:
            got = getattr(outputs, "shape", type(outputs).__name__)
            raise TypeError(f"an encoder must turn B H W 3 images into B h w C, B F or B K D numbers; got {got}")
        if outputs.ndim == 4:
            return Representation(Flattened()(jnp.moveaxis(outputs, -1, 0)), feature_map=outputs)
        return Representation(features=outputs) if outputs.ndim == 2 else Representation(slots=outputs)


def make_encoder(config: RunConfig) -> Encoder:
    if not issubclass(kind := ENCODERS.load(config.encoder.kind), nn.Module):
        raise UsageError(f"the encoder {config.encoder.kind} must be a flax module")
    module = kind(**field_values(kind, ENCODERS, config))
    return module if isinstance(module, Encoder) else PlainModule(module)
