"""Slots that track before any training, and a context that reads the moments of their masks."""

from typing import Any, ClassVar

import flax.linen as nn
import jax.numpy as jnp
from jax.lax import stop_gradient
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from marl_vad.encoders.interface import Representation
from marl_vad.encoders.slot_attention import FEATURES, POSITION, Places, Slots, in_use, moved, placed
from marl_vad.legacy.encoders import SlotEncoder
from marl_vad.legacy.video.context import Shapes, SlotContext, shapes
from marl_vad.legacy.video.grouping import GROUPING_WEIGHT, grouping_error
from marl_vad.legacy.video.intentions import Intentions
from marl_vad.losses.foresight import Foresight
from marl_vad.losses.interface import Clip, LossOutput, Scalar, masked_mean
from marl_vad.losses.rivals import NextFrame
from marl_vad.losses.vad import VAD
from marl_vad.rendering.frames import Frames, as_patches

FAINT = 0.01
"""Ink below which a placed slot's features fade toward 0."""


class MomentsModel(nn.Module):
    """It has the methods of `VideoModel`."""

    encoder: SlotEncoder
    context: SlotContext
    loss: VAD | NextFrame
    num_patches: int
    """The brightest of a frame, which are all that it reads."""
    goals: Intentions | None = None
    foresight: Foresight | None = None

    adam: ClassVar[dict[str, float]] = {"b2": 0.99, "eps": 1e-8}
    evaluation_batches: ClassVar[int] = 2

    def __call__(
        self, frames: Frames, real: Bool[Array, "T B"], places: Places | None, key: PRNGKeyArray, progress: Scalar
    ) -> LossOutput:
        clip, looks = self._perceive(frames, None, places)
        loss, terms = self.loss(clip, key, progress)
        added = {} if self.foresight is None else {"foresight": self.foresight(clip)}
        if self.encoder.config.grouping == "learned":
            assert clip.representation is not None
            claims = self.encoder.claims(clip.representation.cells, clip.slots)
            added["grouping"] = GROUPING_WEIGHT * grouping_error(*claims)
        if self.goals is not None:
            added["surprise"] = masked_mean(self.goals(stop_gradient(clip.slots), looks, clip.real())[1], clip.pairs())
        return sum(added.values(), loss), terms | added

    def see(
        self, frames: Frames, previous: Slots | None, places: Places | None
    ) -> tuple[Clip, Float[Array, "T B K C"], Bool[Array, "T B K"], Int[Array, "T B H W"]]:
        clip, looks = self._perceive(frames, previous, places)
        assert clip.frames is not None and (context := clip.context) is not None
        if self.goals is not None:
            context = jnp.concatenate([context, self.goals(clip.slots, looks, clip.real())[0]], -1)
        by_pixel = SlotEncoder(self.encoder.config.model_copy(update={"grain": 1}), self.encoder.precision, parent=None)
        masks: Any = by_pixel.apply(self.encoder.variables, clip.frames, clip.slots, method="labels")
        return clip, context, in_use(clip.slots), masks

    def imagine(self, frames: Frames, steps: int) -> Float[Array, "1+steps B K 2"]:
        """Things keep their shape, and light slots their look."""
        clip, looks = self._perceive(frames, None, None)

        def advance(model: MomentsModel, slots: Slots, _: None) -> tuple[Slots, Array]:
            used = in_use(slots)
            after = model.loss.predict(slots, model.context(slots, looks[-1], used), used)
            if model.encoder.config.tracks:
                after = after.at[..., FEATURES].set(slots[..., FEATURES])
            return jnp.where(used[..., None], moved(slots, after), slots), slots[..., POSITION]

        scan = nn.scan(advance, variable_broadcast="params", split_rngs={"params": False}, length=1 + steps)
        return scan(self, clip.slots[-1], None)[1]

    def _perceive(self, frames: Frames, previous: Slots | None, places: Places | None) -> tuple[Clip, Shapes]:
        """A slot is present from its second frame on: until then it has no velocity."""
        frames = as_patches(frames, self.num_patches)
        if places is None:
            seen = self.encoder.represent(frames, None, previous)
        else:
            seen = Representation(slots=self._placed(frames, previous, places))
        slots = seen.slots
        assert slots is not None
        used = in_use(slots)
        earlier = jnp.zeros_like(used[0]) if previous is None else in_use(previous)
        present = used & jnp.concatenate([earlier[None], used[:-1]])
        looks = shapes(*stop_gradient(self.encoder.claims(frames if seen.cells is None else seen.cells, slots)))
        context = self.context(slots, looks, used)
        return Clip(slots, frames, present=present, context=context, representation=seen), looks

    def _placed(self, frames: Frames, previous: Slots | None, places: Places) -> Slots:
        """Slots at given places, each with the encoder's features of what lies nearest to it."""
        bare = placed(places, previous)
        blank = jnp.pad(bare, [(0, 0)] * 3 + [(0, self.encoder.config.slot_width)])
        attention, tokens = self.encoder.claims(frames, blank)
        won = attention * tokens.weight[..., None, :]
        return jnp.concatenate([bare, won @ tokens.features.mT / (won.sum(-1, keepdims=True) + FAINT)], -1)
