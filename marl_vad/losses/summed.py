"""A run's losses, added up."""

from dataclasses import replace
from typing import Any

import jax
from jaxtyping import Array, Float, PRNGKeyArray

from marl_vad.config.fields import field_values
from marl_vad.config.parts import LOSSES
from marl_vad.config.run import RunConfig
from marl_vad.config.settings import UsageError
from marl_vad.config.sources import class_name
from marl_vad.losses.interface import NEEDS, AuxiliaryLoss, Clip, LossOutput, Scalar, checked_output


class Sum(AuxiliaryLoss):
    """Each part is given only what it asked for, and its terms are logged under its name."""

    parts: tuple[AuxiliaryLoss, ...]
    names: tuple[str, ...]

    @property
    def target_decay(self) -> float | None:
        if len(decays := {part.target_decay for part in self.parts} - {None}) > 1:
            raise ValueError(f"the losses of a sum share one moving average, so their decays must agree; got {decays}")
        return next(iter(decays), None)

    @property
    def clip_episodes(self) -> int | None:  # type: ignore[override]
        return max(part.clip_episodes or 0 for part in self.parts) or None

    @property
    def heavy(self) -> bool:
        return any(part.heavy for part in self.parts)

    def targets(self, slots: Float[Array, "T B K D"]) -> list[Any]:
        return [None if part.target_decay is None else part.targets(slots) for part in self.parts]

    def __call__(self, clip: Clip, key: PRNGKeyArray, progress: Scalar | float = 1.0) -> LossOutput:
        total, terms = jax.numpy.zeros(()), dict[str, Scalar]()
        for place, (name, part) in enumerate(zip(self.names, self.parts, strict=True)):
            own = replace(clip.given_to(part), targets=None if clip.targets is None else clip.targets[place])
            cut = jax.tree.map(lambda x: x[:, : part.clip_episodes], own)  # noqa: B023
            own = replace(cut, batch=own.batch)
            loss, named = checked_output(part(own, jax.random.fold_in(key, place), progress))
            total, terms = total + loss, terms | {f"{name}_{term}": value for term, value in named.items()}
        return total, terms


for _need in NEEDS:
    setattr(Sum, _need, property(lambda self, need=_need: any(getattr(part, need) for part in self.parts)))  # type: ignore[misc]


def make_loss(config: RunConfig) -> AuxiliaryLoss | None:
    """The loss that the run's arm adds, if any."""
    parts = []
    for name in config.agent.losses:
        if not issubclass(kind := LOSSES.load(name), AuxiliaryLoss):
            raise UsageError(f"the loss {name} must be a subclass of marl_vad.AuxiliaryLoss")
        parts.append(loss := kind(**field_values(kind, LOSSES, config)))
        loss.check(config)
    return Sum(tuple(parts), tuple(map(class_name, config.agent.losses))) if parts[1:] else next(iter(parts), None)
