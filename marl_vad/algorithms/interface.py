"""What a run needs of a learning algorithm."""

from typing import Any

from jaxtyping import Array, ArrayLike, Float, UInt32

from marl_vad.config.fields import Part, field_values
from marl_vad.config.parts import ALGORITHMS
from marl_vad.config.run import RunConfig


class Algorithm(Part):
    """Three pure functions of a state, which is any pytree of arrays. A subclass's annotated attributes are its
    settings. `Trainer` is one that plays the episodes for you.
    """

    def __init__(self, config: RunConfig) -> None:
        self.config = config
        vars(self).update(field_values(type(self), ALGORITHMS, config))

    def init(self, seed: UInt32[ArrayLike, ""]) -> Any:
        """The state before training."""
        raise NotImplementedError(f"{type(self).__name__} needs the method init")

    def update(self, state: Any) -> tuple[Any, dict[str, Float[Array, ""]]]:
        """Play a rollout in each environment, and learn. The metrics must include `return_mean`."""
        raise NotImplementedError(f"{type(self).__name__} needs the method update")

    def evaluate(self, state: Any) -> dict[str, Float[Array, " episodes"]]:
        """Each evaluation episode's scores: `return_mean`, `return_agent_0` and so on."""
        raise NotImplementedError(f"{type(self).__name__} needs the method evaluate")
