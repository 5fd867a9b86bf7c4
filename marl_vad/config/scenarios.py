"""JaxMARL's MPE scenarios: how each is sized, and whom frames can serve. Imports no JAX."""

from collections.abc import Callable
from dataclasses import dataclass

from marl_vad.config.settings import UsageError


@dataclass(frozen=True)
class Scenario:
    jaxmarl_id: str
    num_agents: int
    """JaxMARL's default."""
    landmarks: int | None
    """How many landmarks there are; None where they follow the number of agents."""
    resize: Callable[[int], dict[str, int]] | None = None
    """JaxMARL's arguments for another number of agents; None where the number is fixed."""
    fewest_agents: int = 2
    listeners: Callable[[int], range] = lambda num_agents: range(0)
    """The agents that need messages or secrets, which no frame can show."""
    hides_entities: bool = False
    """Whether an agent's observation sometimes leaves out entities that a frame must then hide too."""
    only_continuous: bool = False
    cooperative: bool = True
    """Whether all agents that learn are on one side."""
    scripted_prey: int = 0
    """How many of the last agents JaxMARL moves by a rule of its own, whatever they are told."""

    def num_entities(self, num_agents: int) -> int:
        """At most how many things a frame shows."""
        return num_agents + (num_agents if self.landmarks is None else self.landmarks)


def _chasers(num_agents: int) -> dict[str, int]:
    return {"num_adversaries": num_agents - 1}


def _facmac(
    jaxmarl_id: str, chasers: int, prey: int, resize: Callable[[int], dict[str, int]] | None = None
) -> Scenario:
    return Scenario(jaxmarl_id, chasers + prey, 2 * prey, resize, only_continuous=True, scripted_prey=prey)


SCENARIOS = {
    "simple": Scenario("MPE_simple_v3", 1, 1),
    "simple_spread": Scenario(
        "MPE_simple_spread_v3", 3, None, lambda n: {"num_agents": n, "num_landmarks": n}, fewest_agents=1
    ),
    "simple_tag": Scenario("MPE_simple_tag_v3", 4, 2, _chasers, cooperative=False),
    "simple_adversary": Scenario(
        "MPE_simple_adversary_v3", 3, None, lambda n: {"num_good_agents": n - 1, "num_obs": n - 1}, cooperative=False
    ),
    "simple_push": Scenario("MPE_simple_push_v3", 2, 2, _chasers, cooperative=False),
    "simple_world_comm": Scenario(
        "MPE_simple_world_comm_v3",
        6,
        5,
        lambda n: {"num_adversaries": n - 2},
        fewest_agents=3,
        listeners=lambda n: range(1, n - 2),
        hides_entities=True,
        cooperative=False,
    ),
    "simple_crypto": Scenario("MPE_simple_crypto_v3", 3, 2, listeners=range, cooperative=False),
    "simple_reference": Scenario("MPE_simple_reference_v3", 2, 3, listeners=range),
    "simple_speaker_listener": Scenario("MPE_simple_speaker_listener_v4", 2, 3, listeners=range),
    "simple_facmac": _facmac("MPE_simple_facmac_v1", 3, 1, _chasers),
    "simple_facmac_3a": _facmac("MPE_simple_facmac_3a_v1", 3, 1),
    "simple_facmac_6a": _facmac("MPE_simple_facmac_6a_v1", 6, 2),
    "simple_facmac_9a": _facmac("MPE_simple_facmac_9a_v1", 9, 3),
}
OVERCOOKED = "overcooked"
MOVES = 5
"""An MPE agent stays, or pushes in one of four directions."""
COOK_ACTIONS = 6
"""A cook may also interact."""
GAMES = SCENARIOS | {OVERCOOKED: Scenario(OVERCOOKED, 2, 9)}
"""Every value of `env`."""


def check_frames_serve(name: str, num_agents: int, agent: int) -> None:
    """Refuse pixels for an agent whose task depends on something that can't be drawn."""
    if agent in GAMES[name].listeners(num_agents):
        raise UsageError(
            f"frames can't serve agent {agent} of {name}: it needs messages or secrets that no picture shows"
        )
