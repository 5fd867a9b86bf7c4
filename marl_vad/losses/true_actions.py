"""Copying with nothing left to infer: the ceiling for any loss that learns by watching."""

from typing import ClassVar

from jaxtyping import PRNGKeyArray

from marl_vad.config.settings import Positive, UsageError, Weight
from marl_vad.losses.imitation import fading
from marl_vad.losses.interface import AuxiliaryLoss, Clip, LossOutput, Scalar, masked_mean


class CopyTrueActions(AuxiliaryLoss):
    """Copies the others' true actions, from the state that they see: privileged. It is the arm state-imitator."""

    weight: Weight = 0.3
    """Its weight at the start of training."""
    until: Positive = 0.5
    """The share of training by which that has fallen, linearly, to 0."""

    settings_table, traced_fields = "imitation", ("weight", "until")
    uses_others_actions: ClassVar[bool] = True
    uses_others_views: ClassVar[bool] = True

    def __call__(self, clip: Clip, key: PRNGKeyArray, progress: Scalar | float = 0.0) -> LossOutput:
        """The cross-entropy of each other agent's true action, under the policy in that agent's place."""
        assert clip.others_policy is not None and clip.others_actions is not None
        if not clip.discrete:
            raise UsageError("copying the other agents needs discrete actions")
        surprise = -(clip.others_actions * clip.others_policy().logits).sum(-1)
        error = masked_mean(surprise.mean(-1)[:-1], clip.pairs().any(-1))
        return fading(self.weight, self.until, progress) * error, {"copying_error": error}
