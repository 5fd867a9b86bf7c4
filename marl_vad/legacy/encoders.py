"""The `light` and `plain` networks, with their parameters' names."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from marl_vad.config.settings import Precision, Table, UsageError, merge
from marl_vad.config.world import FrameConfig
from marl_vad.encoders.slot_attention import Features, LightAttention, PlainAttention
from marl_vad.encoders.slots import Layout, RecurrentSlots
from marl_vad.encoders.tokens import CellTokens, SaviCNN, Tokens, spread_squares
from marl_vad.encoders.tracker import check_enough_slots, slot_for_each_thing
from marl_vad.legacy.slot_settings import KINDS, SlotMix
from marl_vad.rendering.display import Form
from marl_vad.rendering.frames import PATCH, Frames, as_patches, measure_ink


class SlotEncoder(RecurrentSlots):
    """Slots that track the lit patches of a frame on black, before any training; or any other mix of `config`."""

    config: SlotMix = SlotMix()
    precision: Precision = "float32"

    @classmethod
    def settings(cls, task: Any, agent: int) -> Table:
        return merge({"ppo": {"encoder_rate": 0.3, "encoder_share": 0.25}}, slot_for_each_thing(task))

    @property
    def form(self) -> Form:  # type: ignore[override]
        return {"patches": "patches", "savi": "image", "cells": "grid"}[self.config.cnn]  # type: ignore[return-value]

    @property
    def heavy(self) -> bool:  # type: ignore[override]
        return self.config.cnn == "savi"

    convolves = heavy  # type: ignore[assignment]

    @nn.nowrap
    def check(self, task: Any, frames: FrameConfig) -> None:
        if self.config.grouping == "learned":
            raise UsageError("only discover learns the grouping; --init-from takes such a run's CNN without this flag")
        if self.config.reads_lit_patches and not frames.on_black:
            raise UsageError("the light and plain encoders need a black background; use --encoder.kind slots")
        if self.config.tracks:
            check_enough_slots(self.config.num_slots, task)

    @nn.nowrap
    def layout(self) -> Layout:
        return Layout(*(getattr(self.config, name) for name in Layout._fields))

    @nn.nowrap
    def layers(self) -> tuple[Any, Any]:
        mix, precision = self.config, self.precision
        cnn: nn.Module
        if mix.cnn == "cells":
            cnn = CellTokens(mix.cnn_width, mix.slot_width, mix.num_patches, precision, mix.grain)
        elif mix.cnn == "savi":  # a light slot is a mean of its tokens, so they must be as wide as it is
            cnn = SaviCNN(mix.cnn_width, mix.slot_width if mix.tracks else mix.cnn_width, precision)
        else:
            cnn = PatchCNN(mix, precision)
        if mix.tracks:
            return cnn, LightAttention(mix.num_slots, mix.reach, mix.grouping == "learned")
        return cnn, PlainAttention(mix.num_slots, mix.slot_width, precision, Gate if mix.update == "gate" else None)


class Plain(SlotEncoder):
    """Slots with no position built in, on the lit patches of a frame on black."""

    config: SlotMix = SlotMix(**KINDS["plain"])

    @classmethod
    def settings(cls, task: Any, agent: int) -> Table:
        return {
            "ppo": {"encoder_rate": 0.5, "encoder_share": 0.25},
            "policy": {"readout_features": 4, "own_actions": not task.shows_self},
            "decoder": {"tied_colour": True},
            "vad": {"recon_weight": 3.0, "elbo_weight": 1.0, "elbo_share": 0.01, "forward_gain": 0.1},
            **{rival: {"weight": weight} for rival, weight in (("recon", 3.0), ("savi", 3.0), ("inverse", 1.0))},
        }


class PatchCNN(nn.Module):
    """A 4×4 convolution of stride 4 and a 1×1 one, on the lit patches only.

    Both are written as `Dense`: on a CPU, XLA's convolution gradient is up to 20 times slower in a loop.
    """

    config: SlotMix
    precision: Precision = "float32"

    @nn.compact
    def __call__(self, frames: Frames) -> Tokens:
        patches = as_patches(frames, self.config.num_patches)
        convolve = nn.Dense(self.config.cnn_width, False, self.precision, kernel_init=_colour_filters)
        ink, centre, grain = patches.ink, patches.centre, self.config.grain
        if grain == PATCH:
            # Dividing by the ink makes a disc's faint edge look like its middle.
            hidden = convolve(patches.pixels) / jnp.maximum(ink, 1e-2)[..., None]
        else:  # what a whole patch of each square's colour would give
            ink, centre, colour = measure_ink(patches.pixels, patches.index, patches.shape, grain)
            hidden = jnp.swapaxes(colour, -1, -2) @ convolve(jnp.repeat(jnp.eye(3), PATCH**2, 1) / PATCH**2)
        project = nn.Dense(self.config.slot_width, kernel_init=_pass_through, dtype=self.precision)
        features = jnp.swapaxes(project(nn.relu(hidden)), -1, -2).astype(jnp.float32)
        return Tokens(features, centre, ink / PATCH**2)

    def spread(self, values: Float[Array, "*batch C N"], frames: Frames) -> Float[Array, "*batch H W C"]:
        patches = as_patches(frames, self.config.num_patches)
        return spread_squares(values, patches.index, patches.shape, self.config.grain)


class Gate(nn.Module):
    """A GRU's update gate alone. What passes through it stays linear, so a position can be read off precisely."""

    @nn.compact
    def __call__(self, state: Features, inputs: Features) -> tuple[Features, Features]:
        keep = nn.sigmoid(nn.Dense(state.shape[-1])(jnp.concatenate([state, inputs], -1)) - 2)  # it starts nearly open
        state = keep * state + (1 - keep) * inputs
        return state, state


def _colour_filters(key: PRNGKeyArray, shape: tuple[int, ...], dtype: type = float) -> Float[Array, "48 C"]:
    """Filters that start flat in space, so that they tell colours apart before edges: R, G, B, then random."""
    filters = jnp.concatenate([jnp.eye(3), 0.2 * jax.random.normal(key, (3, shape[1]), dtype)], 1)[:, : shape[1]]
    return 2 * jnp.repeat(filters - filters.mean(0), PATCH**2, axis=0)


def _pass_through(key: PRNGKeyArray, shape: tuple[int, ...], dtype: type = float) -> Float[Array, "C D"]:
    return jnp.eye(shape[0], shape[1]) + 0.05 * jax.random.normal(key, shape, dtype)
