"""Learning from video alone: no actions, rewards or state."""

import functools
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from flax import struct
from jax.lax import stop_gradient
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray, UInt8, UInt32

from marl_vad.algorithms.learner import Terms
from marl_vad.algorithms.optimiser import clipped_adam
from marl_vad.algorithms.trainer import EVALUATE, INIT, LEARN, stream
from marl_vad.discovery.config import VideoTrainingConfig
from marl_vad.discovery.networks.context import Shapes, SlotContext, shapes
from marl_vad.discovery.networks.foresight import Foresight
from marl_vad.discovery.networks.grouping import GROUPING_WEIGHT, grouping_error
from marl_vad.discovery.networks.intentions import Intentions
from marl_vad.encoders.interface import Representation
from marl_vad.encoders.slot_attention import FEATURES, IDLE, VELOCITY, Slots, in_use, join, moved
from marl_vad.legacy.encoders import SlotEncoder
from marl_vad.losses.interface import Clip, LossOutput, Scalar, masked_mean
from marl_vad.losses.rivals import NextFrame
from marl_vad.losses.vad import VAD
from marl_vad.rendering.frames import Frames, Patches, make_patches
from marl_vad.rendering.render import SIZE

EVALUATION_BATCHES = 2
FAINT = 0.01
"""Ink below which a placed slot's features fade toward 0."""

Places = Float[ArrayLike, "T B K 2"]
"""Where a tracker has put each slot; NaN for one that is idle."""


@struct.dataclass
class Footage:
    """F frames, as their lit patches, and the S clips that they make."""

    pixels: UInt8[Array, "F N 48"]
    index: UInt8[Array, "F N"]
    clips: Int[Array, "S T"]
    """The numbers of each clip's frames; -1 after its end."""
    trained_on: Int[Array, ""]
    """How many of the clips, from the first. The rest are held out."""
    places: Float[Array, "F K 2"] | None = None

    def sample(self, key: PRNGKeyArray, count: int, held_out: bool | Array) -> tuple[Patches, Places | None]:
        """`T count` frames. If none are held out, those that are trained on stand in."""
        first = jnp.where(held_out, self.trained_on % len(self.clips), 0)
        end = jnp.where(held_out, len(self.clips), self.trained_on)
        numbers = self.clips[jax.random.randint(key, (count,), first, end)].T
        places = None if self.places is None else jnp.where(numbers[..., None, None] < 0, jnp.nan, self.places[numbers])
        return self.frames(numbers), places

    def frames(self, numbers: Int[Array, "*batch"]) -> Patches:
        pixels = jnp.where(numbers[..., None, None] < 0, 0, self.pixels[numbers])
        return make_patches(pixels / 255, self.index[numbers].astype(int), (SIZE, SIZE))


class ContextVAD(VAD):
    """L_VAD whose forward model reads each slot's context too."""

    def move(self, slots: Slots, actions: Array, context: Array | None, present: Array | None) -> Slots:
        assert context is not None
        return self.forward_model(slots, jnp.concatenate([actions, context], -1), present)


class VideoModel(nn.Module):
    """An encoder, each slot's context, and the loss that trains both: L_VAD, or SAVi's."""

    encoder: SlotEncoder
    context: SlotContext
    loss: VAD | NextFrame
    goals: Intentions | None = None
    foresight: Foresight | None = None

    def __call__(
        self, frames: Frames, key: PRNGKeyArray, progress: Scalar | float, places: Places | None = None
    ) -> LossOutput:
        clip, looks = self.perceive(frames, None, places)
        loss, terms = self.loss(clip, key, progress)
        added = {} if self.foresight is None else {"foresight": self.foresight(clip)}
        if self.encoder.config.grouping == "learned":
            assert clip.representation is not None
            claims = self.encoder.claims(clip.representation.cells, clip.slots)
            added["grouping"] = GROUPING_WEIGHT * grouping_error(*claims)
        if self.goals is not None:
            added["surprise"] = masked_mean(self.goals(stop_gradient(clip.slots), looks, clip.real())[1], clip.pairs())
        return sum(added.values(), loss), terms | added

    def perceive(
        self, frames: Frames, previous: Slots | None = None, places: Places | None = None
    ) -> tuple[Clip, Shapes]:
        """A slot is present from its second frame on: until then it has no velocity."""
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

    def imagine(self, slots: Slots, looks: Shapes) -> Slots:
        """The slots one step on, with no frame to see. Things keep their shape, and light slots their look."""
        used = in_use(slots)
        after = self.loss.predict(slots, self.context(slots, looks, used), used)
        if self.encoder.config.attention == "light":
            after = after.at[..., FEATURES].set(slots[..., FEATURES])
        return jnp.where(used[..., None], moved(slots, after), slots)

    def _placed(self, frames: Frames, previous: Slots | None, places: Places) -> Slots:
        """Slots at given places, each with the encoder's features of what lies nearest to it."""
        places = jnp.nan_to_num(places, nan=IDLE)
        blank = join(places, jnp.zeros((*places.shape[:-1], self.encoder.config.slot_width)))
        attention, tokens = self.encoder.claims(frames, blank)
        won = attention * tokens.weight[..., None, :]
        slots = join(places, won @ tokens.features.mT / (won.sum(-1, keepdims=True) + FAINT))
        before = jnp.concatenate([slots[:1] if previous is None else previous[None], slots[:-1]])
        return moved(before, slots).at[..., VELOCITY].multiply((in_use(before) & in_use(slots))[..., None])


@struct.dataclass
class VideoTrainState:
    seed: UInt32[Array, ""]
    updates: Int[Array, ""]
    params: dict[str, Any]
    """By the part that is clipped on its own: "encoder", "context", "loss", and any "goals" or "foresight"."""
    optimiser: optax.OptState


@struct.dataclass
class VideoTrainer:
    """`init`, `update` and `evaluate` are pure. An update is one gradient step.

    It is a pytree, so that compiled code can take its footage as an argument.
    """

    video_model: VideoModel = struct.field(pytree_node=False)
    config: VideoTrainingConfig = struct.field(pytree_node=False)
    footage: Footage

    def init(self, seed: UInt32[ArrayLike, ""]) -> VideoTrainState:
        seed = jnp.asarray(seed, jnp.uint32)
        params = first_params(self.video_model, seed)
        return VideoTrainState(seed, jnp.zeros((), jnp.int32), params, _optimiser(self.config, params).init(params))

    def update(self, state: VideoTrainState) -> tuple[VideoTrainState, Terms]:
        return _descend(self.video_model, self.config, self.footage, state, LEARN, state.updates)

    def evaluate(self, state: VideoTrainState) -> dict[str, Float[Array, " batches"]]:
        """The loss on the same few batches of held-out clips each time."""
        rows = [
            _descend(self.video_model, self.config, self.footage, state, EVALUATE, jnp.int32(batch))[1]
            for batch in range(EVALUATION_BATCHES)
        ]
        return jax.tree.map(lambda *values: jnp.stack(values), *rows)


@functools.partial(jax.jit, static_argnums=0)
def first_params(video_model: VideoModel, seed: UInt32[ArrayLike, ""]) -> dict[str, Any]:
    """The encoder's and the context's don't depend on the loss."""
    key = stream(jnp.asarray(seed), INIT)
    return video_model.init(key, jnp.zeros((2, 1, SIZE, SIZE, 3)), key, 0.0)["params"]


def _optimiser(config: VideoTrainingConfig, params: dict[str, Any]) -> optax.GradientTransformation:
    shares = {"encoder": config.encoder_rate}
    parts = {part: _annealed_adam(shares.get(part, 1) * config.learning_rate, config) for part in params}
    return optax.partition(parts, {part: part for part in parts})


def _annealed_adam(rate: float, config: VideoTrainingConfig) -> optax.GradientTransformation:
    """A chain of the two, but with its state nested as checkpoints hold it: the rate's count beside the moments."""
    adam = clipped_adam(config.max_grad_norm, b2=0.99)
    anneal = optax.scale_by_learning_rate(optax.linear_schedule(rate, 0.0, config.updates))

    def init(params: optax.Params) -> Any:
        clipping, moments = adam.init(params)
        return clipping, (moments, anneal.init(params))

    def update(grads: optax.Updates, state: Any, params: optax.Params | None = None) -> tuple[optax.Updates, Any]:
        clipping, (moments, count) = state
        direction, (clipping, moments) = adam.update(grads, (clipping, moments))
        changes, count = anneal.update(direction, count)
        return changes, (clipping, (moments, count))

    return optax.GradientTransformation(init, update)


@functools.partial(jax.jit, static_argnums=(0, 1))
def _descend(
    video_model: VideoModel,
    config: VideoTrainingConfig,
    footage: Footage,
    state: VideoTrainState,
    purpose: int,
    turn: Int[Array, ""],
) -> tuple[VideoTrainState, Terms]:
    clip_key, loss_key = jax.random.split(jax.random.fold_in(stream(state.seed, purpose), turn))
    frames, places = footage.sample(clip_key, config.batch_size, purpose == EVALUATE)

    def loss(params: dict[str, Any]) -> Any:
        return video_model.apply({"params": params}, frames, loss_key, state.updates / config.updates, places)

    (total, terms), grads = jax.value_and_grad(loss, has_aux=True)(state.params)
    changes, optimiser = _optimiser(config, grads).update(grads, state.optimiser)
    state = VideoTrainState(state.seed, state.updates + 1, optax.apply_updates(state.params, changes), optimiser)
    return state, {"loss": total} | {f"loss/{name}": value for name, value in terms.items()}
