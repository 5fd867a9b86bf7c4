"""The thesis's encoder (section 3.4)."""

from typing import Any

import flax.linen as nn

from marl_vad.config.settings import Count, Precision, Table, Width
from marl_vad.encoders.slot_attention import PlainAttention
from marl_vad.encoders.slots import Layout, RecurrentSlots
from marl_vad.encoders.tokens import SaviCNN


class Thesis(RecurrentSlots):
    """SAVi's CNN and GRU slots, at the thesis's size; for a GPU.

    It brings the thesis's form of L_VAD, and its broadcast decoder. The thesis gives no rates or weights, and those
    here have not been tuned.
    """

    num_slots: Count = 6
    """K."""
    slot_width: Width = 128
    """A slot's learned features. Its position and velocity add four numbers."""
    cnn_width: Width = 32
    """Channels of the CNN."""
    flatten: bool = False
    """The policy reads the slots' features side by side, instead of their positions through the read-out."""
    precision: Precision = "float32"

    settings_table, heavy = "encoder", True

    @classmethod
    def settings(cls, task: Any, agent: int) -> Table:
        bound = {"recon_weight": 10.0, "elbo_weight": 0.001, "kl_weight": 1.0, "scale": 1.0, "robust": False}
        models = {"difference": False, "conditional_prior": False, "width": 128, "transformer_layers": 1}
        return {
            "ppo": {"learning_rate": 1e-3, "encoder_rate": 0.4},
            "policy": {"own_actions": not task.shows_self},
            "decoder": {"kind": "broadcast"},
            "vad": bound | models,
            **{rival: {"weight": 10.0} for rival in ("recon", "savi")},
        }

    @nn.nowrap
    def layout(self) -> Layout:
        return Layout(self.num_slots, self.slot_width, self.flatten)

    @nn.nowrap
    def layers(self) -> tuple[SaviCNN, PlainAttention]:
        cnn = SaviCNN(self.cnn_width, self.cnn_width, self.precision)
        return cnn, PlainAttention(self.num_slots, self.slot_width, self.precision)
