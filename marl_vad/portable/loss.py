"""Any loss, with the benchmark's settings, as a module inside a user's network."""

from dataclasses import replace
from typing import Any, cast

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax.core import FrozenDict, unfreeze
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from marl_vad.config.agent import NO_LOSS
from marl_vad.config.fields import field_values, group_defaults, groups_of, joined
from marl_vad.config.parts import ENCODERS, LOSSES
from marl_vad.config.settings import Precision, Settings, Table, known_to, merge, nest, validate
from marl_vad.encoders.attention import ON_SLOTS, SlotAttention
from marl_vad.encoders.convnet import Flattened
from marl_vad.encoders.interface import ON_ANY_ENCODER, Representation
from marl_vad.losses.augmented import SHIFTS_ACROSS
from marl_vad.losses.interface import AuxiliaryLoss, Clip, LossOutput, Scalar
from marl_vad.portable.clipping import LOSS
from marl_vad.portable.inputs import Pixels, check_values, sequence
from marl_vad.rendering.frames import Frames, as_images, frame_shape
from marl_vad.studies.shipped import tuned_defaults

Seen = Representation | Float[Array, "T B h w C"] | Float[Array, "T B K D"]
ASKS_FOR = {"uses_actions": "actions", "uses_rewards": "rewards", "uses_encoder": "encode", "uses_policy": "policy"}
ASKS_FOR |= {"uses_belief": "belief", "uses_others_actions": "others_actions"}
"""The field of `Clip` that a loss must be given, for each of its needs."""


class Loss(nn.Module):
    """`loss, terms = Loss("vad")(seen, frames, first)`, to add to your own. It is 0 when T is 1, as it is to act.

    `seen` is what one of our encoders gave, or your own `T B h w C` feature maps, or your own `T B K D` slots.
    """

    kind: str = "vad"
    """A loss of `marl-vad list`, your own as `file.py:Class`, or "none"."""
    weight: float = 1.0
    """Multiplies the weight that the suite's search chose for it: on `slots` if it is given slots, or on `cnn`."""
    settings: Any = FrozenDict()
    """Changes to the benchmark's, by their names in a study file: `{"vad.elbo_weight": 0.1}`."""
    check: bool = True
    """Check the frames' and flags' values as it runs. That takes a host callback, which JAX's cache can't store."""

    @nn.compact
    def __call__(
        self,
        seen: Seen,
        frames: Pixels,
        first: ArrayLike,
        progress: Scalar | float = 0.5,
        key: PRNGKeyArray | None = None,
        **more: Any,
    ) -> LossOutput:
        """`progress`, from 0 to 1, anneals the latent action's temperature. `more` are further fields of `Clip`,
        whose `encode` here takes frames and flags, and returns what `seen` is.

        Without a `key`, its noise is seeded by what it is shown, which is new at every gradient step.
        """
        clip = Clip(
            jnp.zeros(()), *sequence(frames, first), representation=_represented(seen, jnp.shape(first)), **more
        )
        if self.kind == NO_LOSS or (jnp.shape(first)[0] < 2 and not self.is_initializing()):
            return jnp.zeros(()), {}
        if self.is_initializing():  # perhaps on one frame
            clip = jax.tree.map(lambda x: jnp.concatenate([x, x]), replace(clip, slots=jnp.zeros(1)))
        elif self.check:
            check_values(frames, first)
        loss, terms = _OnSlots(self.kind, self.settings, name=LOSS)(clip, progress, key)
        return self.weight * loss, terms


class _OnSlots(nn.Module):
    """The loss, and whatever it takes to give it slots."""

    kind: str
    settings: Any

    @nn.compact
    def __call__(self, clip: Clip, progress: Scalar | float, key: PRNGKeyArray | None) -> LossOutput:
        seen = clip.representation
        assert seen is not None
        recipe = merge(ON_ANY_ENCODER, {} if seen.slots is None else ON_SLOTS, _of_the_game(clip))
        loss = _made(self.kind, recipe, nest(unfreeze(self.settings)))
        if missing := [name for need, name in ASKS_FOR.items() if getattr(loss, need) and getattr(clip, name) is None]:
            raise ValueError(f"the loss {self.kind} needs {missing[0]}=..., as marl_vad.Clip describes it")
        tuned = tuned_defaults(ENCODERS.stored_name("cnn" if seen.slots is None else "slots"), self.kind)
        if seen.slots is None and (loss.needs_slots or loss.prefers_slots):
            seen = replace(seen, slots=SlotAttention()(jnp.asarray(seen.feature_map), clip.first))
        elif seen.slots is None and seen.features is None:
            seen = replace(seen, features=Flattened()(jnp.moveaxis(jnp.asarray(seen.feature_map), -1, 0)))
        slots = seen.as_slots()
        if key is None:
            key = jax.random.key(
                jax.lax.bitcast_convert_type(jax.lax.stop_gradient(slots).sum(dtype="float32"), "uint32")
            )
        if (encode := cast(Any, clip.encode)) is not None:

            def encode_again(altered: Frames) -> Representation:
                return _represented(encode(as_images(altered), clip.first), jnp.shape(slots)[:2])

            clip = replace(clip, encode=encode_again, encode_target=encode_again)
        value, terms = loss(replace(clip, slots=slots, representation=seen), key, progress)
        return tuned.get("ppo", {}).get("loss_weight", 1.0) * value, terms


class _Precise(Settings):
    precision: Precision = "float32"


def _of_the_game(clip: Clip) -> Table:
    """The settings that the benchmark takes from a task."""
    shift = {"shift": max(1, min(frame_shape(cast(Frames, clip.frames))) // SHIFTS_ACROSS)}
    codes = {} if clip.actions is None else {"vad": {"num_actions": clip.actions.shape[-1]}}
    return {"curl": shift, "drq": shift} | codes


def _made(name: str, recipe: Table, changes: Table) -> AuxiliaryLoss:
    kind = LOSSES.load(name)
    model = joined((_Precise, *groups_of(kind, LOSSES)))
    config = validate(model, merge(group_defaults(kind), known_to(model, recipe), changes))
    return kind(**field_values(kind, LOSSES, config))


def _represented(seen: Seen, steps: tuple[int, ...]) -> Representation:
    if isinstance(seen, Representation):
        return seen
    shape: tuple[int, ...] = getattr(seen, "shape", ())
    if len(shape) not in (4, 5) or shape[:2] != steps or (len(shape) == 5 and shape[2] != shape[3] == shape[4]):
        raise ValueError(
            f"a loss needs feature maps with the axes T B H W C, from before any flattening or pooling, "
            f"or T B K D slots, where T B is {steps}; got {shape or type(seen).__name__}"
        )
    return Representation(feature_map=seen) if len(shape) == 5 else Representation(slots=seen)
