"""Any flax module from images to features or slots, as an encoder."""

import flax.linen as nn

from marl_vad.config.fields import field_values
from marl_vad.config.parts import ENCODERS
from marl_vad.config.run import RunConfig
from marl_vad.config.settings import UsageError
from marl_vad.encoders.interface import Encoder, Representation
from marl_vad.rendering.frames import Frames, as_images


class PlainModule(Encoder):
    """Wraps a module from `B H W 3` floats to `B F` features or `B K D` slots."""

    network: nn.Module

    def encode(self, frames: Frames, previous: Representation) -> Representation:
        images = as_images(frames)
        outputs = self.network(images)
        if getattr(outputs, "ndim", 0) not in (2, 3) or len(outputs) != len(images):
            got = getattr(outputs, "shape", type(outputs).__name__)
            raise TypeError(f"an encoder must turn B H W 3 images into B F features or B K D slots; got {got}")
        return Representation(features=outputs) if outputs.ndim == 2 else Representation(slots=outputs)


def make_encoder(config: RunConfig) -> Encoder:
    if not issubclass(kind := ENCODERS.load(config.encoder.kind), nn.Module):
        raise UsageError(f"the encoder {config.encoder.kind} must be a flax module")
    module = kind(**field_values(kind, ENCODERS, config))
    return module if isinstance(module, Encoder) else PlainModule(module)
