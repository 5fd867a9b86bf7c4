"""Q-learning on a team's value, which a mixer makes of its agents' values. VDN (Sunehag et al., 2018) adds them up.

The buffer holds simulator states, and observations are made from them on replay, so an auxiliary loss sees what
today's encoder makes of yesterday's episodes. A stored rollout is replayed from a blank memory. Evaluation is greedy.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Annotated, Any, ClassVar

import distrax
import flashbax
import jax
import jax.numpy as jnp
import optax
from flax import struct
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray, UInt32
from pydantic import Field

from marl_vad.agents.agent import Carry, rows
from marl_vad.agents.heads import DuelingQ, Policy
from marl_vad.algorithms.descent import Learners, States, gradient_step
from marl_vad.algorithms.execution import Execution, scan
from marl_vad.algorithms.experience import Episodes, Experience
from marl_vad.algorithms.learner import Terms, agent_params
from marl_vad.algorithms.returns import estimate_advantages, row_weights
from marl_vad.algorithms.rollout import Rollout
from marl_vad.algorithms.settings import ReturnConfig
from marl_vad.algorithms.trainer import Trainer, TrainState
from marl_vad.config.run import RunConfig
from marl_vad.config.settings import Fraction, Positive, UsageError
from marl_vad.encoders.layers import ABSENT
from marl_vad.losses.interface import Scalar
from marl_vad.rendering.backgrounds import Backdrop

Mix = Callable[[dict[str, Any], Float[Array, "T B N"]], Float[Array, "T B"]]
"""Every learner's outputs and the agents' values, to the team's."""


@struct.dataclass
class Stored:
    """What the buffer keeps of a rollout."""

    states: Any
    backdrop: Backdrop | None
    actions: Int[Array, "T+1 B N"]
    rewards: Float[Array, "T B N"]
    """With any bonus."""
    first: Bool[Array, "T+1 B"]
    last: Bool[Array, "T+1 B"]
    terminated: Bool[Array, "T+1 B"]
    bonus: Float[Array, "T B N"] | None = None

    @classmethod
    def of(cls, episodes: Episodes) -> "Stored":
        flags, actions = (episodes.first, episodes.last, episodes.terminated), jnp.stack(episodes.actions, -1)
        return cls(episodes.states, episodes.backdrop, actions, episodes.shaped_rewards, *flags, episodes.bonus)

    def episodes(self) -> Episodes:
        raw, flags = self.rewards - (0 if self.bonus is None else self.bonus), (self.first, self.last, self.terminated)
        return Episodes({}, jnp.unstack(self.actions, axis=-1), raw, self.bonus, *flags, self.states, self.backdrop)


@dataclass(frozen=True)
class Replay:
    """All that learning needs and no weight changes. Called, it is the objective."""

    rollout: Rollout
    mix: Mix
    room: int
    batch_episodes: int
    gradient_steps: int
    td_lambda: float
    target_rate: float

    @property
    def buffer(self) -> Any:
        return flashbax.make_item_buffer(self.room, 1, self.batch_episodes, add_batches=True)

    def team_value(self, outputs: dict[str, Any], actions: dict[str, Int[Array, "T B N"]]) -> Float[Array, "T B"]:
        taken = (jnp.take_along_axis(outputs[g.name].q, actions[g.name][..., None], -1) for g in self.rollout.team)
        return self.mix(outputs, jnp.concatenate(list(taken), 2)[..., 0])

    def targets(
        self, online: dict[str, Any], target: dict[str, Any], drawn: Stored, config: Any
    ) -> Float[Array, "T B"]:
        """Peng's Q(λ), with double Q-learning: the online Q-values choose, and the target's judge."""
        best = self.team_value(target, {group.name: online[group.name].q.argmax(-1) for group in self.rollout.team})
        rewards = drawn.rewards.mean(-1)
        return estimate_advantages(rewards, best, drawn.last, drawn.terminated, config, self.td_lambda) + best[:-1]

    def __call__(self, config: ReturnConfig, outputs: dict[str, Any], data: tuple) -> tuple[Scalar, Terms]:
        actions, targets, weights = data
        error = (weights * optax.l2_loss(self.team_value(outputs, actions)[:-1], targets)).mean()
        return error, {"td_loss": error}


class VDN(Trainer):
    """Q-learning on the sum of the agents' values."""

    learning_rate: Positive = 5e-3
    """Adam's rate at the start."""
    buffer_episodes: Annotated[int, Field(ge=1, le=2**20)] = 256
    """Episodes in the replay buffer, which always has room for one update's."""
    batch_episodes: Annotated[int, Field(ge=1, le=4096)] = 16
    """Episodes in a gradient step."""
    gradient_steps: Annotated[int, Field(ge=1, le=4096)] = 8
    """Gradient steps in an update."""
    td_lambda: Fraction = 0.8
    """The lambda of Peng's Q(lambda) targets."""
    target_rate: Annotated[float, Field(gt=0, le=1)] = 0.2
    """How far the target network moves toward the learned one in a gradient step."""
    final_epsilon: Fraction = 0.15
    """The chance of a random action, which falls to this from 1."""
    explore_fraction: Annotated[float, Field(gt=0, le=1)] = 0.1
    """The share of training over which it falls."""
    ppo: ReturnConfig = ReturnConfig()  # type: ignore[assignment]

    settings_table = "vdn"
    uses_states: ClassVar[bool] = True
    head_kind = DuelingQ

    def __init__(self, config: RunConfig, execution: Execution = Execution()) -> None:  # noqa: B008
        super().__init__(config, execution)
        if self.task.cooperative is False or self.task.continuous:
            why = "is competitive" if self.task.cooperative is False else "has continuous actions"
            raise UsageError(f"{config.algorithm} learns one team's value of discrete actions, and {config.task} {why}")
        room = max(self.buffer_episodes, config.num_envs, self.batch_episodes)
        sizes = self.batch_episodes, self.gradient_steps, self.td_lambda, self.target_rate
        self.replay = Replay(self.rollout, self.mix, room, *sizes)

    @staticmethod
    def mix(outputs: dict[str, Any], values: Float[Array, "T B N"]) -> Float[Array, "T B"]:
        """The team's value. It must rise with each agent's, so that each can act greedily on its own."""
        return values.sum(-1)

    @staticmethod
    def behaviour(policy: Policy, exploration: Scalar) -> Policy:
        """ε-greedy, among the available actions."""
        assert isinstance(policy, distrax.Categorical)
        greedy, available = jax.nn.one_hot(policy.logits.argmax(-1), policy.num_categories), policy.logits > ABSENT / 2
        evenly = available / available.sum(-1, keepdims=True)
        return distrax.Categorical(probs=(1 - exploration) * greedy + exploration * evenly)

    def exploration(self, progress: Scalar) -> Scalar:
        return 1 + (self.final_epsilon - 1) * jnp.minimum(progress / self.explore_fraction, 1)

    def init(self, seed: UInt32[ArrayLike, ""]) -> TrainState:
        state = super().init(seed)
        one = rows(Stored.of(self.blank(self.acting(state), 1)), (slice(None), 0))
        target = jax.tree.map(jnp.copy, _acting_parts(state.learners))
        return replace(state, extra={"target": target, "buffer": self.replay.buffer.init(one)})

    def learn(
        self, state: TrainState, episodes: Episodes, keys: dict[str, PRNGKeyArray], progress: Scalar
    ) -> tuple[TrainState, Terms]:
        learners, extra, terms = self.compiled(_learn, self.learners)(
            self.replay, self.learners, state.learners, state.extra, episodes, next(iter(keys.values())), progress
        )
        return replace(state, learners=learners, extra=extra), terms | {"epsilon": self.exploration(progress)}


def _learn(
    replay: Replay, learners: Learners, states: States, extra: Any, episodes: Episodes, key: Any, progress: Scalar
) -> tuple[States, Any, Terms]:
    buffer = replay.buffer.add(extra["buffer"], _swapped(Stored.of(episodes)))

    def step(carry: tuple, keys: PRNGKeyArray) -> tuple[tuple, Terms]:
        states, target = carry
        drawn = _swapped(replay.buffer.sample(buffer, keys[0]).experience)
        experience, data = _replayed(replay, learners, _acting_parts(states), target, drawn)
        states, terms = gradient_step(replay, learners, states, experience, data, keys[1], progress)
        return (states, optax.incremental_update(_acting_parts(states), target, replay.target_rate)), terms

    (states, target), terms = scan(step, (states, extra["target"]), jax.random.split(key, (replay.gradient_steps, 2)))
    return states, {"target": target, "buffer": buffer}, jax.tree.map(jnp.mean, terms)


@functools.partial(jax.jit, static_argnums=0)
def _replayed(
    replay: Replay, learners: Learners, online: Any, target: Any, drawn: Stored
) -> tuple[dict[str, Experience], tuple]:
    """Each learner's side of stored rollouts, as today's networks make of it; and the objective's data."""
    episodes, team = drawn.episodes(), {group.name: group for group in replay.rollout.team}
    sides, outputs = {}, (dict[str, Any](), dict[str, Any]())
    for name, learner in learners.items():
        if (group := team.get(name)) is None:
            sides[name] = episodes.central(replay.rollout.task)
            for params, made in zip((target, online), outputs, strict=True):
                made[name] = learner.replay(params[name], sides[name])[1].outputs
            continue
        own, loss = group.side(episodes), learner.loss
        if loss is not None and loss.uses_others_actions:
            own = replace(own, **group.others(episodes, loss.uses_others_views))
        inputs = group.inputs(own)
        for params, made in zip((target, online), outputs, strict=True):
            network = group.network.bind({"params": agent_params(params[name])})
            start = network.start(rows(inputs.observation, 0), own.first.shape[1:])
            _, step = network(start, inputs, own.first if learner.restarts else None)
            made[name] = step.outputs
        sides[name] = replace(own, carries=Carry(step.brought, start.memory[None]), seen=step.brought and step.seen)
    targets = replay.targets(outputs[1], outputs[0], drawn, learner.config)
    return sides, ({name: sides[name].actions for name in team}, targets, row_weights(~drawn.last[:-1]))


def _swapped(stored: Stored) -> Stored:
    """The buffer has episodes as its first axis, and learning has time."""
    return jax.tree.map(lambda x: jnp.swapaxes(x, 0, 1), stored)


def _acting_parts(states: States) -> dict[str, Any]:
    return {name: {part: x for part, x in own.params.items() if part != "loss"} for name, own in states.items()}
