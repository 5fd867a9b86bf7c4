"""The model of video: a pixel agent's encoder and loss, with a context for the loss's prior."""

from dataclasses import replace
from typing import Any, ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jax.lax import stop_gradient
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from marl_vad.discovery.config import DiscoveryConfig, StoredDiscoveryConfig
from marl_vad.discovery.context import Context
from marl_vad.discovery.least_cost import GoalDirectedVAD, LeastCost, move_error
from marl_vad.encoders.attention import LearnedSlots
from marl_vad.encoders.interface import Encoder, Representation
from marl_vad.encoders.slot_attention import FEATURES, POSITION, Places, Slots, in_use, moved, placed
from marl_vad.encoders.thesis import Thesis
from marl_vad.legacy.encoders import SlotEncoder
from marl_vad.legacy.video.context import SlotContext
from marl_vad.legacy.video.intentions import Intentions
from marl_vad.legacy.video.model import MomentsModel
from marl_vad.losses.decoders import make_decoder, reconstruction
from marl_vad.losses.elbo import transition_log_likelihood
from marl_vad.losses.foresight import Foresight
from marl_vad.losses.interface import Clip, LossOutput, Scalar, masked_mean
from marl_vad.losses.paint import FinePaintDecoder
from marl_vad.losses.rivals import NextFrame
from marl_vad.losses.vad import VAD, ContextVAD
from marl_vad.rendering.frames import Frames, frame_shape

LEAST_PIXELS = 3
"""A learned slot that has fewer is idle."""


class SAVi(nn.Module):
    """L_VAD with no latent action: its forward model reads the context itself (Kipf et al., 2022)."""

    run: DiscoveryConfig

    def setup(self) -> None:
        self.forward_model = self.run.vad.forward_model()
        self.decoder = make_decoder(self.run.decoder, self.run.precision)

    def __call__(self, clip: Clip, key: PRNGKeyArray, progress: Scalar) -> LossOutput:
        clip, config = clip.checked(), self.run.vad
        predicted = self.predict(clip.slots[:-1], clip.earlier_context(), pairs := clip.pairs())
        if clip.frames is None:
            error = -masked_mean(transition_log_likelihood(clip.slots[1:], predicted, config.scale, True), pairs)
            return error, {}
        error, own = (
            reconstruction(self.decoder, x, clip, pairs, pairs.any(-1))[0] for x in (predicted, clip.slots[1:])
        )
        total = config.recon_weight * (error + config.present_share * (own - error))
        return total, {"recon": error, "present_recon": own}

    def predict(self, slots: Slots, context: Array | None, present: Array | None) -> Slots:
        return self.forward_model(slots, context, present)


class VideoModel(nn.Module):
    """Without an encoder, a slot is only the place and velocity that a tracker gives, and nothing is decoded."""

    encoder: Encoder | None
    context: Context | LeastCost
    loss: VAD | SAVi
    foresight: Foresight | None
    foresight_weight: float
    context_share: float

    adam: ClassVar[dict[str, float]] = {}
    evaluation_batches: ClassVar[int] = 4

    def __call__(
        self, frames: Frames, real: Bool[Array, "T B"], places: Places | None, key: PRNGKeyArray, progress: Scalar
    ) -> LossOutput:
        clip = self._perceive(frames, real, None, places)
        added = {} if self.foresight is None else {"foresight": self.foresight(clip)}
        if isinstance(self.context, LeastCost):
            clip = replace(clip, present=clip.real().at[0].set(False))  # it has no memory to tell it what is a start
            # The loss may read its moves, but not make them anything else.
            added, clip = {"move": move_error(clip)}, replace(clip, context=stop_gradient(clip.context))
        loss, terms = self.loss(clip, key, progress)
        return loss + self.foresight_weight * sum(added.values()), terms | added

    def see(
        self, frames: Frames, previous: Slots | None, places: Places | None
    ) -> tuple[Clip, Float[Array, "T B K C"], Bool[Array, "T B K"], Int[Array, "T B H W"]]:
        """The clip, in which a slot is present once it has a velocity; what probes read; the slots in use; masks."""
        clip: Any = self._perceive(frames, jnp.ones(frames.shape[:2], bool), previous, places)
        if places is not None:
            return clip, clip.context, in_use(clip.slots), jnp.full((*frames.shape[:2], *frame_shape(frames)), -1)
        masks = self.loss.decoder.labels(clip.slots, frames)  # type: ignore[union-attr]
        used = jnp.stack([(masks == slot).sum((-2, -1)) >= LEAST_PIXELS for slot in range(clip.slots.shape[-2])], -1)
        earlier = jnp.concatenate([used[:1] & (previous is not None), used[:-1]])
        return replace(clip, present=used & earlier), clip.context, used, masks

    def imagine(self, frames: Frames, steps: int) -> Float[Array, "1+steps B K 2"]:
        """Where the slots are in the last frame, and then where the prior takes them. They keep their looks."""
        seen = self._perceive(frames, jnp.ones(frames.shape[:2], bool), None, None).slots

        def advance(model: VideoModel, slots: Slots, now: Array) -> tuple[Slots, None]:
            after = model.loss.predict(slots[now], model.context(slots, amounts)[now], None)
            return slots.at[now + 1].set(moved(slots[now], after).at[..., FEATURES].set(seen[-1, ..., FEATURES])), None

        room = jnp.pad(seen, [(0, steps), (0, 0), (0, 0), (0, 0)], "edge")
        amounts = self._amounts(room)
        scan = nn.scan(advance, variable_broadcast="params", split_rngs={"params": False})
        return scan(self, room, len(seen) - 1 + jnp.arange(steps))[0][len(seen) - 1 :, ..., POSITION]

    def _perceive(
        self, frames: Frames, real: Bool[Array, "T B"], previous: Slots | None, places: Places | None
    ) -> Clip:
        if self.encoder is None:
            assert places is not None
            used = in_use(slots := placed(places, previous))
            earlier = jnp.zeros_like(used[0]) if previous is None else in_use(previous)
            present = used & jnp.concatenate([earlier[None], used[:-1]])
            return Clip(slots, present=present, context=self.context(slots, used / used.shape[-1]))
        start = self.encoder.initial(jax.tree.map(lambda x: x[0], frames)).slots if previous is None else previous
        brought, first = Representation(slots=start[None]), None if previous is None else ~real  # type: ignore[index]
        slots = self.encoder.encode_sequence(frames, brought, first).as_slots()
        present = jnp.broadcast_to(real[..., None], slots.shape[:-1])
        context = self.context(optax.scale_gradient(slots, self.context_share), present * self._amounts(slots))
        return Clip(slots, frames, present=present, context=context)

    def _amounts(self, slots: Slots) -> Float[Array, "T B K"]:
        if isinstance(decoder := self.loss.decoder, FinePaintDecoder):
            return stop_gradient(decoder.amounts(slots))
        return jnp.full(slots.shape[:-1], 1 / slots.shape[-2])


def make_video_model(config: DiscoveryConfig) -> VideoModel | MomentsModel:
    config = config.model_copy(update={"seed": 0})  # so that seeds share its compiled code
    usual = ContextVAD if config.vad.forward_context else VAD
    vad = (GoalDirectedVAD if config.context == "cost" else usual)(config.vad, config.decoder, config.precision)
    foresight = Foresight(config.horizon) if config.horizon else None
    if isinstance(config, StoredDiscoveryConfig):
        savi = NextFrame(config.vad.recon_weight, config.decoder, config.precision, config.vad)
        return MomentsModel(
            SlotEncoder(config.encoder, config.precision),
            SlotContext(config.context_width, additive=config.context == "sum"),
            vad if config.arm == "vad" else savi,
            config.num_patches,
            Intentions(config.vad.width) if config.goals else None,
            foresight,
        )
    kind, encoder = LearnedSlots if config.encoder.kind == "slots" else Thesis, None
    if config.learns_slots:
        sizes = {name: value for name, value in config.encoder if name in kind.__dataclass_fields__}
        encoder = kind(**sizes, precision=config.precision)
    loss = vad if config.arm == "vad" else SAVi(config)
    context = (LeastCost if config.context == "cost" else Context)(config.context_width)
    foresight = None if config.context == "cost" else foresight
    return VideoModel(encoder, context, loss, foresight, config.horizon_weight, config.context_share)
