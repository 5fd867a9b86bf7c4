"""What a game must tell the trainer."""

import functools
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from marl_vad.config.fields import Part, field_values
from marl_vad.config.parts import TASKS
from marl_vad.config.settings import Table, UsageError
from marl_vad.config.world import TaskConfig
from marl_vad.rendering.scene import Scene

Entities = tuple[Float[Array, "K D"], Float[Array, " K"]]
"""For each thing, its position, its move in the next step and its features; and which of them the agent is."""


@struct.dataclass
class Whereabouts:
    """Where things truly are, to measure slots against. The agents come first."""

    position: Float[Array, "*batch E 2"]
    view: float = struct.field(pytree_node=False)
    """The length, in the game's units, that is 1 in a picture."""
    reach: float = struct.field(pytree_node=False)
    """A slot this near a thing, in those units, is on it."""


class Task(Part):
    """One environment, as pure functions of its state. The trainer vmaps them, with a key per environment.

    A subclass sets `num_agents` and `episode_length`, and writes the first five methods. Its annotated attributes
    are its settings.
    """

    num_agents: int
    episode_length: int
    """An episode that hasn't ended is cut off after this many steps, and its last value is bootstrapped."""
    continuous: bool = False
    """Actions are vectors from -1 to 1, instead of numbers."""
    cooperative: bool | None = None
    """Whether all agents are on one side. Unless it is true, reports judge the agents under test alone."""
    ends_early: bool = False
    """Whether `terminated` is ever true."""
    action_lag: int = 0
    """Frames t and t+1 reveal the action of step t - action_lag."""
    reward_shift: float = 0.0
    reward_scale: float = 1.0
    """Learning sees (reward + shift) · scale, unless the run's settings say otherwise."""
    partners: tuple[int, ...] = ()
    """The agents that don't learn, but follow `partner_action`."""
    num_things: int | None = None
    """At most how many a picture shows, for an encoder that wants a slot for each."""
    scales: bool = False
    """Whether an observation has one size among any number of agents, so that a trained team can grow."""
    shows_self: bool = True
    """Whether an agent can tell by its picture which thing it is."""

    def __init__(self, config: TaskConfig) -> None:
        self.config = config
        vars(self).update(field_values(type(self), TASKS, config))

    def num_actions(self, agent: int) -> int:
        """How many discrete actions the agent has, or how many numbers make up a continuous one."""
        raise NotImplementedError(f"{type(self).__name__} needs the method num_actions")

    def reset(self, key: PRNGKeyArray) -> Any:
        """An episode's first state: any pytree of arrays."""
        raise NotImplementedError(f"{type(self).__name__} needs the method reset")

    def step(self, key: PRNGKeyArray, state: Any, actions: Sequence[Array]) -> tuple[Any, Float[Array, " N"]]:
        """The next state and each agent's reward. It never resets: the trainer does."""
        raise NotImplementedError(f"{type(self).__name__} needs the method step")

    def observe(self, state: Any, agent: int) -> Float[Array, " F"]:
        """What an agent that reads state is given."""
        raise NotImplementedError(f"{type(self).__name__} needs the method observe")

    def picture(self, state: Any, agent: int) -> Scene | Array:
        """What a pixel agent sees: a `Scene` for our renderer, or `H W 3` pixels as uint8 or from 0 to 1."""
        raise NotImplementedError(f"{type(self).__name__} needs the method picture")

    def available(self, state: Any, agent: int) -> Bool[Array, " A"] | None:
        """Which discrete actions the agent may take, if not all. It never takes another, and is shown this mask."""
        return None

    def blindfolded(self, state: Any, agent: int) -> Float[Array, " F"]:
        """What the `blind` arm is given, beside any masks and its own actions: as a rule, a constant."""
        return jnp.ones(1)

    def hidden_fact(self, state: Any) -> Int[Array, ""] | None:
        """What an agent could only infer, as a small number, for `probe`."""
        return None

    def global_state(self, state: Any) -> Float[Array, " F"]:
        """What a central critic or mixer is given."""
        return jnp.concatenate([self.observe(state, agent) for agent in range(self.num_agents)])

    def terminated(self, state: Any) -> Bool[Array, ""]:
        """Whether the game is over, so that no reward is left to come. Read only if `ends_early`."""
        return jnp.array(False)

    def bonus(self, state: Any, progress: Float[Array, ""]) -> Float[Array, " N"] | None:
        """A shaping reward for the step that led here, which is learned from and never scored.

        `progress` is the share of training that is done.
        """
        return None

    def partner_action(self, key: PRNGKeyArray, state: Any, agent: int) -> Array:
        """The fixed policy of one of `partners`."""
        raise NotImplementedError(f"{type(self).__name__} has partners, so it needs the method partner_action")

    def expert_action(self, key: PRNGKeyArray, state: Any, agent: int) -> Array:
        """What a scripted expert does in the place of an agent that learns, for the `expert` arm."""
        raise NotImplementedError(f"the expert arm needs {type(self).__name__} to have the method expert_action")

    def script_start(self, key: PRNGKeyArray, state: Any, agent: int) -> Any:
        """What a partner or an expert remembers as an episode begins, such as which script it follows this time."""
        return None

    def script_step(self, key: PRNGKeyArray, state: Any, memory: Any, agent: int) -> tuple[Array, Any]:
        """Its action, and what it remembers next. A script that needs no memory is one of the two methods above."""
        return (self.partner_action if agent in self.partners else self.expert_action)(key, state, agent), memory

    def has_expert(self, agent: int) -> bool:
        """Whether a script can act in this agent's place."""

        def first_step(key: PRNGKeyArray) -> Any:
            state = self.reset(key)
            return self.script_step(key, state, self.script_start(key, state, agent), agent)

        with suppress(NotImplementedError):
            return bool(jax.eval_shape(first_step, jax.random.key(0)))
        return False

    def whereabouts(self, state: Any, agent: int) -> Whereabouts | None:
        """In the coordinates of the agent's picture, for `eval`'s scores of slots and for `probe`."""
        return None

    def entities(self, state: Any, agent: int) -> Entities | None:
        """The truth about what the agent's picture shows, in its coordinates, for the `state` arm."""
        return None

    def disc_radii(self, agent: int) -> Sequence[float] | None:
        """The radii of the picture's discs, if they never change. Fewer patches need drawing then."""
        return None

    def metrics(self, states: Any, played: Bool[Array, " T"]) -> dict[str, Float[Array, ""]]:
        """More columns of eval.csv, from the state after each step of one episode, and which steps it lasted."""
        return {}

    def settings(self) -> Table:
        """The defaults that this task brings to a run's other settings. A study file and flags override them."""
        scaling = {"reward_shift": self.reward_shift, "reward_scale": self.reward_scale}
        return {"episode_length": self.episode_length, "ppo": scaling}

    def check_learn(self, agents: Sequence[int]) -> None:
        """Refuse to put these agents under test unless all are there to learn."""
        if max(agents) >= self.num_agents:
            raise UsageError(f"pixel_agents must be below num_agents ({self.num_agents}); agents count from 0")
        if fixed := sorted(set(agents) & set(self.partners)):
            raise UsageError(f"pixel_agents names agent {fixed[0]}, which follows a fixed policy and observes nothing")

    def score(
        self, states: Any, rewards: Float[Array, "T B N"], played: Bool[Array, "T B"] | None = None
    ) -> dict[str, Float[Array, " B"]]:
        """Each episode's row of an evaluation, from the `T B` states after its steps, and its raw rewards."""
        played = jnp.ones(rewards.shape[:2], bool) if played is None else played
        returns = jnp.where(played[..., None], rewards, 0).sum(0)
        return {
            "return_mean": returns.mean(-1),
            **{f"return_agent_{agent}": returns[:, agent] for agent in range(self.num_agents)},
            **({"episode_length": played.sum(0, float)} if self.ends_early else {}),
            **jax.vmap(self.metrics, 1)(states, played),
        }


@functools.cache
def make_task(config: TaskConfig) -> Task:
    """One per config, so that the arms of a study share JAX's traces of it."""
    if not issubclass(kind := TASKS.load(config.task), Task):
        raise UsageError(f"the task {config.task} must be a subclass of marl_vad.Task")
    return kind(config)
