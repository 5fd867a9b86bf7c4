"""A stored run, ready to play again."""

import copy
import functools
from dataclasses import replace
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Int

from marl_vad.agents.agent import leading, rows
from marl_vad.algorithms.assembly import make_algorithm
from marl_vad.algorithms.experience import Episodes, Experience, as_vectors
from marl_vad.algorithms.learner import LearnerState
from marl_vad.algorithms.trainer import Trainer, TrainState
from marl_vad.config.parts import ENCODERS
from marl_vad.config.run import RunConfig, task_config
from marl_vad.config.settings import Table, UsageError, merge
from marl_vad.config.sources import is_source
from marl_vad.config.world import PATTERNS
from marl_vad.encoders.slot_attention import POSITION
from marl_vad.evaluation.information import action_information
from marl_vad.evaluation.slot_tracking import finds_itself, tracking
from marl_vad.losses.interface import Clip
from marl_vad.storage.checkpoints import Checkpoints
from marl_vad.storage.conditions import Conditions
from marl_vad.storage.folder import RunFolder
from marl_vad.tasks.interface import Whereabouts, make_task


class TrainedRun:
    """The latest checkpoint of a run. Opening one changes nothing.

    It imports the user's task, encoder or algorithm if the run has one, but a user's loss only `with_loss`.
    """

    def __init__(
        self,
        path: str | Path,
        num_agents: int | None = None,
        with_loss: bool = False,
        background: Table | None = None,
    ) -> None:
        """With `num_agents`, the team plays among that many: new teammates are copies of the trained ones.

        `background` has the settings `images` or `background`, for one that it didn't train on.
        """
        folder = RunFolder(Path(path))
        trained = folder.playable(RunConfig, with_loss)
        own_algorithm = is_source(trained.algorithm)
        self.config = trained if num_agents is None else _resized(trained, num_agents)
        self.config = _restaged(self.config, background) if background else self.config
        checkpoints, self.trainer = Checkpoints(folder.checkpoints), make_algorithm(self.config)
        self.env_steps, self.agents = checkpoints.latest or 0, tuple(dict.fromkeys(self.config.pixel_agents))
        like = self.trainer.init(np.uint32(trained.seed)) if own_algorithm else None
        stored = jax.device_put(checkpoints.load(like))
        self.state: Any = stored if own_algorithm else _team_state(self.trainer, trained, stored)

    def beside(self, other: "TrainedRun") -> "TrainedRun":
        """Its agents under test, with that run's other agents. Of a team that was all under test, its first."""
        own, theirs = (Conditions.asked(run.config) for run in (self, other))
        if differences := sorted(own.task_against(theirs).keys() - {"env_steps"}):
            raise UsageError(
                f"only runs of one task and algorithm can be crossed, and these differ in {differences[0]}"
            )
        if not self.can_play:
            raise UsageError(f"only a marl_vad.Trainer can be crossed, and {self.config.algorithm} isn't one")
        task = self.trainer.task
        learning = set(range(task.num_agents)) - set(task.partners)
        kept = set(self.agents) if set(self.agents) < learning else set(self.agents[:1])
        if kept == learning:
            raise UsageError(
                f"in {self.config.task}, every other agent is scripted, so there are no partners to change"
            )
        groups, learners, scripted = [], {}, set(task.partners)
        for run, agents in ((self, kept), (other, learning - kept)):
            scripted |= agents if run.config.agent.scripted else set()
            for group in (group for group in run.trainer.team.values() if agents & set(group.agents)):
                groups.append(part := group.only(agents))
                learners[part.name] = run.state.learners[group.name]
        crossed = copy.copy(self)
        vars(crossed).pop("evaluation", None)
        crossed.trainer = self.trainer.with_team(groups, sorted(scripted))
        crossed.agents, crossed.state = tuple(sorted(kept)), replace(self.state, learners=learners)
        return crossed

    @property
    def params(self) -> Any:
        """Those of the first agent under test."""
        return self.learner_state(self.agents[0]).params

    def learner_state(self, agent: int) -> LearnerState:
        return self.state.learners[self.trainer.group_of(agent).name]

    @property
    def can_play(self) -> bool:
        """An algorithm that is no `Trainer` has scores, but no episodes to show."""
        return isinstance(self.trainer, Trainer)

    def scores(self) -> dict[str, float]:
        """The evaluation that training logs; and what slots and latent actions know, as means over the pixel agents."""
        episodes = jax.device_get(self.trainer.evaluate(self.state))
        scores = {name: float(values.mean(dtype=np.float64)) for name, values in episodes.items()}
        if self.config.sees_pixels and self.can_play:
            each = [self._slot_scores(agent) for agent in self.agents]
            scores |= {name: float(np.mean([own[name] for own in each if name in own])) for name in merge(*each)}
        return {"env_steps": self.env_steps, "return_mean": scores["return_mean"]} | scores

    def play(self, numbers: Int[np.ndarray, " B"]) -> Episodes:
        """These episodes of the evaluation."""
        if not self.can_play:
            raise UsageError(f"only a marl_vad.Trainer can show its episodes, and {self.config.algorithm} isn't one")
        return jax.device_get(self.trainer.play(self.state, jnp.asarray(numbers, jnp.int32)))

    @functools.cached_property
    def evaluation(self) -> Episodes:
        """All of them."""
        return self.episodes(self.config.eval_episodes)

    def episodes(self, count: int) -> Episodes:
        """The evaluation's first so many, which may be more than it has."""
        size = getattr(self.trainer, "play_size", count)
        pieces = [self.play(np.arange(start, start + size)) for start in range(0, count, size)]
        return leading(jax.tree.map(lambda *parts: np.concatenate(parts, 1), *pieces), count)

    def explain(self, agent: int, own: Experience, method: str) -> Any:
        """The `codes`, or the lesson to `watch`, that the agent's loss makes of its side of some episodes."""
        task, loss, seen = self.trainer.task, self.trainer.loss, own.seen
        if loss is None or seen is None or seen.slots is None:
            return None
        actions = as_vectors(own.actions, task.num_actions(agent), task.continuous)
        clip = Clip(seen.slots, None, own.first, seen.present, actions, action_lag=task.action_lag)
        clip = replace(clip, guesses=rows(seen.guesses, slice(1, None))).given_to(loss)
        return jax.device_get(loss.apply({"params": self.learner_state(agent).params["loss"]}, clip, method=method))

    def whereabouts(self, episodes: Episodes, agent: int) -> Whereabouts | None:
        """Where things are in each of the agent's frames, if the task says."""
        task = self.trainer.task

        def in_frame(state: Any) -> Whereabouts | None:
            if (truth := task.whereabouts(state, agent)) is None or self.config.render.camera == "fixed":
                return truth
            return replace(truth, position=truth.position - task.picture(state, agent).origin("agent"))

        return jax.jit(jax.vmap(jax.vmap(in_frame)))(episodes.states)

    def _slot_scores(self, agent: int) -> dict[str, float]:
        task = self.trainer.task
        if jax.eval_shape(lambda key: task.whereabouts(task.reset(key), agent), jax.random.key(0)) is None:
            return {}
        episodes = self.evaluation
        own = self.trainer.side(episodes, agent)
        if own.seen.slots is None or own.seen.slots.shape[-1] < POSITION.stop:
            return {}
        truth = self.whereabouts(episodes, agent)
        assert truth is not None
        found, things = (np.asarray(x) * truth.view for x in (own.seen.slots[..., POSITION], truth.position))
        scores = tracking(found, things, truth.view, truth.reach)
        if own.seen.evidence is not None:
            scores["finds_itself"] = finds_itself(own.seen.evidence, found, things[:, :, agent], truth.reach)
        codes = self.explain(agent, own, "codes")
        if codes is not None and not task.continuous and self.config.episode_length > task.action_lag:
            actions, bodies = np.stack(episodes.actions, -1)[:-1], things[:, :, : task.num_agents]
            scores |= action_information(codes, found, bodies, actions, task.action_lag, truth.reach)
        return scores


def _team_state(trainer: Trainer, trained: RunConfig, stored: Table) -> TrainState:
    """What it takes to act. An agent that the run didn't have copies one of its own kind."""
    tested = {f"agent_{agent}" for agent in trained.pixel_agents}
    names, learners = sorted(name for name in stored["learners"] if name.startswith("agent_")), {}
    for name, group in trainer.team.items():
        alike = [other for other in names if (other in tested) == (group.agents[0] in trainer.config.pixel_agents)]
        if name not in names and not alike:
            raise UsageError("this run has no teammate to copy")
        own = stored["learners"][name if name in names else alike[group.agents[0] % len(alike)]]
        params = {"loss": {}} | own["params"]
        learners[name] = LearnerState(params, {}, own.get("target_params"), own.get("loss_state"))
    return TrainState(jnp.uint32(trained.seed), stored["updates"], learners)


def _restaged(trained: RunConfig, background: Table) -> RunConfig:
    if not trained.sees_pixels:
        raise UsageError(f"{trained.arm} sees no pixels, so it has no background to change")
    settings = trained.model_dump(exclude_none=True)
    render = {
        name: value for name, value in settings["render"].items() if not name.startswith(("images", "background"))
    }
    varies = "images" in background or str(background.get("background")).lower() in PATTERNS
    return RunConfig.open(settings | {"render": render | ({} if varies else {"drift": 0.0}) | background})


def _resized(trained: RunConfig, num_agents: int) -> RunConfig:
    """Where every agent was under test, so are the new ones."""
    before, settings = make_task(task_config(trained.model_dump())), trained.model_dump(exclude_none=True)
    if num_agents == before.num_agents:
        return trained
    if is_source(trained.algorithm) or not before.scales:
        raise UsageError("--num-agents is for Simple Spread, with sort_observations and a built-in algorithm")
    tested = [agent for agent in trained.pixel_agents if agent < num_agents]
    everyone = len(set(trained.pixel_agents)) == before.num_agents > 1
    settings |= {"num_agents": num_agents, "pixel_agents": list(range(num_agents)) if everyone else tested}
    if trained.sees_pixels and not is_source(kind := trained.encoder.kind):
        usual = ENCODERS.load(kind).settings(make_task(task_config(settings)), 0)
        settings = merge(settings, {"encoder": usual.get("encoder", {})})  # slots that track grow in number
    return RunConfig.open(settings)
