"""Who observes what, through which network."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp

from marl_vad.envs.camera import Camera
from marl_vad.envs.render import Scene, render, render_patches
from marl_vad.envs.world import ACTION_LAG, World
from marl_vad.models.actor_critic import ActorCritic, Agent, EntityAgent, PixelAgent
from marl_vad.models.encoder import SlotEncoder
from marl_vad.models.readout import SlotReadout
from marl_vad.models.self_finder import SelfFinder
from marl_vad.models.slot_attention import VELOCITY_SCALE
from marl_vad.training.config import Observes, TrainConfig


@dataclass(frozen=True)
class Display:
    """Turns what a rollout stores into the observation. Frames are too large to store, so they are redrawn."""

    num_patches: int | None = None
    """Draw this many lit patches, or else the whole frame."""

    def __call__(self, record: Any) -> Any:
        if not isinstance(record, Scene):
            return record
        return render(record) if self.num_patches is None else render_patches(record, self.num_patches)


@dataclass(frozen=True)
class Seat:
    """One agent's place in the game."""

    network: Agent
    record: Callable[[Any], Any]
    """One environment's state to what a rollout stores of it."""
    display: Display = Display()
    owner: int = 0
    """The agent whose parameters this one uses: itself, unless parameters are shared."""


def make_team(world: World, config: TrainConfig, observes: Observes) -> tuple[Seat, ...]:
    """A seat per agent: `config.pixel_agents` observe what the arm says, the others a state vector."""
    state = jax.eval_shape(world.reset, jax.random.key(0))
    seats = []
    owners: dict[tuple, int] = {}
    for agent in range(world.num_agents):
        seat = _equip(world, config, agent, observes if agent in config.pixel_agents else None)
        kind = seat.network, seat.display, str(jax.eval_shape(seat.record, state))
        seats.append(replace(seat, owner=owners.setdefault(kind, agent) if config.share_parameters else agent))
    return tuple(seats)


def _equip(world: World, config: TrainConfig, agent: int, observes: Observes | None) -> Seat:
    heads = ActorCritic(config.policy, world.num_actions(agent), config.continuous, config.precision)
    readout = SlotReadout(config.policy)
    if observes == "nothing":
        return Seat(Agent(heads), lambda state: jnp.ones(1))
    if observes == "pixels":
        camera, encoder = world.camera(agent), SlotEncoder(config.encoder, config.precision)
        display = Display(camera.num_patches if config.encoder.cnn == "patches" else None)
        finder = SelfFinder(heads.num_actions, ACTION_LAG) if config.policy.own_actions else None
        return Seat(PixelAgent(heads, readout, encoder, finder), camera.scene, display)
    drawable = agent not in config.scenario.listeners(world.num_agents)
    if observes == "state" and config.state_reader == "entities" and drawable:
        camera = world.camera(agent)
        return Seat(EntityAgent(heads, readout), lambda state: _true_slots(camera, state))
    return Seat(Agent(heads), lambda state: world.observe(state, agent))


def _true_slots(camera: Camera, state: Any) -> tuple[jax.Array, jax.Array]:
    """The slots that a perfect encoder would find, and which of them is the agent."""
    scene = camera.scene(state)
    slots = jnp.concatenate([scene.position, camera.velocity(state) * VELOCITY_SCALE, scene.colour], -1)
    return slots, jnp.asarray(camera.order == camera.agent, jnp.float32)
