"""What is known of each world without JAX."""

from typing import Literal, NamedTuple, get_args

WorldName = Literal["mpe", "minigrid", "overcooked", "jump", "balls"]
WORLDS, WALLED = get_args(WorldName), ("minigrid", "overcooked")
Scenery = Literal["none", "walls", "texture"]
CONDITIONS = ("familiar", "novel")
"""Models are trained on the first alone."""
LENGTH = 16
"""Frames in an episode, and in a clip of a user's video."""
MOVES = ("stay", "left", "right", "down", "up")
"""MPE's actions, in JaxMARL's order."""


class Stage(NamedTuple):
    """A world, as a run's settings have it."""

    world: WorldName
    scenery: Scenery = "none"
    fixed_margin: bool = False
