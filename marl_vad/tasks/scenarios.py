"""JaxMARL's other MPE scenarios: how each is sized, and whom frames can serve."""

from collections.abc import Sequence
from typing import Any, ClassVar

import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from marl_vad.config.settings import UsageError
from marl_vad.config.world import TaskConfig
from marl_vad.tasks.mpe import MPE


class Simple(MPE):
    """One agent makes for one landmark."""

    jaxmarl_id, num_agents, cooperative = "MPE_simple_v3", 1, True


class SimplePush(MPE):
    """An agent makes for a goal that only it sees, and adversaries push it away."""

    jaxmarl_id, num_agents, cooperative = "MPE_simple_push_v3", 2, False

    def options(self) -> dict[str, Any]:
        self.at_least(2)
        return super().options() | {"num_adversaries": self.num_agents - 1}


class SimpleTag(SimplePush):
    """Chasers catch a faster prey."""

    jaxmarl_id, num_agents, reward_shift, reward_scale = "MPE_simple_tag_v3", 4, 0.0, 0.1


class SimpleAdversary(MPE):
    """Agents cover a goal that only they see, without giving it away to an adversary."""

    jaxmarl_id, cooperative = "MPE_simple_adversary_v3", False

    def options(self) -> dict[str, Any]:
        self.at_least(2)
        return super().options() | dict.fromkeys(("num_good_agents", "num_obs"), self.num_agents - 1)


class SimpleWorldComm(MPE):
    """Tag among forests. The leader's followers need its messages, so they are refused pixels."""

    jaxmarl_id, num_agents, cooperative, hides_entities = "MPE_simple_world_comm_v3", 6, False, True

    def options(self) -> dict[str, Any]:
        self.at_least(3 + self.continuous)  # with no follower, JaxMARL stacks no continuous actions, and fails
        return super().options() | {"num_adversaries": self.num_agents - 2}

    @staticmethod
    def listeners(num_agents: int) -> range:
        return range(1, num_agents - 2)


class SimpleReference(MPE):
    """Two agents tell each other their goals. No frame shows a message."""

    jaxmarl_id, num_agents, cooperative = "MPE_simple_reference_v3", 2, True

    @staticmethod
    def listeners(num_agents: int) -> range:
        return range(num_agents)


class SimpleSpeakerListener(SimpleReference):
    """One agent tells another its goal. No frame shows a message."""

    jaxmarl_id = "MPE_simple_speaker_listener_v4"


class SimpleCrypto(SimpleReference):
    """Two agents share a secret past an eavesdropper. No frame shows a message."""

    jaxmarl_id, num_agents, cooperative = "MPE_simple_crypto_v3", 3, False


class SimpleFacmac3a(MPE):
    """Three chasers, with continuous actions, catch a prey that JaxMARL scripts."""

    jaxmarl_id, num_agents, continuous, cooperative = "MPE_simple_facmac_3a_v1", 4, True, False
    prey: ClassVar[int] = 1

    def __init__(self, config: TaskConfig) -> None:
        super().__init__(config)
        if not self.continuous:
            raise UsageError(f"{config.task} has continuous actions only")
        self.partners = tuple(range(self.num_agents - self.prey, self.num_agents))

    def options(self) -> dict[str, Any]:
        return {}

    def step(self, key: PRNGKeyArray, state: Any, actions: Sequence[Array]) -> tuple[Any, Float[Array, " N"]]:
        return self.step_with(key, state, actions)

    def partner_action(self, key: PRNGKeyArray, state: Any, agent: int) -> Array:
        return jnp.zeros(self.num_actions(agent))  # JaxMARL puts its own in its place


class SimpleFacmac6a(SimpleFacmac3a):
    """The same, with six chasers and two prey."""

    jaxmarl_id, num_agents, prey = "MPE_simple_facmac_6a_v1", 8, 2


class SimpleFacmac9a(SimpleFacmac3a):
    """The same, with nine chasers and three prey."""

    jaxmarl_id, num_agents, prey = "MPE_simple_facmac_9a_v1", 12, 3


class SimpleFacmac(SimpleFacmac3a):
    """Any number of chasers, with continuous actions, catch a prey that JaxMARL scripts."""

    jaxmarl_id = "MPE_simple_facmac_v1"

    def options(self) -> dict[str, Any]:
        self.at_least(2)
        return {"num_adversaries": self.num_agents - 1}
