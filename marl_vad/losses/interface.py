"""What an auxiliary loss is given, and what it returns."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from marl_vad.config.fields import Part
from marl_vad.config.run import RunConfig
from marl_vad.config.settings import Table
from marl_vad.encoders.interface import Representation
from marl_vad.rendering.frames import Frames, batch_shape

Scalar = Float[Array, ""]
LossOutput = tuple[Scalar, dict[str, Scalar]]
"""The weighted loss to minimise, and named terms to log."""
_ON_REQUEST = {
    "uses_actions": ("actions", "guesses", "guess"),
    "uses_rewards": ("rewards",),
    "uses_policy": ("policy",),
    "uses_belief": ("belief",),
    "uses_encoder": ("encode", "encode_target"),
    "uses_others_actions": ("others_actions", "others_observations"),
    "uses_others_views": ("others_policy",),
    "uses_batch": ("batch",),
}
NEEDS = ("needs_slots", "prefers_slots", *_ON_REQUEST)


@struct.dataclass
class Clip:
    """T consecutive frames of B environments, as slots. It may start anywhere and cross resets."""

    slots: Float[Array, "T B K D"]
    """From an encoder without slots, its features as a single one."""
    frames: Frames | None = None
    """`T B H W 3`, or their patches. Without frames, L_VAD skips its decoder."""
    first: Bool[Array, "T B"] | None = None
    """True where a frame begins an episode. None: no reset happens inside the clip."""
    present: Bool[Array, "T B K"] | None = None
    """False for padded slots, and for every slot of a padded step. None: all are real."""
    actions: Float[Array, "T B A"] | None = None
    """The agent's own action after seeing each frame, one-hot if discrete. Only if the loss asks."""
    targets: Any = None
    """What the loss's `targets` method gave for the moving average of the networks. Only if the loss has one."""
    discrete: bool = struct.field(pytree_node=False, default=True)
    """Whether `actions` are one-hot."""
    action_lag: int = struct.field(pytree_node=False, default=0)
    """Frames t and t+1 reveal the action of step t - action_lag."""
    guesses: Float[Array, "T-1 B K A"] | None = None
    """Logits of each slot's action, from the inverse model by which the agent finds itself. Only if it has one."""
    context: Float[Array, "T B K C"] | None = None
    """What else is known of each slot, such as its surroundings. Predictions may read it; none is made of it."""
    representation: Representation | None = None
    """All that the agent made of the frames. Its `slots` are None if the encoder has none."""
    rewards: Float[Array, "T B"] | None = None
    """The agent's raw reward for its action after each frame; 0 on an episode's last. Only if the loss asks."""
    others_actions: Float[Array, "T B N-1 A"] | None = None
    """The other agents' true actions, as `actions`, padded with zeros to the widest. Only if the loss asks."""
    policy: Callable[[Representation], tuple[Any, Array]] | None = struct.field(pytree_node=False, default=None)
    """A representation to the agent's policy, as a distrax distribution, and its value. Only if the loss asks."""
    others_policy: Callable[[], Any] | None = struct.field(pytree_node=False, default=None)
    """The agent's policy in the place of each other agent, with the axes `T B N-1`. Only if the loss asks."""
    encode: Callable[[Frames], Representation] | None = struct.field(pytree_node=False, default=None)
    """`T B` altered frames to what the agent would make of them. Only if the loss asks."""
    encode_target: Callable[[Frames], Representation] | None = struct.field(pytree_node=False, default=None)
    """The same for the encoder's moving average, without gradients. Only if the loss has a `target_decay` too."""
    guess: Callable[[Array], Array] | None = struct.field(pytree_node=False, default=None)
    """`guesses`, as a function of the slots."""
    batch: "Clip | None" = None
    """All the episodes that the policy learns from beside these, which come first. It has no frames, and the slots of
    those that weren't encoded again are what the agent saw when it acted. Only if the loss asks."""
    others_observations: Float[Array, "T B N-1 F"] | None = None
    """With `others_actions`: the vectors that the task gives the other agents, padded with zeros to the widest."""
    belief: Float[Array, "T B F"] | None = None
    """All that the agent's head reads: its features, its latest actions and its memory. Only if the loss asks."""

    @property
    def features(self) -> Float[Array, "T B F"]:
        """One vector per frame from any encoder: its features, or else the slots end to end."""
        if self.representation is not None and self.representation.features is not None:
            return self.representation.features
        return self.slots.reshape(*self.slots.shape[:2], -1)

    def given_to(self, loss: "AuxiliaryLoss") -> "Clip":
        """This clip without what the loss didn't ask for."""
        unasked = (names for need, names in _ON_REQUEST.items() if not getattr(loss, need))
        withheld: dict[str, Any] = {name: None for names in unasked for name in names}
        seen = self.representation
        if seen is not None and not (loss.uses_actions or loss.uses_policy):
            seen = replace(seen, actions=None, guesses=None, evidence=None)
        batch = withheld.pop("batch", self.batch and self.batch.given_to(loss))
        return replace(self, representation=seen, batch=batch, **withheld)

    def checked(self) -> "Clip":
        """This clip with its padding zeroed, or a ValueError that names the axes expected."""
        shape = self.slots.shape
        if len(shape) != 4 or shape[0] < 2:
            raise ValueError(f"slots must have the axes T B K D, with T at least 2; got shape {shape}")
        found = {
            "first": ("T B", shape[:2], None if self.first is None else self.first.shape),
            "present": ("T B K", shape[:3], None if self.present is None else self.present.shape),
            "frames": ("T B H W 3", shape[:2], None if self.frames is None else batch_shape(self.frames)),
            "actions": ("T B A", shape[:2], _leading(self.actions)),
            "context": ("T B K C", shape[:3], _leading(self.context)),
            "guesses": ("T-1 B K A", (shape[0] - 1, *shape[1:3]), _leading(self.guesses)),
        }
        for name, (axes, expected, actual) in found.items():
            if actual is not None and actual != expected:
                raise ValueError(f"{name} must have the axes {axes}, starting {expected}; got {actual}")
        if self.present is None:
            return self
        present = self.present.astype(bool)
        slots, context = jax.tree.map(lambda x: jnp.where(present[..., None], x, 0), (self.slots, self.context))
        return replace(self, slots=slots, context=context, present=present)

    def real(self) -> Bool[Array, "T B K"]:
        """Which slots aren't padding."""
        return jnp.ones(self.slots.shape[:3], bool) if self.present is None else self.present

    def pairs(self) -> Bool[Array, "T-1 B K"]:
        """Where a slot is real at both t and t+1, within one episode."""
        real = self.real()
        return real[:-1] & real[1:] & self._continues()[1:, :, None]

    def causes(self) -> tuple[Float[Array, "T-1 B A"], Bool[Array, "T-1 B"]]:
        """The own action that frames t and t+1 reveal, and whether it is in this clip and episode."""
        if self.actions is None:
            raise ValueError("this loss needs the clip's actions; a loss asks for them with uses_actions = True")
        actions, known = self.actions, jnp.ones(self.slots.shape[:2], bool)
        for _ in range(self.action_lag):
            actions = jnp.roll(actions, 1, 0)
            known = jnp.roll(known, 1, 0).at[0].set(False) & self._continues()
        return jnp.where(known[..., None], actions, 0)[:-1], known[:-1]

    def next_frames(self) -> Frames:
        """Frames 1 to T-1."""
        return jax.tree.map(lambda x: x[1:], self.frames)

    def earlier_context(self) -> Float[Array, "T-1 B K C"] | None:
        """The context of frames 0 to T-2."""
        return None if self.context is None else self.context[:-1]

    def _continues(self) -> Bool[Array, "T B"]:
        return jnp.ones(self.slots.shape[:2], bool) if self.first is None else ~self.first.astype(bool)


class AuxiliaryLoss(nn.Module, Part):
    """A flax module that turns a clip into a loss. Its gradient reaches the encoder through `clip.slots`."""

    needs_slots: ClassVar[bool] = False
    """Set it to be given slots: the encoder's, or ones found in its feature map. Any other encoder is refused."""
    prefers_slots: ClassVar[bool] = False
    """The same, but any other encoder's features will do."""
    uses_actions: ClassVar[bool] = False
    """Set it to be given the agent's own actions."""
    uses_rewards: ClassVar[bool] = False
    """Set it to be given the agent's rewards."""
    uses_policy: ClassVar[bool] = False
    """Set it to be given `clip.policy`. The loss's gradient then reaches the actor and the critic too."""
    uses_belief: ClassVar[bool] = False
    """Set it to be given `clip.belief`. The loss's gradient then reaches the read-out and the memory too."""
    uses_encoder: ClassVar[bool] = False
    """Set it to be given `clip.encode` and, with a `target_decay`, `clip.encode_target`."""
    uses_others_actions: ClassVar[bool] = False
    """Set it to be given the other agents' true actions. Every report then marks the arm as privileged."""
    uses_others_views: ClassVar[bool] = False
    """Set it, with `uses_others_actions`, to be given `clip.others_policy`. It is for an agent that observes state."""
    uses_batch: ClassVar[bool] = False
    """Set it to be given `clip.batch`."""
    clip_episodes: ClassVar[int | None] = None
    """Set it to be given clips of exactly this B."""
    traced_fields: ClassVar[tuple[str, ...]] = ()
    """Name your weights here, and all their values but 0 share one compilation. They arrive as JAX scalars."""

    @classmethod
    def settings(cls, task: Any, agent: int) -> Table:
        """The defaults that it brings to a run's other settings, for this agent of this task."""
        return {}

    @nn.nowrap
    def check(self, run: RunConfig) -> None:
        """Raise a `UsageError` if it can't be part of this run."""

    @property
    def heavy(self) -> bool:
        """Whether it has full-size convolutions, so that one episode is as much as a CPU should hold at once."""
        return False

    def codes(self, clip: Clip) -> Int[Array, "T-1 B K"] | None:
        """Each transition's likeliest latent action, if it has discrete ones, for `eval` and `watch`."""
        return None

    def watch(self, clip: Clip) -> Any:
        """The `Lesson` of a loss that copies other agents, for `watch`."""
        return None

    @property
    def target_decay(self) -> float | None:
        """Set it to have the trainer keep a moving average of the encoder and this module, for `targets`."""
        return None

    def targets(self, slots: Float[Array, "T B K D"]) -> Any:
        """Runs on the moving average, without gradients; the result arrives as `clip.targets`."""
        return slots

    def __call__(self, clip: Clip, key: PRNGKeyArray, progress: Scalar | float) -> LossOutput:
        """`progress` runs from 0 at the start of training to 1 at its end."""
        raise NotImplementedError


def _leading(array: Array | None) -> tuple[int, ...] | None:
    return None if array is None else array.shape[:-1]


def masked_mean(values: Float[Array, "*axes"], mask: Bool[Array, "*axes"]) -> Scalar:
    """The mean where `mask` is true; 0 if it never is."""
    return jnp.where(mask, values, 0).sum() / jnp.maximum(mask.sum(), 1)


def checked_output(output: Any) -> LossOutput:
    """What a loss returned, or a TypeError that says what it should have."""
    if not (isinstance(output, tuple) and len(output) == 2 and isinstance(output[1], dict)):
        raise TypeError("a loss must return (scalar, {name: scalar})")
    for name, value in [("the loss", output[0]), *output[1].items()]:
        if not isinstance(value, jax.Array | float | int) or jnp.ndim(value):
            raise TypeError(f"{name} must be a scalar; got {getattr(value, 'shape', type(value).__name__)}")
    if not jnp.issubdtype(jnp.result_type(output[0]), jnp.floating):
        raise TypeError("the loss must be a floating-point scalar")
    return output[0], {str(name): jnp.asarray(value, jnp.float32) for name, value in output[1].items()}


def is_zero(weight: Any) -> bool:
    """Whether a weight switches its term off. One that is traced never does."""
    return isinstance(weight, int | float) and weight == 0
