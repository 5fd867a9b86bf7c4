"""Simple Adversary from the adversary's side: only a scripted agent's moves show which landmark pays."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from marl_vad.config.settings import Table, UsageError, merge
from marl_vad.config.world import RenderConfig, TaskConfig
from marl_vad.tasks.partners import MOVES, STAY, push_toward
from marl_vad.tasks.scenarios import SimpleAdversary

LEARNER, GUIDE, LANDMARKS = 0, 1, 2
GUIDES = np.array([[1.0, 0.0], [0.6, 0.0], [0.75, 0.2], [0.6, 0.1]], np.float32)
"""The population. Each pushes toward its goal in the first share of steps, and moves at random in the second."""


class Adversary(SimpleAdversary):
    """Be near the landmark that a scripted agent makes for. The two landmarks look alike."""

    num_agents = 2
    informative: bool = True
    """The scripted agent makes for the landmark that pays. Otherwise it picks one at random, as a control."""
    render = RenderConfig(camera="agent", size=32, view=1.8, min_radius=0.12)

    episode_length, partners, state_in_view = 36, (GUIDE,), True

    def __init__(self, config: TaskConfig) -> None:
        super().__init__(config)
        self.check_discrete()

    def options(self) -> dict[str, Any]:
        if self.num_agents != 2:
            raise UsageError(f"num_agents must be 2 in {self.config.task}")
        return super().options() | {"num_obs": LANDMARKS}

    def settings(self) -> Table:
        return merge(super().settings(), {"policy": {"memory": "gru"}, "total_steps": 115_200})

    def blindfolded(self, state: Any, agent: int) -> Float[Array, " F"]:
        """All but the scripted agent: merely waiting between the landmarks earns much."""
        return jnp.concatenate([state.p_vel[agent], (state.p_pos[self.num_agents :] - state.p_pos[agent]).ravel()])

    def hidden_fact(self, state: Any) -> Int[Array, ""]:
        """Whether the landmark on the right pays."""
        return (state.p_pos[self.num_agents :, 0].argmax() == state.goal).astype(int)

    def script_start(self, key: PRNGKeyArray, state: Any, agent: int) -> tuple[Array, Array]:
        """Which guide it is, and where it goes. The expert is told the goal."""
        which, guess = jax.random.randint(key, (2,), 0, np.array([len(GUIDES), LANDMARKS]))
        return which, state.goal if self.informative or agent == LEARNER else guess

    def script_step(self, key: PRNGKeyArray, state: Any, memory: Any, agent: int) -> tuple[Array, Any]:
        push = push_toward(state.p_pos[self.num_agents + memory[1]], state.p_pos[agent], state.p_vel[agent])
        if agent == LEARNER:
            return push, memory
        (pace, noise), (mood, any_move) = jnp.asarray(GUIDES)[memory[0]], jax.random.uniform(key, (2,))
        return jnp.select([mood < pace, mood < pace + noise], [push, (MOVES * any_move).astype(int)], STAY), memory
