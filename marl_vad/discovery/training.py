"""Learning from video alone: no actions, rewards or state."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, ArrayLike, Float, Int, UInt32

from marl_vad.algorithms.learner import Terms
from marl_vad.algorithms.optimiser import Parts, descend, first_moments
from marl_vad.algorithms.trainer import EVALUATE, INIT, LEARN, stream
from marl_vad.discovery.config import DiscoveryConfig, VideoTrainingConfig
from marl_vad.discovery.footage import Footage, make_footage
from marl_vad.discovery.network import make_video_model
from marl_vad.rendering.render import SIZE


@struct.dataclass
class VideoTrainState:
    seed: UInt32[Array, ""]
    updates: Int[Array, ""]
    params: Parts
    optimiser: Parts


@struct.dataclass
class VideoTrainer:
    """`init`, `update` and `evaluate` are pure. An update is one gradient step.

    It is a pytree, so that compiled code can take its footage as an argument.
    """

    video_model: Any = struct.field(pytree_node=False)
    config: VideoTrainingConfig = struct.field(pytree_node=False)
    footage: Footage

    def init(self, seed: UInt32[ArrayLike, ""]) -> VideoTrainState:
        seed = jnp.asarray(seed, jnp.uint32)
        params = first_params(self.video_model, seed, self.footage.places is not None)
        return VideoTrainState(seed, jnp.zeros((), jnp.int32), params, first_moments(params, self.config.max_grad_norm))

    def update(self, state: VideoTrainState) -> tuple[VideoTrainState, Terms]:
        return _descend(self.video_model, self.config, self.footage, state, LEARN, state.updates)

    def evaluate(self, state: VideoTrainState) -> dict[str, Float[Array, " batches"]]:
        """The loss on the same few batches of held-out clips each time."""
        rows = [
            _descend(self.video_model, self.config, self.footage, state, EVALUATE, jnp.int32(batch))[1]
            for batch in range(self.video_model.evaluation_batches)
        ]
        return jax.tree.map(lambda *values: jnp.stack(values), *rows)


def make_video_trainer(config: DiscoveryConfig) -> VideoTrainer:
    return VideoTrainer(make_video_model(config), config.narrowed(VideoTrainingConfig), make_footage(config))


@functools.partial(jax.jit, static_argnums=(0, 2))
def first_params(video_model: Any, seed: UInt32[ArrayLike, ""], is_tracked: bool = False) -> Parts:
    """The encoder's and the context's don't depend on the loss."""
    key, places = stream(jnp.asarray(seed), INIT), jnp.zeros((2, 1, 1, 2)) if is_tracked else None
    frames, real = jnp.zeros((2, 1, SIZE, SIZE, 3)), jnp.ones((2, 1), bool)
    return video_model.init(key, frames, real, places, key, 0.0)["params"]


@functools.partial(jax.jit, static_argnums=(0, 1))
def _descend(
    video_model: Any,
    config: VideoTrainingConfig,
    footage: Footage,
    state: VideoTrainState,
    purpose: int,
    turn: Int[Array, ""],
) -> tuple[VideoTrainState, Terms]:
    clip_key, loss_key = jax.random.split(jax.random.fold_in(stream(state.seed, purpose), turn))
    clips, progress = footage.sample(clip_key, config.batch_size, purpose == EVALUATE), state.updates / config.updates

    def loss(params: Parts) -> Any:
        return video_model.apply({"params": params}, *clips, loss_key, progress)

    (total, terms), grads = jax.value_and_grad(loss, has_aux=True)(state.params)
    rate = config.learning_rate * (1 - progress)
    rates = dict.fromkeys(grads, rate) | {"encoder": config.encoder_rate * rate}
    params, optimiser = descend(state.params, state.optimiser, grads, rates, config.max_grad_norm, **video_model.adam)
    state = VideoTrainState(state.seed, state.updates + 1, params, optimiser)
    return state, {"loss": total} | {f"loss/{name}": value for name, value in terms.items()}
