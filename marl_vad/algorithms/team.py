"""Who observes what, through which network."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import jax
import jax.numpy as jnp
from flax import struct

from marl_vad.agents.actor_critic import ActorCritic
from marl_vad.agents.agent import Agent, EntityAgent, PixelAgent
from marl_vad.agents.readout import SlotReadout
from marl_vad.config.settings import UsageError
from marl_vad.config.training import Observes, TrainConfig
from marl_vad.config.world import RenderConfig
from marl_vad.encoders.registry import make_encoder
from marl_vad.encoders.self_finder import SelfFinder
from marl_vad.rendering.backgrounds import Backdrop, Background, make_background
from marl_vad.rendering.display import Display, Form, FrameRecord
from marl_vad.rendering.frames import batch_shape
from marl_vad.rendering.render import most_lit_patches
from marl_vad.rendering.scene import Scene
from marl_vad.tasks.interface import Task


@struct.dataclass
class Watching:
    """The record of an agent that imitates. It acts on its own observation alone."""

    own: Any
    others: Any
    """What it would observe in the place of each other agent, along a first axis."""


@dataclass(frozen=True)
class Player:
    """One agent that learns."""

    task: Task
    agent: int
    reads: Literal["nothing", "vector", "entities", "pixels"]
    network: Agent
    display: Display | None = None
    owner: int = 0
    """The agent whose parameters this one uses: itself, unless parameters are shared."""
    imitates: bool = False

    @property
    def learner(self) -> str:
        """The name of the learner that has those parameters."""
        return f"agent_{self.owner}"

    def record(self, state: Any, backdrop: Backdrop | None = None) -> Any:
        """What a rollout stores of one environment, for this agent."""
        if self.imitates:
            views = [replace(self, agent=agent, imitates=False).record(state) for agent in range(self.task.num_agents)]
            shapes = {(str(jax.tree.map(jnp.shape, view)), self.task.num_actions(n)) for n, view in enumerate(views)}
            if len(shapes) > 1:
                raise UsageError("state-imitator needs agents with the same kind of observation and action")
            return Watching(views.pop(self.agent), jax.tree.map(lambda *each: jnp.stack(each), *views))
        if self.display is not None:
            return FrameRecord(state if self.display.draw else self.task.picture(state, self.agent), backdrop)
        if self.reads == "entities":
            return self.task.entities(state, self.agent)
        return jnp.ones(1) if self.reads == "nothing" else self.task.observe(state, self.agent)

    def example(self, background: Background) -> Any:
        """The shapes of one record."""

        def first(key: jax.Array) -> Any:
            return self.record(self.task.reset(key), background.first_backdrop(key))

        return jax.eval_shape(first, jax.random.key(0))


def make_team(
    task: Task, config: TrainConfig, observes: Observes, has_critic: bool = True, imitates: bool = False
) -> dict[int, Player]:
    """The agents that learn, by number: `config.pixel_agents` observe what the arm says, the others a state vector."""
    if fixed := sorted(set(config.pixel_agents) & set(task.partners)):
        raise UsageError(f"pixel_agents names agent {fixed[0]}, which follows a fixed policy and observes nothing")
    team, owners = {}, dict[tuple, int]()
    for agent in (agent for agent in range(task.num_agents) if agent not in task.partners):
        player = _equip(task, config, agent, observes if agent in config.pixel_agents else None, has_critic)
        player = replace(player, imitates=imitates and agent in config.pixel_agents)
        kind = player.network, player.display, str(player.example(Background())) if config.share_parameters else agent
        team[agent] = replace(player, owner=owners.setdefault(kind, agent))
    return team


def make_display(task: Task, agent: int, config: RenderConfig, form: Form) -> Display:
    """The fastest way to draw the agent's frames for an encoder that would like them in this form."""
    picture = jax.eval_shape(lambda key: task.picture(task.reset(key), agent), jax.random.key(0))
    if not isinstance(picture, Scene):
        if getattr(picture, "ndim", 0) != 3 or batch_shape(picture):
            raise TypeError(
                f"a task's picture must be a Scene or H W 3 pixels; got {getattr(picture, 'shape', picture)}"
            )
        if not config.on_black or config.size != RenderConfig().size:
            raise UsageError("this task draws its own pixels, so their size and background can't be set")
        return Display(draw=_OwnPixels(task, agent))
    if form != "patches":
        return Display(form, config.size, make_background(config))
    if (radii := task.disc_radii(agent)) is None:
        return Display("grid", config.size)  # the encoder then picks the brightest patches for itself
    return Display(form, config.size, num_patches=most_lit_patches(radii, config.size))


@dataclass(frozen=True)
class _OwnPixels:
    task: Task
    agent: int

    def __call__(self, state: Any) -> Any:
        return self.task.picture(state, self.agent)


def _equip(task: Task, config: TrainConfig, agent: int, observes: Observes | None, has_critic: bool) -> Player:
    heads = ActorCritic(config.policy, task.num_actions(agent), task.continuous, config.precision, has_critic)
    readout, finds_itself = SlotReadout(config.policy), config.policy.own_actions and observes == "pixels"
    past = task.action_lag + 1 if finds_itself or (config.policy.past_actions and observes) else 0
    if observes == "pixels":
        encoder = make_encoder(config.encoder, config.precision)
        network = PixelAgent(heads, past, readout, encoder, SelfFinder(heads.num_actions) if finds_itself else None)
        return Player(task, agent, "pixels", network, make_display(task, agent, config.render, encoder.form))
    if observes == "state" and config.state_reader == "entities":
        player = Player(task, agent, "entities", EntityAgent(heads, past, readout))
        if player.example(Background()) is not None:
            return player
    return Player(task, agent, "nothing" if observes == "nothing" else "vector", Agent(heads, past))
