"""A stored IPPO run, ready to play again."""

import logging
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Int

from marl_vad.analysis.information import action_information
from marl_vad.envs.world import ACTION_LAG
from marl_vad.losses.vad import VAD
from marl_vad.runs.checkpoints import Checkpoints
from marl_vad.runs.config import RunConfig
from marl_vad.runs.folder import RunFolder
from marl_vad.runs.study import validate
from marl_vad.settings import UsageError
from marl_vad.training.ippo import EVALUATE, IPPO, TrainState, stream
from marl_vad.training.learner import LearnerState
from marl_vad.training.rollout import Episodes


class TrainedRun:
    """The latest checkpoint of a run. Opening one changes nothing, and never imports a user's loss."""

    def __init__(self, path: str | Path, num_agents: int | None = None) -> None:
        """With `num_agents`, the team plays among that many: new teammates are copies of the trained ones."""
        logging.getLogger("absl").setLevel(logging.ERROR)
        folder = RunFolder(Path(path))
        trained = folder.playable()
        self.config = trained if num_agents in (None, trained.agent_count) else _resized(trained, num_agents)
        checkpoints = Checkpoints(folder.checkpoints, read_only=True)
        self.env_steps, stored = checkpoints.latest or 0, checkpoints.load()

        self.trainer = IPPO(self.config, self.config.agent.observes)
        mates = [agent for agent in range(trained.agent_count) if agent not in trained.pixel_agents]
        mates = [agent for agent in mates if f"agent_{agent}" in stored["learners"]]
        learners = {}
        for owner in self.trainer.learners:
            if owner >= trained.agent_count and not mates:
                raise UsageError("this run has no state-observing teammate to copy")
            source = owner if owner < trained.agent_count else mates[owner % len(mates)]
            learners[f"agent_{owner}"] = LearnerState(stored["learners"][f"agent_{source}"]["params"], {}, None)
        self.state = jax.device_put(TrainState(stored["seed"], stored["updates"], learners))
        self._play = jax.jit(self.trainer.play)
        self.agent = self.config.pixel_agents[0]
        self.params = self.state.learners[f"agent_{self.trainer.team[self.agent].owner}"].params

    def scores(self) -> dict[str, float]:
        """The evaluation that training logs and, for discrete L_VAD, what its latent actions know."""
        episodes = jax.device_get(self.trainer.evaluate(self.state))
        scores = {name: float(values.mean(dtype=np.float64)) for name, values in episodes.items()}
        if self.has_codes and not self.config.continuous and self.config.episode_length > ACTION_LAG:
            scores |= self._action_information()
        return {"env_steps": self.env_steps, "return_mean": scores["return_mean"]} | scores

    def play(self, numbers: Int[np.ndarray, " B"]) -> Episodes:
        """These episodes of the evaluation."""
        key = jax.random.fold_in(stream(self.state.seed, EVALUATE), 0)
        return jax.device_get(self._play(self.state, key, jnp.asarray(numbers)))

    @property
    def has_codes(self) -> bool:
        return self.config.agent.loss == "vad" and self.config.vad.latent == "discrete"

    def codes(self, slots: Any) -> Int[np.ndarray, "T B K"]:
        """The most likely latent action of each transition."""
        vad = VAD(self.config.vad, self.config.decoder)
        return np.asarray(vad.bind({"params": self.params["loss"]}).posterior(slots).mode())

    def _action_information(self) -> dict[str, float]:
        size, view = self.trainer.play_size, self.config.render.view
        pieces = []
        for start in range(0, self.config.eval_episodes, size):
            episodes = self.play(np.arange(start, start + size))
            slots = episodes.experience[self.agent].slots
            assert slots is not None  # an agent with a loss sees pixels
            actions = np.stack([side.actions[:-1] for side in episodes.experience], -1)
            bodies = episodes.states.p_pos[:, :, : self.config.agent_count]
            pieces.append((self.codes(slots), slots[..., :2] * view, bodies, actions))
        codes, found, bodies, actions = (
            np.concatenate(part, 1)[:, : self.config.eval_episodes] for part in zip(*pieces, strict=True)
        )
        reach = max(float(self.trainer.world.env.rad[self.agent]), self.config.render.min_radius)
        return action_information(codes, found, bodies, actions, ACTION_LAG, reach)


def _resized(trained: RunConfig, num_agents: int | None) -> RunConfig:
    if not (trained.env == "simple_spread" and trained.sort_observations):
        raise UsageError("only simple_spread with sort_observations can be played with another number of agents")
    settings = trained.model_dump()
    settings["num_agents"] = num_agents
    if trained.encoder.attention == "light":  # its slots have no parameters of their own
        del settings["encoder"]["num_slots"]
    return validate(RunConfig, settings)
