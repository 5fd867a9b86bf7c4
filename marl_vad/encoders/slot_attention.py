"""Two kinds of slot attention with one slot layout: position (2), velocity (2), then learned features.

Each has `prepare` (work on tokens that needs no slots), `start` (slots before any iteration), `predict`
(slots carried to the next frame) and `attend` (one iteration). The encoder fills in the velocity.
"""

import functools
from dataclasses import replace
from typing import Any, ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float

from marl_vad.config.settings import Precision
from marl_vad.encoders.tokens import Tokens

POSITION, VELOCITY, FEATURES = slice(0, 2), slice(2, 4), slice(4, None)
VELOCITY_SCALE = 16.0
"""Slots hold velocity times this, so that an action changes it by about a half."""

IDLE = 8.0
"""Where a slot waits while no thing needs it: far outside the frame."""
LOG_GAIN_RATE = 4.0
"""Lets a learned gain grow tenfold within a hundred steps."""

Slots = Float[Array, "*batch K D"]
Places = Float[ArrayLike, "T B K 2"]
"""Where a tracker has put each slot; NaN for one that is idle."""
Attention = Float[Array, "*batch K N"]
Features = Float[Array, "*batch K C"]


def join(position: Float[Array, "*batch K 2"], features: Features) -> Slots:
    """Slots at rest."""
    return jnp.concatenate([position, jnp.zeros_like(position), features], -1)


def moved(before: Slots, after: Slots) -> Slots:
    """`after`, with the velocity that brought it there."""
    velocity = (after[..., POSITION] - before[..., POSITION]) * VELOCITY_SCALE
    return jnp.concatenate([after[..., POSITION], velocity, after[..., FEATURES]], -1)


def in_use(slots: Slots) -> Bool[Array, "*batch K"]:
    """Which slots aren't idle."""
    return slots[..., 0] < IDLE / 2


def placed(places: Places, previous: Slots | None) -> Float[Array, "T B K 4"]:
    """Slots with no features. One is at rest in the first frame that it is in use."""
    slots = join(jnp.nan_to_num(places, nan=IDLE), jnp.zeros((*jnp.shape(places)[:-1], 0)))
    before = jnp.concatenate([slots[:1] if previous is None else previous[None, ..., : VELOCITY.stop], slots[:-1]])
    return moved(before, slots).at[..., VELOCITY].multiply((in_use(before) & in_use(slots))[..., None])


def _centres(slots: Slots) -> Float[Array, "*batch K D-2"]:
    return jnp.concatenate([slots[..., POSITION], slots[..., FEATURES]], -1)


class LightAttention(nn.Module):
    """Slots that compete for tokens by place and look, and move to the mean of what they win.

    The logit is -|token - slot|² in a space of scaled positions and unit-length features. With learned
    grouping both scales start at 1, where slots blur into one, and the fields for them aren't read.
    """

    num_slots: int
    reach: float | None = None
    """More than the radius of any one thing. With it, a slot idles until some thing needs it."""
    learns_grouping: bool = False
    position_gain: float = 8.0
    feature_gain: float = 4.0
    inertia: float = 0.01
    """The weight of a slot's own past: it stays put when its object is out of sight."""
    look_reach: float = 1.1
    """Features further apart than this belong to different things. Those of two primary colours are √2 apart."""
    least_ink: float = 0.1
    """Less ink than this, about two pixels' worth, is no thing."""

    crosses_frames: ClassVar[bool] = False
    """Whether a gradient goes from a frame's slots to those of the frame before."""

    def setup(self) -> None:
        if self.learns_grouping:
            self.log_gains = self.param("log_gains", nn.initializers.zeros, (2,))

    def prepare(self, tokens: Tokens) -> Tokens:
        length = jnp.sqrt((tokens.features**2).sum(-2, keepdims=True) + 1e-6)
        return replace(tokens, features=tokens.features / length)

    def start(self, tokens: Tokens) -> Slots:
        """Start at tokens that are bright and far from those already chosen."""
        points = jnp.concatenate([tokens.position, tokens.features], -2)
        gains = self._gains(points.shape[-2])[:, None]

        def choose(gap: Array, _: None) -> tuple[Array, Array]:
            chosen = jnp.take_along_axis(points, jnp.argmax(gap * tokens.weight, -1)[..., None, None], -1)
            return jnp.minimum(gap, (((points - chosen) * gains) ** 2).sum(-2)), chosen[..., 0]

        _, chosen = jax.lax.scan(choose, jnp.full_like(tokens.weight, 1e4), length=self.num_slots)
        chosen = jax.lax.stop_gradient(jnp.moveaxis(chosen, 0, -2))
        return join(chosen[..., :2], chosen[..., 2:])

    def predict(self, slots: Slots) -> Slots:
        step = jnp.clip(slots[..., VELOCITY] / VELOCITY_SCALE, -0.15, 0.15)
        return join(slots[..., POSITION] + 0.75 * step, slots[..., FEATURES])

    def attend(self, slots: Slots, tokens: Tokens) -> tuple[Slots, Attention]:
        points = jnp.concatenate([tokens.position, tokens.features], -2)
        centres = _centres(slots)
        query = centres * self._gains(centres.shape[-1]) ** 2
        # |token|² is the same for every slot, so it drops out of the softmax.
        logits = 2 * query @ points - (query * centres).sum(-1, keepdims=True)
        attention = nn.softmax(logits, -2)
        if self.reach is not None:
            attention *= in_use(slots)[..., None]
        won = attention * tokens.weight[..., None, :]
        total = jnp.einsum("...kn,...cn->...kc", won, points) + self.inertia * centres
        mean = total / (won.sum(-1, keepdims=True) + self.inertia)
        return join(mean[..., :2], mean[..., 2:]), attention

    def reseat(self, slots: Slots, tokens: Tokens, reach: float) -> Slots:
        """Idle the slots that win nothing or share a thing, and wake one for a thing that has no slot.

        Two places are the same thing if they are within 1, counting `reach` or `look_reach` as 1.
        """
        points = jnp.concatenate([tokens.position, tokens.features], -2)
        units = jnp.array([reach] * 2 + [self.look_reach] * tokens.features.shape[-2])

        def gap2(slots: Slots, counted: Bool[Array, "*batch K"]) -> Float[Array, "*batch N"]:
            own, others = _centres(slots) / units, points / units[:, None]
            gaps = (own**2).sum(-1, keepdims=True) - 2 * own @ others + (others**2).sum(-2, keepdims=True)
            return jnp.where(counted[..., None], gaps, 1e4).min(-2)

        newcomer = gap2(slots, in_use(slots)) > 3**2
        slots, attention = self.attend(slots, tokens)
        centres = _centres(slots)
        busy = in_use(slots) & ((attention * tokens.weight[..., None, :]).sum(-1) > self.least_ink)
        # The halves of a thing that is just too large lie 0.85 apart, so a slot that has been woken stays so.
        twins = (((centres[..., None, :] - centres[..., None, :, :]) / units) ** 2).sum(-1) < 0.8**2
        kept = busy & ~(jnp.tril(twins, -1) & busy[..., None, :]).any(-1)

        need = jnp.where(gap2(slots, busy) > 1, tokens.weight, 0)
        # A newcomer pulls the nearest slot off its own thing. It goes first, so that the slot can go back.
        neediest = (need * jnp.where(newcomer, 64, 1)).argmax(-1)
        found = jnp.take_along_axis(points, neediest[..., None, None], -1)[..., None, :, 0]
        spare = ~in_use(slots)  # never one that was busy a moment ago: a slot's track is one thing's
        woken = spare & (spare.cumsum(-1) == 1) & (need.sum(-1, keepdims=True) > self.least_ink)
        centres = jnp.where(kept[..., None], centres, jnp.where(woken[..., None], found, IDLE))
        return join(centres[..., :2], centres[..., 2:] * (kept | woken)[..., None])

    def _gains(self, width: int) -> Float[Array, " width"]:
        gains: Any = (self.position_gain, self.feature_gain)
        if self.learns_grouping:
            # Never below 1: until the CNN finds things, blur is best, and near 0 no gradient would bring them back.
            gains = jnp.exp(LOG_GAIN_RATE * jnp.abs(self.log_gains))
        return jnp.array([gains[0]] * 2 + [gains[1]] * (width - 2))


class PlainAttention(nn.Module):
    """Slot attention as in SAVi and the thesis (section 3.4.2), with a learned start and a gated update.

    A slot has no position of its own: the one in the layout is a linear read-out of its features.
    """

    num_slots: int
    slot_width: int
    precision: Precision = "float32"
    """Of the work on tokens. Slots stay float32."""
    cell: type[nn.Module] | None = None
    """How a slot takes in what it attends to, if not by a GRU."""

    crosses_frames: ClassVar[bool] = True
    reach: ClassVar[None] = None

    def setup(self) -> None:
        width, dense = self.slot_width, functools.partial(nn.Dense, dtype=self.precision)
        self.initial = self.param("initial", nn.initializers.normal(1.0), (self.num_slots, width))
        self.embed = nn.Sequential([dense(width), nn.relu, dense(width), nn.LayerNorm(dtype=self.precision)])
        self.key_value = nn.Dense(2 * width, use_bias=False)
        self.query = nn.LayerNorm()  # its projection would only multiply the keys' own
        self.update = self.cell() if self.cell else nn.GRUCell(width)
        self.locate = nn.Dense(2, kernel_init=nn.initializers.normal(0.1 / width**0.5))

    def prepare(self, tokens: Tokens) -> Tokens:
        inputs = jnp.swapaxes(jnp.concatenate([tokens.features, tokens.position], -2), -1, -2).astype(self.precision)
        # Normalising bends colour and position, so both also go round the MLP, scaled to about its size.
        hidden = jnp.concatenate([self.embed(inputs), 2 * inputs[..., :3], 3 * inputs[..., -2:]], -1)
        return Tokens(jnp.swapaxes(hidden, -1, -2), tokens.position, tokens.weight)

    def start(self, tokens: Tokens) -> Slots:
        features = jnp.broadcast_to(self.initial, (*tokens.weight.shape[:-1], *self.initial.shape))
        return join(self.locate(features), features)

    def predict(self, slots: Slots) -> Slots:
        return slots

    def attend(self, slots: Slots, tokens: Tokens) -> tuple[Slots, Attention]:
        # Keys and values are linear in the tokens, so their matrices go on the few slots instead of the many tokens.
        to_key, to_value = jnp.split(self.key_value(jnp.eye(tokens.features.shape[-2])), 2, -1)
        product = functools.partial(jnp.einsum, preferred_element_type=jnp.float32)
        query = self.query(slots[..., FEATURES]) @ to_key.T / self.slot_width**0.5
        attention = nn.softmax(product("...kc,...cn->...kn", query.astype(self.precision), tokens.features), -2)
        won = attention * tokens.weight[..., None, :]
        total = product("...kn,...cn->...kc", won.astype(self.precision), tokens.features)
        mean = total @ to_value / (won.sum(-1, keepdims=True) + 1e-6)
        features, _ = self.update(slots[..., FEATURES], mean)
        return join(self.locate(features), features), attention
