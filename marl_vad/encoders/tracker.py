"""Slots with tracking built in."""

from typing import Annotated, Any

import flax.linen as nn
from pydantic import Field

from marl_vad.config.settings import Count, Precision, Table, UsageError, merge
from marl_vad.config.world import FrameConfig
from marl_vad.encoders.slot_attention import LightAttention
from marl_vad.encoders.slots import Layout, RecurrentSlots
from marl_vad.encoders.tokens import CellTokens


class Tracker(RecurrentSlots):
    """A CNN finds things on a smooth ground, and slots follow them by place and look, as soft k-means does.

    What a thing is, and how it looks, are learned, mostly from the decoder's cells term. Following it is built in.
    """

    num_slots: Count = 7
    """K: one for each thing in the scene, and one to spare."""
    slot_width: Annotated[int, Field(ge=3, le=1024)] = 4
    """A slot's learned features. Its position and velocity add four numbers."""
    cnn_width: Annotated[int, Field(ge=1, le=1024)] = 8
    """Channels of the CNN."""
    num_patches: Annotated[int, Field(ge=1, le=4096)] = 32
    """The slots attend to this many 4x4 patches: those likeliest to hold a thing."""
    precision: Precision = "float32"

    settings_table, form, convolves = "encoder", "grid", False

    @classmethod
    def settings(cls, task: Any, agent: int) -> Table:
        training = {"ppo": {"encoder_rate": 3.0, "encoder_share": 0.125}, "vad": {"elbo_share": 0.01}}
        return merge({"decoder": {"kind": "cells"}}, training, slot_for_each_thing(task))

    @nn.nowrap
    def check(self, task: Any, frames: FrameConfig) -> None:
        check_enough_slots(self.num_slots, task)

    @nn.nowrap
    def layout(self) -> Layout:
        return Layout(self.num_slots, self.slot_width)

    @nn.nowrap
    def layers(self) -> tuple[CellTokens, LightAttention]:
        return CellTokens(self.cnn_width, self.slot_width, self.num_patches, self.precision), LightAttention(
            self.num_slots
        )


def slot_for_each_thing(task: Any) -> Table:
    """And, where the agent looks like others, a way to find its own."""
    sized = {"encoder": {"num_slots": task.num_things + 1}} if task.num_things else {}
    return sized | {"policy": {"own_actions": not task.shows_self}}


def check_enough_slots(count: int, task: Any) -> None:
    if count < (task.num_things or 0):
        raise UsageError(f"encoder.num_slots must be at least {task.num_things}, as a frame can show so many things")
