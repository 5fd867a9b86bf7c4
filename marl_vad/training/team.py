"""Who observes what, through which network."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp

from marl_vad.envs.camera import Camera
from marl_vad.envs.render import Scene, render
from marl_vad.envs.world import World
from marl_vad.models.actor_critic import ActorCritic, Agent, EntityAgent, PixelAgent
from marl_vad.models.encoder import SlotEncoder
from marl_vad.models.readout import SlotReadout
from marl_vad.models.slot_attention import VELOCITY_SCALE
from marl_vad.training.config import Observes, TrainConfig


@dataclass(frozen=True)
class Seat:
    """One agent's place in the game."""

    network: Agent
    record: Callable[[Any], Any]
    """One environment's state to what a rollout stores of it. `reveal` turns that into the observation."""
    owner: int
    """The agent whose parameters this one uses: itself, unless parameters are shared."""


def reveal(record: Any) -> Any:
    """The observation that a record stands for. Whole frames are too large to store, so they are redrawn."""
    return render(record) if isinstance(record, Scene) else record


def make_team(world: World, config: TrainConfig, observes: Observes) -> tuple[Seat, ...]:
    """A seat per agent: `config.pixel_agents` observe what the arm says, the others a state vector."""
    state = jax.eval_shape(world.reset, jax.random.key(0))
    seats, owners = [], {}  # type: list[Seat], dict[Any, int]
    for agent in range(world.num_agents):
        network, record = _equip(world, config, agent, observes if agent in config.pixel_agents else None)
        kind = network, str(jax.eval_shape(record, state))
        seats.append(Seat(network, record, owners.setdefault(kind, agent) if config.share_parameters else agent))
    return tuple(seats)


def _equip(
    world: World, config: TrainConfig, agent: int, observes: Observes | None
) -> tuple[Agent, Callable[[Any], Any]]:
    heads = ActorCritic(config.policy, world.num_actions(agent), config.continuous, config.precision)
    readout = SlotReadout(config.policy)
    if observes == "nothing":
        return Agent(heads), lambda state: jnp.ones(1)
    if observes == "pixels":
        camera, encoder = world.camera(agent), SlotEncoder(config.encoder, config.precision)
        return PixelAgent(heads, readout, encoder), camera.patches if config.encoder.cnn == "patches" else camera.scene
    drawable = agent not in config.scenario.listeners(world.num_agents)
    if observes == "state" and config.state_reader == "entities" and drawable:
        camera = world.camera(agent)
        return EntityAgent(heads, readout), lambda state: _true_slots(camera, state)
    return Agent(heads), lambda state: world.observe(state, agent)


def _true_slots(camera: Camera, state: Any) -> tuple[jax.Array, jax.Array]:
    """The slots that a perfect encoder would find, and which of them is the agent."""
    scene = camera.scene(state)
    slots = jnp.concatenate([scene.position, camera.velocity(state) * VELOCITY_SCALE, 2 * scene.colour - 1], -1)
    return slots, jnp.asarray(camera.order == camera.agent, jnp.float32)
