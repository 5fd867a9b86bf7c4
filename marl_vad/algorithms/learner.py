"""One set of parameters, with its auxiliary loss. It knows losses and encoders by interface only."""

import functools
import math
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import optax
from flax import struct
from jaxtyping import PRNGKeyArray

from marl_vad.agents.agent import Agent, Inputs, Step, leading, merged, rows
from marl_vad.algorithms.execution import Execution
from marl_vad.algorithms.experience import Experience, as_vectors
from marl_vad.algorithms.optimiser import Parts, descend, first_moments
from marl_vad.algorithms.weights import split_weights, with_weights
from marl_vad.config.settings import UsageError
from marl_vad.encoders.attention import SlotAttention
from marl_vad.encoders.interface import Representation
from marl_vad.losses.interface import AuxiliaryLoss, Clip, Scalar, checked_output, is_zero
from marl_vad.rendering.display import Display
from marl_vad.rendering.frames import Frames, batch_shape

Terms = dict[str, Scalar]
PERCEPTION_PARTS = ("encoder", "finder")
"""The parts of an agent that are clipped apart from its policy."""
MAP_SLOTS = "map_slots"
"""The part by which a loss finds slots in a feature map."""
RUN_ONCE = {"xla_backend_optimization_level": 0}
"""Optimising code that runs once takes longer than running it."""


@struct.dataclass
class LearnerState:
    params: Parts
    """"policy" and any of `PERCEPTION_PARTS`, "loss" and `MAP_SLOTS`."""
    optimiser: Parts
    target_params: Parts | None = None
    """A moving average of `params`, if the loss asks for one."""
    loss_state: dict[str, Any] | None = None
    """The loss's other flax collections, such as BatchNorm's statistics."""


@struct.dataclass
class Auxiliary:
    """What an auxiliary loss adds to a gradient step."""

    loss: Scalar
    terms: Terms
    state: dict[str, Any] | None


def agent_params(params: Parts) -> dict[str, Any]:
    """The parts that act, as the agent's network expects them."""
    return params["policy"] | {part: params[part] for part in PERCEPTION_PARTS if part in params}


@jax.tree_util.register_pytree_node_class
@dataclass(frozen=True)
class Learner:
    """As a pytree, its leaves are its weights and rates. So learners that differ only in those share compiled code."""

    network: Agent
    config: Any
    """The table [ppo]."""
    learning_rate: float
    restarts: bool = False
    """Whether its experience can cross episodes."""
    piece_size: int = 32
    """Most episodes in one gradient computation, but at least a group; a minibatch's pieces are averaged."""
    execution: Execution = Execution()
    display: Display | None = None
    loss: AuxiliaryLoss | None = None
    action_lag: int = 0
    group_size: int | None = None
    """With an encoder: the most episodes whose encoder_share is rounded together, and given to the loss as one clip."""

    traced_fields: ClassVar[tuple[str, ...]] = ("learning_rate",)

    @functools.cached_property
    def _split(self) -> tuple[Any, Any]:
        template, weights = split_weights(self)
        return (weights,), template

    def tree_flatten(self) -> tuple[Any, Any]:
        return self._split

    @staticmethod
    def tree_unflatten(template: "Learner", children: Any) -> "Learner":
        return with_weights(template, children[0])

    def init_agent(self, key: PRNGKeyArray, inputs: Inputs) -> Parts:
        """The agent's first parameters, given `B N` inputs. The loss never changes them."""
        return _once(Learner._init_agent)(replace(self, loss=None), jax.random.split(key)[0], inputs)

    def init(self, key: PRNGKeyArray, params: Parts, example: Experience | None) -> LearnerState:
        """Its whole first state. A loss makes its own parameters from experience of the right shapes."""
        return _once(Learner._init)(self, jax.random.split(key)[1], params, example)

    def forward(
        self, params: Parts, state: LearnerState, old: Experience, key: PRNGKeyArray, progress: Scalar
    ) -> tuple[Any, Auxiliary]:
        """The head's outputs in each row of one group, as functions of `params`; and the auxiliary loss."""
        inputs, step = self.replay(params, old)
        if (module := self.loss) is None:
            return step.outputs, Auxiliary(jnp.zeros(()), {}, None)
        clip, held = self.clip(params, state.target_params, old, inputs, step), state.loss_state or {}
        options: dict[str, Any] = {"rngs": _rngs(key), "mutable": list(held)}
        if (average := state.target_params) is not None:
            slots = self._part(average, self.replay(average, old)[1], old).as_slots()
            targets, _ = module.apply({"params": average["loss"]} | held, slots, method="targets", **options)
            clip = replace(clip, targets=targets)
        output, collections = module.apply({"params": params["loss"]} | held, clip, key, progress, **options)
        loss, named = checked_output(output)
        loss *= self.config.loss_weight
        if not is_zero(self.config.loss_fade):
            loss *= 1 - self.config.loss_fade * progress
        terms = {f"aux_{name}": value for name, value in named.items()}
        if "aux_loss" in terms:  # the name is ours
            terms["aux_loss_term"] = terms["aux_loss"]
        return step.outputs, Auxiliary(loss, terms | {"aux_loss": loss}, dict(collections) or None)

    def replay(self, params: Parts, old: Experience) -> tuple[Inputs, Step]:
        """The agent's call on rows that it has played. Only the episodes that are encoded again are drawn."""
        inputs = Inputs(old.records, old.past_actions, old.available)
        if self.display is not None:
            assert old.carries is not None and old.carries.seen is not None and old.seen is not None
            episodes, agents = old.first.shape[1], math.prod(old.first.shape[2:])
            count = max(math.ceil(episodes * self.network.encoder_share), -(-self._clip_size(old) // agents))
            frames = self.display(leading(old.records, count), old.first.ndim)
            inputs = replace(inputs, observation=frames, acted=(old.carries.seen, old.seen))
        return inputs, self._bound(params)(rows(old.carries, 0), inputs, self._first(old))[1]

    def clip(self, params: Parts, target_params: Parts | None, old: Experience, inputs: Inputs, step: Step) -> Clip:
        """All that the auxiliary loss may see of a group. An episode's agents lie side by side in it."""
        assert self.loss is not None
        axes, size, seen = old.first.ndim - 1, self._clip_size(old), self._part(params, step, old)
        whole = merged(old, axes)
        part, heads, network = leading(whole, size), self.network.heads, functools.partial(self._bound, params)

        def policy(seen: Representation) -> tuple[Any, Any]:
            own = leading(whole, seen.as_slots().shape[1])
            outputs = network().decide(rows(own.carries, 0).memory, seen, own.available, self._first(own))
            return outputs.policy, outputs.value

        def others_policy() -> Any:
            batch, first = part.others_actions.shape[1:3], self._first(part)
            carry = network().start(part.others_views, batch)
            flags = None if first is None else first[..., None]
            anything = None if part.available is None else jnp.ones(part.others_actions.shape, bool)
            return network().decide(carry.memory, part.others_views, anything, flags).policy

        def encode(params: Parts, altered: Frames) -> Any:
            own = leading(whole, batch_shape(altered)[1]) if len(batch_shape(altered)) == 2 else part
            if batch_shape(altered) != own.first.shape:
                raise ValueError(f"frames to encode need the clip's axes T B; got {batch_shape(altered)}")
            # What the agent brought to the true frames would show any shift of these as motion.
            agent, inputs = self._bound(params), Inputs(altered, own.past_actions)
            carry = agent.start(rows(altered, 0), own.first.shape[1:])
            acted = jax.lax.stop_gradient(agent.perceive(carry, inputs, self._first(own))[:2])
            seen = agent.perceive(carry, replace(inputs, acted=acted), self._first(own))[2]
            return self._with_slots(params, seen, own)

        def clip_of(own: Experience, seen: Representation) -> Clip:
            return Clip(
                seen.as_slots(),
                first=own.first,
                present=seen.present,
                actions=as_vectors(own.actions, heads.num_actions, heads.continuous),
                discrete=not heads.continuous,
                action_lag=self.action_lag,
                guesses=None if seen.guesses is None else seen.guesses[1:],
                representation=seen,
                rewards=jnp.pad(jnp.asarray(own.raw_rewards), ((0, 1), (0, 0))),
                others_actions=own.others_actions,
                others_observations=own.others_observations,
                policy=policy,
            )

        clip = replace(clip_of(part, seen), batch=clip_of(whole, merged(step.seen, axes)), others_policy=others_policy)
        clip = replace(clip, belief=leading(merged(step.belief, axes), size))
        if self.display is not None:
            clip = replace(
                clip,
                frames=leading(merged(inputs.observation, axes), size),
                encode=functools.partial(encode, params),
                encode_target=None if target_params is None else functools.partial(encode, target_params),
                guess=None if seen.guesses is None else lambda slots: network().finder.guess(slots),
            )
        return clip.given_to(self.loss)

    def apply(self, state: LearnerState, grads: Parts, progress: Scalar) -> LearnerState:
        """The state after a step down these gradients."""
        config, left = self.config, 1 - progress if self.config.anneal else 1
        rates = dict.fromkeys(grads, left * self.learning_rate)
        if "encoder" in rates:
            rates["encoder"] = left * (self.learning_rate * config.encoder_rate)
        params, moments = descend(state.params, state.optimiser, grads, rates, config.max_grad_norm)
        average = state.target_params
        if self.loss is not None and self.loss.target_decay is not None:
            average = optax.incremental_update(params, average, 1 - self.loss.target_decay)
        return replace(state, params=params, optimiser=moments, target_params=average)

    def _init_agent(self, key: PRNGKeyArray, inputs: Inputs) -> Parts:
        def first_step(agent: Agent) -> None:
            batch = jax.tree.leaves(inputs)[0].shape[:2]
            agent(agent.start(inputs.observation, batch), rows(inputs, None), None)

        variables = self.network.init(key, method=first_step)
        if others := sorted(set(variables) - {"params"}):
            raise UsageError(f"an encoder can't keep {others[0]}: a frame must look the same when it is replayed")
        rest = dict(variables["params"])
        return {part: rest.pop(part) for part in PERCEPTION_PARTS if part in rest} | {"policy": rest}

    def _init(self, key: PRNGKeyArray, params: Parts, example: Experience | None) -> LearnerState:
        loss_state, keeps_average = None, False
        if self.loss is not None and example is not None:
            inputs, step = self.replay(params, example)
            if step.seen.slots is None and (self.loss.needs_slots or self.loss.prefers_slots):
                params = params | self._slot_finder(jax.random.fold_in(key, 1), step.encoded or step.seen)
            keeps_average, rngs = self.loss.target_decay is not None, _rngs(key) | {"params": key}
            clip = self.clip(params, params if keeps_average else None, example, inputs, step)
            if keeps_average:
                clip = replace(clip, targets=self.loss.init_with_output(rngs, clip.slots, method="targets")[0])
            collections = dict(self.loss.init(rngs, clip, key, jnp.zeros(())))
            params, loss_state = params | {"loss": collections.pop("params", {})}, collections or None
        moments = first_moments(params, self.config.max_grad_norm)
        return LearnerState(params, moments, jax.tree.map(jnp.copy, params) if keeps_average else None, loss_state)

    def _bound(self, params: Parts) -> Any:
        return self.network.bind({"params": agent_params(params)})

    def _first(self, own: Experience) -> Any:
        return own.first if self.restarts else None

    def _clip_size(self, old: Experience) -> int:
        encoded = math.ceil(old.first.shape[1] * self.network.encoder_share) * math.prod(old.first.shape[2:])
        return (self.loss and self.loss.clip_episodes) or encoded

    def _part(self, params: Parts, step: Step, old: Experience) -> Representation:
        """What the agent made of the clip's episodes."""
        seen, own = leading(merged((step.encoded or step.seen, old), old.first.ndim - 1), self._clip_size(old))
        return self._with_slots(params, seen, own)

    def _with_slots(self, params: Parts, seen: Representation, own: Experience) -> Representation:
        if MAP_SLOTS not in params:
            return seen
        attention = SlotAttention().bind({"params": params[MAP_SLOTS]})
        return replace(seen, slots=attention(jnp.asarray(seen.feature_map), self._first(own)))

    def _slot_finder(self, key: PRNGKeyArray, seen: Representation) -> Parts:
        """The parameters by which the loss finds slots that the encoder doesn't have, if it can."""
        assert self.loss is not None
        name = type(self.loss).__name__
        if self.loss.needs_slots and self.loss.uses_batch:
            raise UsageError(f"the loss {name} needs an encoder whose slots the policy reads, such as slots")
        if seen.feature_map is not None:
            return {MAP_SLOTS: SlotAttention().init(key, merged(seen.feature_map, seen.feature_map.ndim - 4))["params"]}
        if self.loss.needs_slots:
            raise UsageError(
                f"the loss {name} needs slots, and this encoder's output has no places in it; "
                "return a feature map, B H W C, from before any flattening or pooling, or B K D slots"
            )
        return {}


@functools.cache
def _compiled_once(function: Any) -> Any:
    return jax.jit(function, compiler_options=RUN_ONCE)


def _once(function: Any) -> Any:
    """Only an outermost jit takes compiler options."""

    def call(*arguments: Any) -> Any:
        is_traced = any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(arguments))
        return (function if is_traced else _compiled_once(function))(*arguments)

    return call


def _rngs(key: PRNGKeyArray) -> dict[str, PRNGKeyArray]:
    """flax draws from "params" for any stream that it isn't given, Dropout's included."""
    return {"params": jax.random.fold_in(key, 2**31)}
