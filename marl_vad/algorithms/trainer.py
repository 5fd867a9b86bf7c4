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

from marl_vad.agents.agent import Agent, Inputs, merged, rows
from marl_vad.agents.heads import ActorCritic, Policy
from marl_vad.algorithms.execution import Execution, largest_divisor
from marl_vad.algorithms.experience import Episodes, Experience
from marl_vad.algorithms.interface import Algorithm
from marl_vad.algorithms.learner import Learner, LearnerState, Terms, agent_params
from marl_vad.algorithms.rollout import Environments, Rollout
from marl_vad.algorithms.settings import PPOConfig
from marl_vad.algorithms.team import Group, make_team
from marl_vad.config.agent import PolicyConfig
from marl_vad.config.run import RunConfig, task_config
from marl_vad.config.settings import Settings, UsageError
from marl_vad.config.suite import task_version
from marl_vad.config.world import FrameConfig
from marl_vad.encoders.interface import Representation
from marl_vad.losses.interface import Scalar
from marl_vad.losses.summed import make_loss
from marl_vad.rendering.backgrounds import make_background
from marl_vad.tasks.interface import make_task

INIT, PLAY, LEARN, EVALUATE, FIRST_EPISODES = range(5)
"""A seed's streams of randomness. Evaluation's is apart from training's, and the same in every arm."""

LIGHT_GROUP = 32
"""Episodes. With a heavy part, a group instead has as few as give one to encode again."""
PIECES = {"cpu": {"light": 32, "heavy": 1}, "accelerator": {"light": 4096, "heavy": 16}}
"""The default piece_size, per device."""


class Trunks(Settings):
    """An agent with a critic of its own."""

    settings_table = "policy"

    shared_trunk: bool = False
    """Actor and critic share their hidden layers."""


@struct.dataclass
class TrainState:
    seed: UInt32[Array, ""]
    updates: Int[Array, ""]
    """How many are done. Every key and schedule follows from this and the seed, so a resume is exact."""
    learners: dict[str, LearnerState]
    """By the name of the first agent that uses the parameters."""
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
            if jax.tree.map(np.shape, parts["encoder"]) != jax.tree.map(np.shape, params):
                raise UsageError("init_from has another encoder: give this run the same kind and widths")
            return parts | {"encoder": jax.tree.map(jnp.array, params)}

        return jax.tree.map_with_path(swap, self, is_leaf=has_encoder)


def stream(seed: Array | int, purpose: int) -> PRNGKeyArray:
    return jax.random.fold_in(jax.random.key(seed), purpose)


class Trainer(Algorithm):
    """An `Algorithm` over any task, encoder and loss. A subclass writes `learn`, and all its methods are pure."""

    ppo: PPOConfig = PPOConfig()
    trunks: Trunks = Trunks()

    has_critic: ClassVar[bool] = True
    """Whether each agent's network gives a value beside its policy."""
    uses_states: ClassVar[bool] = False
    """Whether `learn` reads `episodes.states`. A pixel agent's actor must never be given them."""
    head_kind: ClassVar[type[ActorCritic]] = ActorCritic

    def __init__(self, config: RunConfig, execution: Execution = Execution()) -> None:  # noqa: B008
        super().__init__(config)
        self.execution, self.task, self.loss = execution, make_task(task_config(config.model_dump())), make_loss(config)
        self.team = make_team(self.task, config, self.head)
        self.restarts = self.task.ends_early or config.rollout_steps != config.episode_length
        encoders = [group.network.encoder for group in self.team.values() if group.network.encoder]
        self._heavy = any(part.heavy for part in [*encoders, self.loss] if part)
        self.convolves = self._heavy or any(encoder.convolves for encoder in encoders)
        self.learners = {name: self._learner(group) for name, group in self.team.items()}
        scripted = tuple(range(self.task.num_agents)) if config.agent.scripted else self.task.partners
        team, background = tuple(self.team.values()), make_background(config.render.narrowed(FrameConfig))
        self.rollout = Rollout(
            self.task, team, background, config.rollout_steps, self.restarts, self.behaviour, scripted
        )
        self._whole_episodes = replace(self.rollout, steps=config.episode_length, restarts=self.task.ends_early)
        # Acting keeps no activations, so a piece holds as many frames as a piece of whole episodes does.
        most = self._piece_size(self._heavy) * (config.rollout_steps if self._heavy else 1)
        self.play_size = largest_divisor(config.num_envs, most)

    def learn(
        self, state: TrainState, episodes: Episodes, keys: dict[str, PRNGKeyArray], progress: Scalar
    ) -> tuple[TrainState, Terms]:
        """The state after learning from one rollout, and scalars to log. `keys` has one for each learner."""
        raise NotImplementedError(f"{type(self).__name__} needs the method learn")

    def head(self, agent: int) -> ActorCritic:
        """The last layers of this agent's network."""
        task, policy = self.task, self.config.policy
        has_critic = self.has_critic or (self.loss is not None and self.loss.uses_policy)
        sizes = policy.narrowed(PolicyConfig), task.num_actions(agent), task.continuous, self.config.precision
        return self.head_kind(*sizes, has_critic, getattr(policy, "shared_trunk", False))

    @staticmethod
    def behaviour(policy: Policy, exploration: Scalar) -> Policy:
        """The distribution to act by. Whatever it says, no action is taken that the task has ruled out."""
        return policy

    def exploration(self, progress: Scalar) -> Scalar | float:
        """What `behaviour` is given in training. In evaluation it is given 0."""
        return 0.0

    @property
    def learning_rate(self) -> float:
        return self.ppo.learning_rate

    def init(self, seed: UInt32[ArrayLike, ""]) -> TrainState:
        seed = jnp.asarray(seed, jnp.uint32)
        keys = self._keys(seed, INIT, None)
        params = {name: own.init_agent(keys[name], self._example(name)) for name, own in self.learners.items()}
        acting, learners = {name: agent_params(params[name]) for name in self.team}, {}
        for name, learner in self.learners.items():
            loss = learner.loss
            example = self.experience(self.blank(acting, loss.clip_episodes or 1), name) if loss else None
            learners[name] = learner.init(keys[name], params[name], example)
        state = TrainState(seed, jnp.zeros((), jnp.int32), learners)
        if not self.restarts:
            return state
        start = functools.partial(_start, self.rollout, acting, seed)
        return replace(state, environments=self._in_pieces(lambda n, _: ((), start(n)), self.config.num_envs, None)[1])

    def update(self, state: TrainState) -> tuple[TrainState, Terms]:
        """Play a rollout in every environment, then learn from it."""
        progress, updates = _tick(state.updates, self.config.num_updates)
        how = self.rollout, PLAY, state.updates, jnp.float32(self.exploration(progress)), progress

        def piece(numbers: Array, start: Environments | None) -> tuple:
            episodes, stopped, _ = self._play(state, *how, numbers, start)
            kept = episodes if self.uses_states else replace(episodes, states=None, backdrop=None)
            return kept, (stopped.last_earned, stopped if self.restarts else None)

        episodes, (returns, stopped) = self._in_pieces(piece, self.config.num_envs, state.environments)
        keys = self._keys(state.seed, LEARN, state.updates)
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
        """A learner's `T+1 B` rows: those of every agent that uses its parameters, side by side."""
        return _side_by_side(episodes.sides[name])

    def side(self, episodes: Episodes, agent: int) -> Experience:
        """One agent's `T+1 B` rows."""
        group = self.group_of(agent)
        return rows(episodes.sides[group.name], np.s_[:, :, group.agents.index(agent)])

    def group_of(self, agent: int) -> Group:
        return next(group for group in self.team.values() if agent in group.agents)

    def new_learner(self, head: Any) -> Learner:
        """One that reads the task's global state, such as a central critic. It learns from `episodes.central(task)`."""
        sizes = self.restarts, self._piece_size(False), self.execution
        return Learner(Agent(head), self.config.ppo, self.learning_rate, *sizes)

    def compiled(self, function: Callable, learners: Any) -> Callable:
        """`function`, whose first argument is a constant, compiled as a whole if that is faster for these learners.

        On a CPU, a convolution's gradient is up to 20 times slower inside a compiled loop. `scan` then loops in Python.
        """
        each = learners.values() if isinstance(learners, dict) else [learners]
        on_cpu = jax.default_backend() == "cpu" and not self.execution.fused
        return function if on_cpu and self.convolves and any(own.display for own in each) else _jitted(function)

    def acting(self, state: TrainState) -> dict[str, Any]:
        """The parameters that a rollout needs, by learner."""
        return {name: agent_params(state.learners[name].params) for name in self.team}

    def blank(self, acting: dict[str, Any], count: int) -> Episodes:
        """Zeros in the shapes of so many environments' rollouts."""
        seed, turn, number = jnp.uint32(0), jnp.int32(0), jnp.float32(0)
        play = functools.partial(_play, self.rollout, self.execution, self._privileged)
        shapes = jax.eval_shape(play, acting, seed, PLAY, turn, number, number, self._numbers(1)[0], None)[0]
        return jax.tree.map(lambda x: np.zeros((x.shape[0], count, *x.shape[2:]), x.dtype), shapes)

    @property
    def facts(self) -> dict[str, Any]:
        """For run.json."""
        facts: dict[str, Any] = {} if self.task.cooperative else {"cooperative": False}
        if version := task_version(self.config.task):
            facts["task_version"] = version
        return facts | ({"privileged": True} if self._privileged else {})

    @property
    def piece_size(self) -> int:
        """Episodes in a piece of the costliest learner. A lower `piece_size` setting saves memory."""
        return min(self.config.num_envs, *(learner.piece_size for learner in self.learners.values()))

    def with_learners(self, learners: dict[str, Learner]) -> Self:
        """A copy with these, whose weights and rates may be traced."""
        other = copy.copy(self)
        other.learners = {name: learners[name] for name in self.learners}
        return other

    def with_team(self, groups: Sequence[Group], scripted: Sequence[int]) -> Self:
        """A copy that is evaluated with these agents, of which a script acts for some. It can't train."""
        other = copy.copy(self)
        other.team, other._privileged = {group.name: group for group in groups}, ()
        other._whole_episodes = replace(self._whole_episodes, team=tuple(groups), scripted=tuple(scripted))
        return other

    @functools.cached_property
    def _privileged(self) -> tuple[tuple[str, bool], ...]:
        """The learners that are given the others' actions, and whether their views too."""
        losses = ((name, learner.loss) for name, learner in self.learners.items())
        return tuple((name, loss.uses_others_views) for name, loss in losses if loss and loss.uses_others_actions)

    def _learner(self, group: Group) -> Learner:
        plain = replace(self.new_learner(None), network=group.network, action_lag=self.task.action_lag)
        plain = replace(plain, loss=self.loss) if group.agents[0] in self.config.pixel_agents else plain
        if group.display is None:
            return plain
        size = math.ceil(1 / group.network.encoder_share) if self._heavy else LIGHT_GROUP
        return replace(plain, display=group.display, group_size=size, piece_size=self._piece_size(self._heavy))

    def _example(self, name: str) -> Inputs:
        """Zeros in the shapes of a learner's inputs, for one environment."""

        def first(keys: PRNGKeyArray) -> Inputs:
            envs = self.rollout.reset(keys)
            if name in self.team:
                return self.rollout.observe(self.team[name], envs)[1]
            return Inputs(Representation(jax.vmap(self.task.global_state)(envs.states)[None]))

        shapes = jax.eval_shape(first, jax.ShapeDtypeStruct((1,), jax.eval_shape(jax.random.key, 0).dtype))
        return jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), shapes)

    def _piece_size(self, heavy: bool) -> int:
        usual = PIECES["cpu" if jax.default_backend() == "cpu" else "accelerator"]["heavy" if heavy else "light"]
        return self.config.piece_size or usual * self.execution.devices

    def _keys(self, seed: Array, purpose: int, turn: Array | None) -> dict[str, PRNGKeyArray]:
        """An agent's learner gets the key of its number, and any other learner a later one."""
        others = [name for name in self.learners if name not in self.team]
        places = {name: group.agents[0] for name, group in self.team.items()}
        places |= {name: self.task.num_agents + place for place, name in enumerate(others)}
        keys = _learner_keys(seed, purpose, turn, self.task.num_agents + len(others))
        return {name: keys[place] for name, place in places.items()}

    def _evaluated(self, state: TrainState, numbers: Array) -> tuple[Episodes, Environments, dict[str, Array]]:
        return self._play(state, self._whole_episodes, EVALUATE, jnp.int32(0), *[jnp.float32(0)] * 2, numbers, None)

    def _play(self, state: TrainState, rollout: Rollout, *arguments: Any) -> Any:
        return _play(rollout, self.execution, self._privileged, self.acting(state), state.seed, *arguments)

    def _numbers(self, count: int) -> Int[np.ndarray, "pieces size"]:
        return np.arange(-(-count // self.play_size) * self.play_size, dtype=np.int32).reshape(-1, self.play_size)

    def _in_pieces(self, piece: Callable[[Any, Any], tuple], count: int, inputs: Any) -> tuple[Any, Any]:
        """`piece(numbers, inputs)` for at least `count` environments, in pieces of one size, which share their code.

        It returns arrays with B as their second axis, and arrays with B first, as the inputs have it.
        """
        if len(numbers := self._numbers(count)) == 1:
            return piece(numbers[0], inputs)
        inputs = jax.tree.map(lambda x: x.reshape(*numbers.shape, *x.shape[1:]), inputs)
        if self.execution.fused:
            second, first = jax.lax.map(lambda row: piece(*row), (numbers, inputs))
            return merged(jax.tree.map(lambda x: jnp.moveaxis(x, 0, 1), second), 2), merged(first, 2, 0)
        second, first = zip(*(piece(own, rows(inputs, place)) for place, own in enumerate(numbers)), strict=True)
        return _concatenate(second, axis=1), _concatenate(first, axis=0)


@functools.partial(jax.jit, static_argnums=(0, 1, 2))
def _play(
    rollout: Rollout,
    execution: Execution,
    privileged: tuple[tuple[str, bool], ...],
    params: dict[str, Any],
    seed: Array,
    purpose: int,
    turn: Array,
    exploration: Array,
    progress: Array,
    numbers: Array,
    start: Environments | None,
) -> tuple[Episodes, Environments, dict[str, Array]]:
    key = jax.random.fold_in(stream(seed, purpose), turn)
    episodes, stopped = rollout.play(params, key, execution.spread(numbers, axis=0), exploration, progress, start)
    for group in rollout.team:
        if (views := dict(privileged).get(group.name)) is not None:
            episodes.sides[group.name] = replace(episodes.sides[group.name], **group.others(episodes, views))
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


@jax.jit
def _side_by_side(side: Experience) -> Experience:
    return merged(side, 2)


@functools.cache
def _jitted(function: Callable) -> Callable:
    return jax.jit(function, static_argnums=0)
