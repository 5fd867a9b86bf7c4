"""A stored run, ready to play again."""

import functools
import logging
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Int

from marl_vad.algorithms.learner import LearnerState, agent_params
from marl_vad.algorithms.registry import make_algorithm
from marl_vad.algorithms.rollout import Episodes, Experience
from marl_vad.algorithms.trainer import Trainer, TrainState
from marl_vad.config.run import ALGORITHMS, AgentConfig, RunConfig
from marl_vad.config.settings import UsageError
from marl_vad.config.study import validate
from marl_vad.encoders.interface import Representation
from marl_vad.encoders.slot_attention import POSITION
from marl_vad.evaluation.information import action_information
from marl_vad.evaluation.slot_tracking import finds_itself, tracking
from marl_vad.losses.imitation import Lesson
from marl_vad.losses.interface import Clip
from marl_vad.losses.registry import COPYING, VADS
from marl_vad.losses.vad import VAD
from marl_vad.storage.checkpoints import Checkpoints
from marl_vad.storage.folder import RunFolder
from marl_vad.tasks.mpe import World


class TrainedRun:
    """The latest checkpoint of a run. Opening one changes nothing.

    It imports the user's task, encoder or algorithm if the run has one, but a built-in algorithm's loss never.
    """

    def __init__(self, path: str | Path, num_agents: int | None = None) -> None:
        """With `num_agents`, the team plays among that many: new teammates are copies of the trained ones."""
        logging.getLogger("absl").setLevel(logging.ERROR)
        folder = RunFolder(Path(path))
        trained = folder.playable(RunConfig)
        self.config = trained if num_agents in (None, trained.agent_count) else _resized(trained, num_agents)
        checkpoints = Checkpoints(folder.checkpoints)
        self.env_steps, self.agent = checkpoints.latest or 0, self.config.pixel_agents[0]

        built_in = trained.algorithm in ALGORITHMS
        acting = AgentConfig(observes=trained.agent.observes, scripted=trained.agent.scripted)
        lossless = self.config.model_copy(update={"agent": acting})
        trainer: Any = make_algorithm(lossless if built_in else self.config)
        self.trainer = trainer
        if built_in:
            stored = jax.device_put(checkpoints.load())
            self.state: Any = _team_state(self.trainer, trained, stored)
            own = stored["learners"][self.trainer.team[self.agent].learner]
        else:
            self.state = jax.device_put(checkpoints.load(self.trainer.init(np.uint32(trained.seed))))
            own = vars(self.state.learners[self.trainer.team[self.agent].learner]) if self.can_play else {}
        self.params: Any = own.get("params")
        self.target_params, self.loss_state = own.get("target_params"), own.get("loss_state")

    @property
    def slow(self) -> Any:
        """Another name for `target_params`: the moving average of `params`, if the loss asked for one."""
        return self.target_params

    @property
    def can_play(self) -> bool:
        """An algorithm that is no `Trainer` has scores, but no episodes to show."""
        return isinstance(self.trainer, Trainer)

    def scores(self) -> dict[str, float]:
        """The evaluation that training logs and, for a pixel agent, what its slots and latent actions know."""
        episodes = jax.device_get(self.trainer.evaluate(self.state))
        scores = {name: float(values.mean(dtype=np.float64)) for name, values in episodes.items()}
        if self.config.sees_pixels and self.can_play and isinstance(self.trainer.task, World):
            scores |= self._slot_scores()
        return {"env_steps": self.env_steps, "return_mean": scores["return_mean"]} | scores

    def play(self, numbers: Int[np.ndarray, " B"]) -> Episodes:
        """These episodes of the evaluation."""
        if not self.can_play:
            raise UsageError(f"only a marl_vad.Trainer can show its episodes, and {self.config.algorithm} isn't one")
        return jax.device_get(self.trainer.play(self.state, jnp.asarray(numbers, jnp.int32)))

    @functools.cached_property
    def evaluation(self) -> Episodes:
        """All of them."""
        size, count = self.trainer.play_size, self.config.eval_episodes
        pieces = [self.play(np.arange(start, start + size)) for start in range(0, count, size)]
        return jax.tree.map(lambda *parts: np.concatenate(parts, 1)[:, :count], *pieces)

    @property
    def has_codes(self) -> bool:
        return self.config.agent.loss in VADS and self.config.vad.latent == "discrete"

    def codes(self, seen: Representation) -> Int[np.ndarray, "T B K"]:
        """The most likely latent action of each transition."""
        if self.config.agent.loss == "vad-self" and seen.guesses is not None:
            return np.argmax(seen.guesses[1:], -1)
        vad = VAD(self.config.vad, self.config.decoder)
        return np.asarray(vad.bind({"params": self.params["loss"]}).posterior(seen.as_slots()).mode())

    def lesson(self, own: Experience) -> Lesson | None:
        """What an agent that copies the others makes of these episodes."""
        if (name := self.config.agent.loss) not in COPYING:
            return None
        seen, actions = own.seen, jax.nn.one_hot(own.actions, self.trainer.team[self.agent].network.heads.num_actions)
        clip = Clip(seen.slots, None, own.first, seen.present, actions, action_lag=self.trainer.task.action_lag)
        loss = COPYING[name](self.config.mirror, self.config.vad).bind({"params": self.params["loss"]})
        return jax.device_get(loss.watch(clip))

    def _slot_scores(self) -> dict[str, float]:
        config, episodes = self.config, self.evaluation
        seen, things = episodes.experience[self.agent].seen, episodes.states.p_pos
        if seen.slots is None or seen.slots.shape[-1] < POSITION.stop:
            return {}
        found = np.asarray(seen.slots[..., POSITION]) * config.render.view
        reach = max(float(self.trainer.task.env.rad[self.agent]), config.render.min_radius)
        scores = tracking(found, things, config.render.view, reach)
        if seen.evidence is not None:
            scores["finds_itself"] = finds_itself(np.asarray(seen.evidence), found, things[:, :, self.agent], reach)
        if self.has_codes and not config.continuous and config.episode_length > (lag := World.action_lag):
            actions = np.stack([side.actions[:-1] for side in episodes.experience], -1)
            bodies = things[:, :, : config.agent_count]
            scores |= action_information(self.codes(seen), found, bodies, actions, lag, reach)
        return scores


def _team_state(trainer: Trainer, trained: RunConfig, stored: dict[str, Any]) -> TrainState:
    """What it takes to act. An agent that the run didn't have copies one that observes state."""
    names = (f"agent_{agent}" for agent in range(trained.agent_count) if agent not in trained.pixel_agents)
    mates, learners = [name for name in names if name in stored["learners"]], {}
    for player in trainer.team.values():
        if player.owner >= trained.agent_count and not mates:
            raise UsageError("this run has no state-observing teammate to copy")
        source = player.learner if player.owner < trained.agent_count else mates[player.owner % len(mates)]
        learners[player.learner] = LearnerState({"policy": agent_params(stored["learners"][source]["params"])}, {})
    return TrainState(jnp.uint32(trained.seed), stored["updates"], learners)


def _resized(trained: RunConfig, num_agents: int | None) -> RunConfig:
    if trained.algorithm not in ALGORITHMS:
        raise UsageError(f"only {', '.join(ALGORITHMS)} can be played with another number of agents")
    if trained.has_own_task or not (trained.env == "simple_spread" and trained.sort_observations):
        raise UsageError("only simple_spread with sort_observations can be played with another number of agents")
    settings = trained.model_dump()
    settings["num_agents"] = num_agents
    if trained.encoder.tracks:  # its slots have no parameters of their own
        del settings["encoder"]["num_slots"]
    return validate(RunConfig, settings)
