"""A stored run on video, and what its model makes of frames."""

import functools
import logging
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, UInt8

from marl_vad.config.settings import UsageError
from marl_vad.discovery.config import DiscoveryConfig
from marl_vad.discovery.footage import drawn
from marl_vad.discovery.measures.segmentation import match_slots, nearest_slots
from marl_vad.discovery.network import make_video_model
from marl_vad.discovery.training import first_params
from marl_vad.discovery.worlds.catalogue import Stage
from marl_vad.discovery.worlds.episodes import PIECE, episodes, first_held_out
from marl_vad.discovery.worlds.recording import Recording, true_masks
from marl_vad.encoders.slot_attention import POSITION, Places
from marl_vad.losses.vad import VAD
from marl_vad.storage.checkpoints import Checkpoints
from marl_vad.storage.folder import RunFolder


class Perception(NamedTuple):
    """What a model makes of `T B` frames. A transition is kept with its first frame, and the last frame has none."""

    slots: Float[np.ndarray, "T B K D"]
    context: Float[np.ndarray, "T B K C"]
    used: Bool[np.ndarray, "T B K"]
    masks: Int[np.ndarray, "T B H W"]
    """Each pixel's slot, or -1."""
    pairs: Bool[np.ndarray, "T-1 B K"]
    """The transitions that the loss would count."""
    codes: Int[np.ndarray, "T-1 B K"] | None
    """The most likely latent action. SAVi has none, nor has a Gaussian latent."""
    explanations: Float[np.ndarray, "T-1 B K A"] | None
    """The log-likelihood of the transition under each latent action."""

    @property
    def features(self) -> Float[np.ndarray, "T B K D+C"]:
        """What probes read."""
        return np.concatenate([self.slots, self.context], -1)

    @property
    def position(self) -> Float[np.ndarray, "T B K 2"]:
        return self.slots[..., POSITION]


@dataclass(frozen=True)
class HeldOutEpisodes:
    """Held-out episodes of a world, what a model makes of them, and the truth."""

    truth: Recording
    masks: Int[np.ndarray, "T B 64 64"]
    perception: Perception

    @functools.cached_property
    def matched(self) -> Int[np.ndarray, "T B E"]:
        """Each thing's slot in each frame, by mask overlap; -1 if it has none."""
        return match_slots(
            self.masks, self.perception.masks, self.truth.position.shape[-2], self.perception.used.shape[-1]
        )

    def by_nearest_slot(self) -> "HeldOutEpisodes":
        """With masks for a model that draws nothing yet: each pixel of a thing goes to the slot nearest to it."""
        masks = nearest_slots(self.masks, self.perception.position)
        return replace(self, perception=self.perception._replace(masks=masks))

    def of_things(self, values: np.ndarray) -> np.ndarray:
        """`T B K ...` values of slots as `T B E ...` values of things; 0 for a thing without a slot."""
        matched = self.matched[: len(values)].reshape(len(values), *self.matched.shape[1:], *[1] * (values.ndim - 3))
        return np.take_along_axis(values, matched, 2) * (matched >= 0)


class Discovered:
    """The latest checkpoint of a run of `marl-vad discover`. Opening one changes nothing."""

    def __init__(self, path: str | Path, trained: bool = True) -> None:
        """If not `trained`, it has the parameters that the run started from."""
        logging.getLogger("absl").setLevel(logging.ERROR)
        self.folder = RunFolder(Path(path))
        self.config = self.folder.playable(DiscoveryConfig)
        self.video_model = make_video_model(self.config)
        if trained:
            self.params = jax.device_put(Checkpoints(self.folder.checkpoints).load()["params"])
        else:
            self.params = first_params(self.video_model, np.uint32(self.config.seed), not self.config.learns_slots)

    def see(
        self, frames: UInt8[np.ndarray, "T B H W 3"], previous: np.ndarray | None = None, places: Places | None = None
    ) -> Perception:
        """`previous` is the slots of the frame before these. A run that a tracker helped needs its `places`."""
        if places is None and "encoder" not in self.params:
            raise UsageError(f"{self.folder.path} has no encoder; train it with --video.tracker slots")
        return Perception(
            *jax.device_get(_see(self.video_model, self.config.heavy, self.params, frames, previous, places))
        )

    def view(self, condition: str, count: int | None = None, seed: int | None = None) -> HeldOutEpisodes:
        """The run's own held-out episodes, or those of another seed."""
        pieces, start = [], first_held_out(self.config.seed if seed is None else seed)
        for first in range(start, start + (count or self.config.scored_episodes), PIECE):
            truth, masks, frames = _held_out(self.config.stage, condition, first)
            pieces.append((truth, masks, self.see(frames)))
        return HeldOutEpisodes(*jax.tree.map(lambda *parts: np.concatenate(parts, 1), *pieces))

    def imagine(self, frames: UInt8[np.ndarray, "T B H W 3"], steps: int) -> Float[np.ndarray, "1+steps B K 2"]:
        """Where each slot is in the last of these frames, and where the model expects it to go from there."""
        return np.asarray(_imagine(self.video_model, self.params, frames, steps))


@functools.lru_cache(maxsize=16)
def _held_out(stage: Stage, condition: str, first: int) -> tuple[Recording, np.ndarray, np.ndarray]:
    truth = episodes(stage, condition, first)
    return jax.device_get((truth, _true_masks(truth), drawn(truth)))


_true_masks = jax.jit(lambda truth: true_masks(truth).astype(jnp.int8))


@functools.partial(jax.jit, static_argnums=(0, 1))
def _see(
    video_model: Any, heavy: bool, params: Any, frames: Array, previous: Array | None, places: Array | None
) -> Any:
    """The fields of a `Perception`."""
    model = video_model.bind({"params": params})

    def look(frames: Array, places: Array | None, previous: Array | None) -> Any:
        clip, context, used, masks = model.see(frames, previous, places)
        codes = explanations = None
        if isinstance(model.loss, VAD) and model.loss.config.latent == "discrete":
            codes, explanations = model.loss.infer(clip).mode(), jnp.moveaxis(model.loss.explanations(clip), 0, -1)
        return clip.slots, context, used, masks.astype(jnp.int16), clip.pairs(), codes, explanations

    if not heavy:
        return look(frames, places, previous)
    # A full-size CNN's activations for many episodes at once would not fit in memory.
    apart = (
        *jax.tree.map(lambda x: jnp.moveaxis(x, 1, 0)[:, :, None], (frames, places)),
        jax.tree.map(lambda x: x[:, None], previous),
    )
    return jax.tree.map(lambda x: jnp.moveaxis(x[:, :, 0], 0, 1), jax.lax.map(lambda one: look(*one), apart))


@functools.partial(jax.jit, static_argnums=(0, 3))
def _imagine(video_model: Any, params: Any, frames: Array, steps: int) -> Array:
    return video_model.apply({"params": params}, frames, steps, method="imagine")
