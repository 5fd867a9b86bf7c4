"""A junction with two rooms in each of three directions. A door can hide the second."""

import itertools
from collections.abc import Collection
from dataclasses import dataclass

DIRECTIONS = ("up", "right", "down")
ROOMS = tuple(f"{direction}{depth}" for direction in DIRECTIONS for depth in (1, 2))


@dataclass(frozen=True)
class Trial:
    """The agent at the junction faces one way and moves one way."""

    facing: str
    move: str
    other: str
    """The other agent's room."""
    loot: str
    closed: Collection[str] = ()
    """The directions whose door is shut. Any collection will do, or words with spaces between them."""

    def __post_init__(self) -> None:
        closed = self.closed.split() if isinstance(self.closed, str) else self.closed
        for name in ("facing", "move", "other", "loot"):
            check_choice(name, getattr(self, name), DIRECTIONS if name in ("facing", "move") else ROOMS)
        for direction in closed:
            check_choice("closed", direction, DIRECTIONS)
        object.__setattr__(self, "closed", tuple(direction for direction in DIRECTIONS if direction in closed))


def all_trials() -> list[Trial]:
    """All 2,592."""
    doors = [shut for count in range(4) for shut in itertools.combinations(DIRECTIONS, count)]
    return list(itertools.starmap(Trial, itertools.product(DIRECTIONS, DIRECTIONS, ROOMS, ROOMS, doors)))


def check_choice(name: str, value: str, choices: Collection[str]) -> None:
    if value not in choices:
        raise ValueError(f"{name}: {value!r:.40} is not one of {', '.join(choices)}")
