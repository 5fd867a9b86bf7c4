"""MAPPO (Yu et al., 2022): an actor per agent, and one central critic.

The critic sees the global state, in every arm. It is used only in training, and no gradient flows from it into an
actor or an encoder.
"""

import functools
from dataclasses import replace
from typing import Any, ClassVar

import jax
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from marl_vad.agents.heads import CentralCritic
from marl_vad.algorithms.descent import Objective
from marl_vad.algorithms.execution import Execution
from marl_vad.algorithms.experience import Episodes, Experience
from marl_vad.algorithms.learner import Learner, Terms
from marl_vad.algorithms.ppo import Targets, actor_loss, ppo_epochs, ppo_loss, value_loss
from marl_vad.algorithms.settings import PPOConfig
from marl_vad.algorithms.trainer import Trainer, TrainState
from marl_vad.config.agent import PolicyConfig
from marl_vad.config.run import RunConfig
from marl_vad.losses.interface import Scalar
from marl_vad.tasks.interface import Task

CRITIC = "critic"


class MAPPO(Trainer):
    """PPO with a central critic that sees state."""

    trunks: ClassVar[None] = None  # type: ignore[assignment, misc]
    has_critic, uses_states = False, True

    def __init__(self, config: RunConfig, execution: Execution = Execution()) -> None:  # noqa: B008
        super().__init__(config, execution)
        wider = config.policy.narrowed(PolicyConfig).model_copy(update={"width": 2 * config.policy.width})
        self.learners[CRITIC] = self.new_learner(CentralCritic(wider, self.task.num_agents, config.precision))

    def learn(
        self, state: TrainState, episodes: Episodes, keys: dict[str, PRNGKeyArray], progress: Scalar
    ) -> tuple[TrainState, Terms]:
        central = valued(self.task, self.learners[CRITIC], state.learners[CRITIC].params, episodes)
        learners, metrics = {}, Terms()
        objective: Objective
        for name, learner in self.learners.items():
            if name == CRITIC:
                objective, own, values = _critic_loss, central, central.values
            else:
                # An agent has a critic of its own only for a loss that reads it. It learns the central one's targets.
                objective = ppo_loss if learner.network.heads.has_critic else actor_loss
                own = self.experience(episodes, name)
                values = central.values[..., np.array(self.team[name].agents)].reshape(own.first.shape)
            learners[name], terms = self.compiled(ppo_epochs, learner)(
                objective, learner, state.learners[name], own, values, keys[name], progress
            )
            metrics |= terms if name == CRITIC else {f"{name}/{term}": value for term, value in terms.items()}
        return replace(state, learners=learners), metrics


@functools.partial(jax.jit, static_argnums=0)
def valued(task: Task, critic: Learner, params: Any, episodes: Episodes) -> Experience:
    """The critic's side: its rewards and values have an axis of agents."""
    central = episodes.central(task)
    return replace(central, values=critic.replay(params, central)[1].outputs[1])


def _critic_loss(config: PPOConfig, outputs: tuple[None, Array], targets: Targets) -> tuple[Scalar, Terms]:
    error = value_loss(outputs[1][:-1], targets, config)
    return config.value_weight * error, {"value_loss": error}
