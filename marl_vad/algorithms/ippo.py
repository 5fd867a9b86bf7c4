"""Independent PPO (de Witt et al., 2020): every agent learns from its own observations and rewards."""

from dataclasses import replace

from jaxtyping import PRNGKeyArray

from marl_vad.algorithms.experience import Episodes
from marl_vad.algorithms.learner import Terms
from marl_vad.algorithms.ppo import ppo_epochs, ppo_loss
from marl_vad.algorithms.trainer import Trainer, TrainState
from marl_vad.losses.interface import Scalar


class IPPO(Trainer):
    """Independent PPO: each agent has a critic of its own."""

    def learn(
        self, state: TrainState, episodes: Episodes, keys: dict[str, PRNGKeyArray], progress: Scalar
    ) -> tuple[TrainState, Terms]:
        learners, metrics = {}, Terms()
        for name, learner in self.learners.items():
            own = self.experience(episodes, name)
            learners[name], terms = self.compiled(ppo_epochs, learner)(
                ppo_loss, learner, state.learners[name], own, own.values, keys[name], progress
            )
            metrics |= {f"{name}/{term}": value for term, value in terms.items()}
        return replace(state, learners=learners), metrics
