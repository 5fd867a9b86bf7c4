"""What is known of each world without JAX."""

from dataclasses import dataclass
from typing import Literal

WorldName = Literal["mpe", "minigrid", "overcooked", "jump", "balls"]
Scenery = Literal["none", "walls", "texture"]
CONDITIONS = ("familiar", "novel")
"""Models are trained on the first alone."""
LENGTH = 16
"""Frames in an episode, and in a clip of a user's video."""
MOVES = ("stay", "left", "right", "down", "up")
"""MPE's actions, in JaxMARL's order."""


@dataclass(frozen=True)
class Entry:
    num_slots: int
    """Enough for everything in a novel scene."""
    num_patches: int
    """About as many as a novel scene can light. Past it, the faintest are left out."""
    reach: float = 0.18
    """More than the radius of any thing in it."""
    has_walls: bool = False


CATALOGUE: dict[str, Entry] = {
    "mpe": Entry(6, 40),
    "minigrid": Entry(6, 24, has_walls=True),
    "overcooked": Entry(12, 48, 0.16, has_walls=True),
    "jump": Entry(4, 32, 0.5),
    "balls": Entry(6, 48),
}
