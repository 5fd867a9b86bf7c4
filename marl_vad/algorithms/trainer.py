"""What all algorithms share: a task, its team, their learners and the rollout. A subclass says how to learn."""

import copy
import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray, UInt32

from marl_vad.agents.actor_critic import Policy
from marl_vad.agents.agent import Agent
from marl_vad.algorithms.execution import Execution, largest_divisor
from marl_vad.algorithms.learner import Learner, LearnerState, Terms, agent_params, as_vectors
from marl_vad.algorithms.rollout import Environments, Episodes, Experience, Rollout
from marl_vad.algorithms.team import Player, make_team
from marl_vad.algorithms.weights import Weights, with_weights
from marl_vad.config.run import RunConfig
from marl_vad.config.sources import is_source
from marl_vad.config.suite import task_version
from marl_vad.config.training import PPOConfig
from marl_vad.config.world import WorldConfig
from marl_vad.losses.interface import Scalar
from marl_vad.losses.registry import make_loss
from marl_vad.rendering.backgrounds import make_background
from marl_vad.tasks.interface import Task
from marl_vad.tasks.registry import make_task

INIT, PLAY, LEARN, EVALUATE, FIRST_EPISODES = range(5)
"""A seed's streams of randomness. Evaluation's is apart from training's, and the same in every arm."""
LIGHT_GROUP = 32
"""Episodes. With full-size convolutions, a group instead has as few as give one to replay."""
PIECES = {"cpu": {"light": 32, "heavy": 1}, "accelerator": {"light": 4096, "heavy": 16}}
"""The default piece_size, per device."""


@struct.dataclass
class TrainState:
    seed: UInt32[Array, ""]
    updates: Int[Array, ""]
    """How many are done. Every key and schedule follows from this and the seed, so a resume is exact."""
    learners: dict[str, LearnerState]
    """By the name of the agent that owns the parameters."""
    environments: Environments | None = None
    """Where the last rollout stopped, if episodes run on from one to the next."""
    extra: Any = None
    """Whatever else the algorithm keeps, such as a replay buffer."""

    @property
    def params(self) -> dict[str, Any]:
        return {name: learner.params for name, learner in self.learners.items()}

    def with_encoder(self, params: Any) -> Self:
        """This state with these parameters in every encoder, moving averages and target networks included."""

        def has_encoder(parts: Any) -> bool:
            return isinstance(parts, dict) and "encoder" in parts and "policy" in parts

        def swap(path: tuple, parts: Any) -> Any:
            if not has_encoder(parts) or path[-1] == jax.tree_util.GetAttrKey("optimiser"):
                return parts
            return parts | {"encoder": jax.tree.map(jnp.array, params)}

        return jax.tree.map_with_path(swap, self, is_leaf=has_encoder)


def stream(seed: Array | int, purpose: int) -> PRNGKeyArray:
    return jax.random.fold_in(jax.random.key(seed), purpose)


def side_of(task: Task, learner: Learner, sides: Sequence[Experience], agent: int) -> Experience:
    if not learner.is_privileged:
        return sides[agent]
    width = max(map(task.num_actions, range(task.num_agents)))
    vectors = (as_vectors(side.actions, width, task.continuous) for side in sides)
    padded = [jnp.pad(own, ((0, 0), (0, 0), (0, width - own.shape[-1]))) for own in vectors]
    return replace(sides[agent], others_actions=jnp.delete(jnp.stack(padded, 2), agent, 2))


class Trainer:
    """An `Algorithm` over any task, encoder and loss. A subclass writes `learn`, and all its methods are pure."""

    has_critic: ClassVar[bool] = True
    """Whether each agent's network gives a value beside its policy."""
    uses_states: ClassVar[bool] = False
    """Whether `learn` reads `episodes.states`. A pixel agent's actor must never be given them."""

    def __init__(self, config: RunConfig, execution: Execution = Execution()) -> None:  # noqa: B008
        self.config, self.execution = config, execution
        self.task = self.world = make_task(config.part(WorldConfig))
        self.loss = make_loss(config)
        reads_value = self.loss is not None and self.loss.uses_policy
        self.team = make_team(
            self.task, config, config.agent.observes, self.has_critic or reads_value, config.agent.imitates
        )
        self.restarts = self.task.ends_early or config.rollout_steps != config.episode_length
        self.learners = {player.learner: self._learner(self.team[player.owner]) for player in self.team.values()}

        team, background = tuple(self.team.values()), make_background(config.render)
        self.rollout = Rollout(
            self.task, team, background, config.rollout_steps, self.restarts, self.behaviour, config.agent.scripted
        )
        self._whole_episodes = replace(self.rollout, steps=config.episode_length, restarts=self.task.ends_early)
        heavy = config.sees_pixels and self._is_heavy()
        # Acting keeps no activations, so a piece holds as many frames as a piece of whole episodes does.
        self.play_size = largest_divisor(
            config.num_envs, self._piece_size(heavy) * (config.rollout_steps if heavy else 1)
        )

    def learn(
        self, state: TrainState, episodes: Episodes, keys: dict[str, PRNGKeyArray], progress: Scalar
    ) -> tuple[TrainState, Terms]:
        """The state after learning from one rollout, and scalars to log. `keys` has one for each learner."""
        raise NotImplementedError(f"{type(self).__name__} needs the method learn")

    @staticmethod
    def behaviour(policy: Policy, exploration: Scalar) -> Policy:
        """The distribution to act by."""
        return policy

    def exploration(self, progress: Scalar) -> Scalar | float:
        """What `behaviour` is given in training. In evaluation it is given 0."""
        return 0.0

    def init(self, seed: UInt32[ArrayLike, ""]) -> TrainState:
        seed = jnp.asarray(seed, jnp.uint32)
        keys = self._keys(_learner_keys(seed, INIT, None, self._key_count()))
        learners = {name: learner.init(keys[name], self.blank(name)) for name, learner in self.learners.items()}
        state = TrainState(seed, jnp.zeros((), jnp.int32), learners)
        if not self.restarts:
            return state
        start = functools.partial(_start, self.rollout, self.acting(state), seed)
        return replace(state, environments=self._in_pieces(lambda n, _: ((), start(n)), self.config.num_envs, None)[1])

    def update(self, state: TrainState) -> tuple[TrainState, Terms]:
        """Play a rollout in every environment, then learn from it."""
        progress, updates = _tick(state.updates, self.config.num_updates)
        how = self.rollout, PLAY, state.updates, jnp.float32(self.exploration(progress))

        def piece(numbers: Array, start: Environments | None) -> tuple:
            episodes, stopped, _ = self._play(state, *how, numbers, start)
            kept = episodes if self.uses_states else replace(episodes, states=None, backdrop=None)
            return kept, (stopped.last_earned, stopped if self.restarts else None)

        episodes, (returns, stopped) = self._in_pieces(piece, self.config.num_envs, state.environments)
        keys = self._keys(_learner_keys(state.seed, LEARN, state.updates, self._key_count()))
        state, terms = self.learn(replace(state, environments=stopped), episodes, keys, progress)
        return replace(state, updates=updates), terms | {"return_mean": returns.mean()}

    def evaluate(self, state: TrainState) -> dict[str, Float[Array, " episodes"]]:
        """Each evaluation episode's scores."""
        count = self.config.eval_episodes
        _, scores = self._in_pieces(lambda numbers, _: ((), self._evaluated(state, numbers)[2]), count, None)
        return {name: values[:count] for name, values in scores.items()}

    def play(self, state: TrainState, numbers: Int[Array, " B"]) -> Episodes:
        """These episodes of the evaluation."""
        return self._evaluated(state, numbers)[0]

    def experience(self, episodes: Episodes, name: str) -> Experience:
        """A learner's experience: that of every agent that uses its parameters, side by side."""
        own = [self.side(episodes, agent) for agent, player in self.team.items() if player.learner == name]
        return own[0] if len(own) == 1 else _concatenate(own, axis=1)

    def side(self, episodes: Episodes, agent: int) -> Experience:
        """One agent's experience, with the others' actions only if its loss is privileged."""
        return side_of(self.task, self.learners[self.team[agent].learner], episodes.experience, agent)

    @property
    def facts(self) -> dict[str, Any]:
        """For run.json."""
        facts: dict[str, Any] = {} if self.task.cooperative else {"cooperative": False}
        if version := task_version(self.config.task):
            facts["task_version"] = version
        return facts | ({"privileged": True} if any(own.is_privileged for own in self.learners.values()) else {})

    @property
    def piece_size(self) -> int:
        """Episodes in a piece of the costliest learner. A lower `piece_size` setting saves memory."""
        return min(self.config.num_envs, *(learner.piece_size for learner in self.learners.values()))

    @property
    def weights(self) -> dict[str, Weights]:
        return {name: learner.split[1] for name, learner in self.learners.items()}

    def with_weights(self, weights: dict[str, Weights]) -> Self:
        """A copy with these weights and rates, which may be traced."""
        other = copy.copy(self)
        other.learners = {name: with_weights(learner, weights[name]) for name, learner in self.learners.items()}
        return other

    def learner_settings(self) -> PPOConfig:
        """What the learners take their rates and their encoder's settings from."""
        return self.config.ppo

    def new_learner(self, network: Agent) -> Learner:
        """One without an encoder, such as a central critic."""
        sizes = {"piece_size": self._piece_size(False), "execution": self.execution}
        return Learner(network, self.learner_settings(), restarts=self.restarts, **sizes)  # type: ignore[arg-type]

    def _learner(self, player: Player) -> Learner:
        settings, plain = self.learner_settings(), self.new_learner(player.network)
        if player.display is None:
            return replace(plain, imitation=self.config.imitation) if player.imitates else plain
        heavy = self._is_heavy()
        convolves = heavy or is_source(self.config.encoder.kind)
        return replace(
            plain,
            display=player.display,
            loss=self.loss,
            action_lag=self.task.action_lag,
            group_size=math.ceil(1 / settings.encoder_share) if heavy else LIGHT_GROUP,
            piece_size=self._piece_size(heavy),
            loop_on_host=convolves and jax.default_backend() == "cpu" and not self.execution.fused,
        )

    def _is_heavy(self) -> bool:
        return (self.config.encoder.is_slot_encoder and self.config.encoder.cnn == "savi") or self.config.decodes_images

    def _piece_size(self, heavy: bool) -> int:
        usual = PIECES["cpu" if jax.default_backend() == "cpu" else "accelerator"]["heavy" if heavy else "light"]
        return self.config.piece_size or usual * self.execution.devices

    def _key_count(self) -> int:
        return self.task.num_agents + len(self.learners.keys() - {player.learner for player in self.team.values()})

    def _keys(self, keys: list[PRNGKeyArray]) -> dict[str, PRNGKeyArray]:
        """An agent's learner gets the key of its number, and any other learner a later one."""
        places, later = {p.learner: p.owner for p in self.team.values()}, iter(keys[self.task.num_agents :])
        return {name: keys[places[name]] if name in places else next(later) for name in self.learners}

    def blank(self, name: str) -> Experience:
        """Experience of a learner's shapes, to make its parameters from."""
        player, loss = next(p for p in self.team.values() if p.learner == name), self.learners[name].loss
        shape = (self.config.rollout_steps + 1, (loss and loss.clip_episodes) or 1)
        records = jax.tree.map(lambda x: jnp.zeros(shape + x.shape, x.dtype), player.example(self.rollout.background))
        counts, flags = map(self.task.num_actions, range(self.task.num_agents)), jnp.zeros(shape, bool)
        actions = [jnp.zeros((*shape, n)) if self.task.continuous else jnp.zeros(shape, int) for n in counts]
        sides = tuple(Experience(own, jnp.zeros(shape)[1:], flags, flags, flags, records) for own in actions)
        return self.side(Episodes(sides, None, None, sides[0].rewards), player.agent)

    def acting(self, state: TrainState) -> dict[str, Any]:
        """The parameters that a rollout needs, by learner."""
        return {player.learner: agent_params(state.learners[player.learner].params) for player in self.team.values()}

    def _evaluated(self, state: TrainState, numbers: Array) -> tuple[Episodes, Environments, dict[str, Array]]:
        return self._play(state, self._whole_episodes, EVALUATE, jnp.int32(0), jnp.float32(0), numbers, None)

    def _play(self, state: TrainState, rollout: Rollout, *arguments: Any) -> Any:
        return _play(rollout, self.execution, self.acting(state), state.seed, *arguments)

    def _in_pieces(self, piece: Callable[[Any, Any], tuple], count: int, inputs: Any) -> tuple[Any, Any]:
        """`piece(numbers, inputs)` for at least `count` environments, in pieces of one size, which share their code.

        It returns arrays with B as their second axis, and arrays with B first, as the inputs have it.
        """
        numbers = np.arange(0, -(-count // self.play_size) * self.play_size, dtype=np.int32).reshape(-1, self.play_size)
        if len(numbers) == 1:
            return piece(numbers[0], inputs)
        inputs = jax.tree.map(lambda x: x.reshape(*numbers.shape, *x.shape[1:]), inputs)
        if self.execution.fused:
            second, first = jax.lax.map(lambda row: piece(*row), (numbers, inputs))
            second = jax.tree.map(lambda x: jnp.moveaxis(x, 0, 1).reshape(x.shape[1], -1, *x.shape[3:]), second)
            return second, jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:]), first)
        rows = (piece(own, jax.tree.map(lambda x: x[place], inputs)) for place, own in enumerate(numbers))  # noqa: B023
        second, first = zip(*rows, strict=True)
        return _concatenate(second, axis=1), _concatenate(first, axis=0)


@functools.partial(jax.jit, static_argnums=(0, 1))
def _play(
    rollout: Rollout,
    execution: Execution,
    params: dict[str, Any],
    seed: Array,
    purpose: int,
    turn: Array,
    exploration: Array,
    numbers: Array,
    start: Environments | None,
) -> tuple[Episodes, Environments, dict[str, Array]]:
    key = jax.random.fold_in(stream(seed, purpose), turn)
    episodes, stopped = rollout.play(params, key, execution.spread(numbers, axis=0), exploration, start)
    return episodes, stopped, rollout.score(episodes)


@functools.partial(jax.jit, static_argnums=0)
def _start(rollout: Rollout, params: dict[str, Any], seed: Array, numbers: Array) -> Environments:
    return rollout.start(params, stream(seed, FIRST_EPISODES), numbers)


@functools.partial(jax.jit, static_argnums=(1, 3))
def _learner_keys(seed: Array, purpose: int, turn: Array | None, count: int) -> list[PRNGKeyArray]:
    key = stream(seed, purpose)
    return list(jax.random.split(key if turn is None else jax.random.fold_in(key, turn), count))


@functools.partial(jax.jit, static_argnums=1)
def _tick(updates: Array, num_updates: int) -> tuple[Scalar, Array]:
    """The share of training that is done, and the next count of updates."""
    return updates / num_updates, updates + 1


@functools.partial(jax.jit, static_argnames="axis")
def _concatenate(trees: Any, axis: int) -> Any:
    return jax.tree.map(lambda *parts: jnp.concatenate(parts, axis), *trees)
