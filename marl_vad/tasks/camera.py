"""What one agent of an MPE scenario may know, as a scene to draw."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from marl_vad.config.world import RenderConfig
from marl_vad.rendering.frames import Patches
from marl_vad.rendering.render import most_lit_patches, render_patches
from marl_vad.rendering.scene import BLUE, GREEN, MAGENTA, RED, YELLOW, Scene
from marl_vad.tasks.decoys import positions, velocities

COLOURS = {
    "self": BLUE,
    "teammate": RED,
    "opponent": YELLOW,
    "landmark": GREEN,
    "goal": (1.0, 1.0, 1.0),
    "food": MAGENTA,
    "forest": (0.0, 0.4, 0.4),
}
SWAPPED = {"self": RED, "teammate": GREEN, "landmark": BLUE}
OTHER_SIDE = "adversary_"
"""In JaxMARL's names of agents."""
OUT_OF_SIGHT = 4.0
"""A position far outside the frame."""


class Camera:
    """Draws the state of a JaxMARL MPE environment for one of its agents."""

    def __init__(self, env: Any, agent: int, config: RenderConfig, hides_entities: bool, decoys: int = 0) -> None:
        self.env, self.agent, self.view, self.size = env, agent, config.view, config.size
        self.hides_entities, self.camera = hides_entities, config.camera
        names = [*env.a_to_i, *env.landmarks, *["teammate"] * decoys]
        self.num_bodies = len(env.a_to_i)  # scripted prey included
        self.is_adversary = OTHER_SIDE in names[agent]

        def role(entity: int) -> str:
            if entity >= self.num_bodies:
                return names[entity].split()[0]
            if entity == agent and config.own_colour:
                return "self"
            return "teammate" if (OTHER_SIDE in names[entity]) == self.is_adversary else "opponent"

        radius = np.asarray(env.rad)[[*range(len(env.rad)), *[agent] * decoys]]
        radius = np.maximum(radius, config.min_radius) / config.view
        palette = COLOURS | SWAPPED if config.swap_colours else COLOURS
        colour = np.array([palette[role(entity)] for entity in range(len(names))], np.float32)
        on_top = (np.arange(len(names)) == agent) & config.own_colour
        self.order = np.lexsort((on_top, -radius))  # small things in front, so that nothing large hides them
        self.radius, self.colour = radius[self.order].astype(np.float32), colour[self.order]
        self.num_patches = most_lit_patches(self.radius, self.size)

    def scene(self, state: Any) -> Scene:
        """The discs of one environment."""
        centre = state.p_pos[self.agent] / self.view
        away = OUT_OF_SIGHT + (self.camera == "agent") * centre
        position = jnp.where(self.visible(state)[:, None], positions(state)[self.order] / self.view, away)
        colour = jnp.asarray(self.colour)
        if state.goal is not None and not self.is_adversary:
            is_goal = self.order == self.num_bodies + state.goal
            colour = jnp.where(is_goal[:, None], jnp.array(COLOURS["goal"]), colour)
        return Scene(position, jnp.asarray(self.radius), colour, centre=centre)

    def patches(self, state: Any) -> Patches:
        return render_patches(self.scene(state).through(self.camera), self.num_patches, self.size)

    def velocity(self, state: Any) -> Float[Array, "E 2"]:
        """How far each disc of the scene moves in the next step."""
        return velocities(state)[self.order] * self.visible(state)[:, None] * (self.env.dt / self.view)

    def visible(self, state: Any) -> Bool[Array, " E"]:
        """Which discs the agent may see. JaxMARL's observation decides: it zeroes what it hides."""
        if not self.hides_entities:
            return jnp.ones(len(self.order), bool)
        observation = self.env.get_obs(state)[self.env.agents[self.agent]]
        # After its own velocity and position come the landmarks' offsets, then the other agents'.
        seen = (observation[4 : 2 + 2 * len(self.order)].reshape(-1, 2) != 0).any(-1)
        landmarks, others = jnp.split(seen, [len(self.env.landmarks)])
        return jnp.concatenate([jnp.insert(others, self.agent, True), landmarks])[self.order]
