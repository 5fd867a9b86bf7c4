"""Who observes what, through which network."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from marl_vad.agents.agent import Agent, Inputs
from marl_vad.agents.heads import ActorCritic, Available
from marl_vad.agents.memory import GRU, recent_actions
from marl_vad.agents.readout import make_readout
from marl_vad.algorithms.experience import Episodes, Experience, as_vectors
from marl_vad.config.agent import ReadoutConfig
from marl_vad.config.run import RunConfig
from marl_vad.config.settings import UsageError
from marl_vad.config.world import FrameConfig
from marl_vad.encoders.interface import Representation
from marl_vad.encoders.plain_module import make_encoder
from marl_vad.encoders.self_finder import SelfFinder
from marl_vad.encoders.slot_attention import POSITION, VELOCITY, VELOCITY_SCALE
from marl_vad.rendering.backgrounds import Backdrop, make_background
from marl_vad.rendering.display import Display, Form, FrameRecord
from marl_vad.rendering.frames import batch_shape
from marl_vad.rendering.render import most_lit_patches
from marl_vad.rendering.scene import Scene
from marl_vad.tasks.interface import Task


@dataclass(frozen=True)
class Group:
    """The N agents that share one network. They are an axis of its inputs."""

    task: Task
    agents: tuple[int, ...]
    reads: Literal["nothing", "vector", "entities", "pixels"]
    network: Agent
    display: Display | None = None
    past_actions: int = 0
    """How many of its own each is given."""

    @property
    def name(self) -> str:
        return f"agent_{self.agents[0]}"

    def only(self, agents: Collection[int]) -> "Group":
        """Those of its agents that are among these."""
        part = replace(self, agents=tuple(agent for agent in self.agents if agent in agents))
        return replace(part, display=self.display and make_display(self.task, part.agents, self.display.form))

    def record(self, state: Any, backdrop: Backdrop | None = None) -> Any:
        """What a rollout stores of one environment, for each of the N."""
        return _stacked([self._record(state, backdrop, agent) for agent in self.agents])

    def available(self, state: Any) -> Available:
        """An agent that may do nothing, as in a game that is over, may do anything."""
        masks = _stacked([self.task.available(state, agent) for agent in self.agents])
        return None if masks is None else jnp.where(masks.any(-1, keepdims=True), masks.astype(bool), True)

    def inputs(self, own: Experience) -> Inputs:
        observation = own.records if self.display is None else self.display(own.records, own.first.ndim)
        return Inputs(observation, own.past_actions, own.available)

    def vectors(self, actions: Array) -> Array:
        return as_vectors(actions, self.network.heads.num_actions, self.task.continuous)

    def side(self, episodes: Episodes) -> Experience:
        """Its side of the episodes, as far as their states tell it: with nothing that its network made."""
        each, mine = jax.vmap(jax.vmap(self.record)), np.array(self.agents)
        actions = jnp.stack([episodes.actions[agent] for agent in self.agents], 2)
        first, last, terminated = (
            x[..., None].repeat(len(mine), -1) for x in (episodes.first, episodes.last, episodes.terminated)
        )
        return Experience(
            actions,
            episodes.shaped_rewards[..., mine],
            first,
            last,
            terminated,
            records=each(episodes.states, episodes.backdrop),
            past_actions=recent_actions(self.vectors(actions), episodes.first, self.past_actions),
            available=jax.vmap(jax.vmap(self.available))(episodes.states),
            raw_rewards=episodes.rewards[..., mine],
        )

    def others(self, episodes: Episodes, views: bool) -> dict[str, Any]:
        """The fields of `Experience` that only a privileged loss is given."""
        task, everyone = self.task, tuple(range(self.task.num_agents))
        if len(everyone) < 2:
            raise UsageError("this loss reads the other agents' actions, and there is no other agent")
        theirs = np.array([[other for other in everyone if other != agent] for agent in self.agents])
        width = max(map(task.num_actions, everyone))
        actions = _side_by_side([as_vectors(own, width, task.continuous) for own in episodes.actions])
        observe = jax.vmap(jax.vmap(lambda state: [task.observe(state, agent) for agent in everyone]))
        known = {"others_actions": actions, "others_observations": _side_by_side(observe(episodes.states))}
        if not views:
            return jax.tree.map(lambda x: x[:, :, theirs], known)
        alike = {(_kind(replace(self, agents=(agent,))), task.num_actions(agent)) for agent in everyone}
        if self.display is not None or len(alike) > 1:
            raise UsageError("this loss is for an agent on state, among others with its kind of observation and action")
        seen = jax.vmap(jax.vmap(replace(self, agents=everyone).record))(episodes.states)
        seen = replace(seen, actions=recent_actions(actions, episodes.first, self.past_actions))
        return jax.tree.map(lambda x: x[:, :, theirs], known | {"others_views": seen})

    def _record(self, state: Any, backdrop: Backdrop | None, agent: int) -> Any:
        task, camera = self.task, self.task.config.render.camera
        if self.display is not None and self.display.draw:
            return FrameRecord((state, self.agents.index(agent)))
        if self.display is not None:
            return FrameRecord(task.picture(state, agent).through(camera), backdrop)  # type: ignore[union-attr]
        if self.reads != "entities":
            return Representation((task.blindfolded if self.reads == "nothing" else task.observe)(state, agent))
        things, me = task.entities(state, agent)  # type: ignore[misc]
        things = things.at[..., VELOCITY].multiply(VELOCITY_SCALE)
        if camera == "agent":
            things = things.at[..., POSITION].subtract(me @ things[..., POSITION])
        return Representation(slots=things, me=me)


def make_team(task: Task, config: RunConfig, head: Callable[[int], ActorCritic]) -> dict[str, Group]:
    """The agents that learn, by their learner's name. Those under test observe as the arm says, the others a vector."""
    task.check_learn(config.pixel_agents)
    alike: dict[Any, list[Group]] = {}
    for agent in (agent for agent in range(task.num_agents) if agent not in task.partners):
        own = _alone(task, config, agent, head(agent))
        kind = (
            own.network,
            own.reads,
            own.past_actions,
            agent in config.pixel_agents and config.agent.loss,
            _kind(own),
        )
        alike.setdefault(kind if config.share_parameters else agent, []).append(own)
    groups = (replace(each[0], agents=tuple(own.agents[0] for own in each)) for each in alike.values())
    return {group.name: group.only(group.agents) for group in groups}


def make_display(task: Task, agents: tuple[int, ...], form: Form) -> Display:
    """The fastest way to draw these agents' frames for an encoder that would like them in this form."""
    config = task.config.render.narrowed(FrameConfig)
    picture = _example(lambda state: task.picture(state, agents[0]), task)
    if not isinstance(picture, Scene):
        if getattr(picture, "ndim", 0) != 3 or batch_shape(picture):
            got = getattr(picture, "shape", picture)
            raise TypeError(f"a task's picture must be a Scene or H W 3 pixels; got {got}")
        if config != FrameConfig():
            raise UsageError("this task draws its own pixels, so their size, camera and background can't be set")
        return Display(draw=_OwnPixels(task, agents))
    if form != "patches":
        return Display(form, config.size, make_background(config))
    if (radii := task.disc_radii(agents[0])) is None:
        return Display("grid", config.size)  # the encoder then picks the brightest patches for itself
    return Display(form, config.size, num_patches=most_lit_patches(radii, config.size))


@dataclass(frozen=True)
class _OwnPixels:
    task: Task
    agents: tuple[int, ...]

    def __call__(self, content: tuple[Any, Array]) -> Any:
        state, place = content
        return jax.lax.switch(place, [lambda agent=agent: self.task.picture(state, agent) for agent in self.agents])


def _alone(task: Task, config: RunConfig, agent: int, head: ActorCritic) -> Group:
    policy, observes = config.policy, config.agent.observes if agent in config.pixel_agents else None
    finds_itself = observes == "pixels" and policy.own_actions
    if finds_itself and task.continuous:
        raise UsageError("policy.own_actions needs discrete actions")
    past = task.action_lag + 1 if finds_itself or (observes and policy.past_actions) else 0
    memory = GRU(policy.width) if policy.memory == "gru" else None
    if observes == "pixels":
        (encoder := make_encoder(config)).check(task, config.render)
        finder = SelfFinder(head.num_actions) if finds_itself else None
        readout = make_readout(policy.narrowed(ReadoutConfig))
        network = Agent(head, memory, readout, encoder, finder, config.ppo.encoder_share)
        return Group(task, (agent,), "pixels", network, make_display(task, (agent,), encoder.form), past)
    if observes == "state" and config.state_reader == "entities" and _example(lambda s: task.entities(s, agent), task):
        network = Agent(head, memory, make_readout(policy.narrowed(ReadoutConfig)))
        return Group(task, (agent,), "entities", network, past_actions=past)
    return Group(task, (agent,), "nothing" if observes == "nothing" else "vector", Agent(head, memory), None, past)


def _kind(group: Group) -> str:
    """The shapes of what it observes."""
    draw = group.display and group.display.draw
    observe = (lambda state: group.task.picture(state, group.agents[0])) if draw else group.record
    return str(_example(observe, group.task))


def _example(function: Callable[[Any], Any], task: Task) -> Any:
    return jax.eval_shape(lambda key: function(task.reset(key)), jax.random.key(0))


def _stacked(trees: list[Any]) -> Any:
    return jax.tree.map(lambda *each: jnp.stack(each), *trees)


def _side_by_side(vectors: list[Array]) -> Array:
    """Each agent's `T B` vectors, padded with zeros to the widest."""
    width = max(own.shape[-1] for own in vectors)
    return jnp.stack([jnp.pad(own, ((0, 0), (0, 0), (0, width - own.shape[-1]))) for own in vectors], 2)
