"""Every setting of one run: those that all runs have, and the fields of its parts."""

import functools
import re
from typing import Annotated, Any, ClassVar

from pydantic import AfterValidator, Field, model_validator

from marl_vad.config import agent as agents
from marl_vad.config.fields import group_defaults, groups_of, joined
from marl_vad.config.parts import ALGORITHMS, ENCODERS, LOSSES, TASKS, Role
from marl_vad.config.settings import Precision, Settings, Table, UsageError, known_to, merge, validate
from marl_vad.config.sources import is_source
from marl_vad.config.world import FrameConfig, TaskConfig

Episodes = Annotated[int, Field(ge=1, le=2**30)]
Parts = tuple[tuple[Role, type], ...]


def _check_name(name: str) -> str:
    """Names become folders and table cells, so they hold nothing that a shell or a spreadsheet would read."""
    if not re.fullmatch(r"[a-z0-9][a-z0-9_.+-]{0,63}", name) or name == "report":
        raise ValueError("a name is up to 64 letters, digits, '.', '_', '+' or '-', and not 'report'")
    return name


Name = Annotated[str, AfterValidator(_check_name)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]


class Run(Settings):
    """What launching, logging and resuming need of any kind of run."""

    algorithm: str = "ippo"
    """ippo, mappo, vdn, qmix, or your own as file.py:Class."""
    arm: Name = "pixel"
    seed: Seed = 0

    headline: ClassVar[str] = "return"
    """What the first of its metrics is called."""
    sized_by: ClassVar[str] = "--num-envs, --piece-size, or the size of any replay buffer"
    """What to lower if it can't fit in memory."""

    @classmethod
    def open(cls, settings: Table) -> Any:
        """The run that has these settings, and its parts' defaults for any others."""
        return validate(cls, settings)

    @classmethod
    def opens(cls, algorithm: Any) -> bool:
        """Whether runs of this algorithm are of this kind."""
        return algorithm == cls.model_fields["algorithm"].default

    @staticmethod
    def without_own_loss(settings: Table) -> Table:
        """The settings that it takes to play a trained agent."""
        return settings

    @property
    def steps_per_update(self) -> int:
        raise NotImplementedError

    @property
    def num_updates(self) -> int:
        raise NotImplementedError

    @property
    def env_steps(self) -> int:
        """The steps that the run takes, in whole updates."""
        return self.num_updates * self.steps_per_update

    @property
    def sees_pixels(self) -> bool:
        return True

    @property
    def own_parts(self) -> dict[str, str]:
        """The user's code that it imports, as `file.py:Class` or `module:Class`, by the dotted name of its setting."""
        return {}


class RunConfig(TaskConfig, Run):
    """Settings of every run.

    It is one arm and one seed. `open` gives a subclass that has the settings of the run's parts too.
    """

    total_steps: Annotated[int, Field(ge=1, le=10**12)] = 416_000
    """Environment transitions to train for, rounded up to whole updates."""
    num_envs: Episodes = 32
    """Environments in parallel. Each plays one episode per update, or rollout_length steps."""
    rollout_length: Annotated[int, Field(ge=2, le=10_000)] | None = None
    """Steps that each environment takes per update, going on where it stopped; a whole episode if left out."""
    eval_episodes: Annotated[int, Field(ge=1, le=2**20)] = 128
    """Episodes in an evaluation."""
    pixel_agents: Annotated[tuple[Annotated[int, Field(ge=0)], ...], Field(min_length=1)] = (0,)
    """The agents under test, which the arm applies to. All others observe state."""
    share_parameters: bool = False
    """Agents with the same kind of observation and action share one network."""
    precision: Precision = "float32"
    """Precision of the CNN, the decoder, actors and critics. Parameters stay float32."""
    piece_size: Episodes | None = None
    """Most episodes that go through a network at once, which bounds memory and changes no result."""

    @classmethod
    def open(cls, settings: Table) -> "RunConfig":
        return validate(run_model(settings), merge(*(group_defaults(kind) for _, kind in parts_of(settings)), settings))

    @classmethod
    def opens(cls, algorithm: Any) -> bool:
        return algorithm in ALGORITHMS.names or is_source(str(algorithm))

    @staticmethod
    def without_own_loss(settings: Table) -> Table:
        """An algorithm of the user's may read any of its state, so it keeps its loss."""
        if is_source(settings.get("algorithm")) or not any(map(is_source, agent_config(settings).losses)):
            return settings
        settings = merge(settings, {"agent": {"loss": agents.NO_LOSS}})
        return known_to(run_model(settings), settings)

    @property
    def steps_per_update(self) -> int:
        return self.num_envs * self.rollout_steps

    @property
    def rollout_steps(self) -> int:
        return self.rollout_length or self.episode_length

    @property
    def num_updates(self) -> int:
        return -(-self.total_steps // self.steps_per_update)

    @property
    def sees_pixels(self) -> bool:
        return self.agent.observes == "pixels"

    @property
    def own_parts(self) -> dict[str, str]:
        parts = {"task": self.task, "algorithm": self.algorithm}
        if self.sees_pixels:
            parts["encoder.kind"] = self.encoder.kind
        parts |= {f"agent.loss.{n}" if n else "agent.loss": loss for n, loss in enumerate(self.agent.losses)}
        return {setting: name for setting, name in parts.items() if is_source(name)}

    def __reduce__(self) -> tuple:
        """Its class has no name to be pickled by."""
        return RunConfig.open, (self.model_dump(exclude_none=True),)

    @model_validator(mode="after")
    def _can_be_counted(self) -> "RunConfig":
        if self.num_updates >= 2**31:
            raise ValueError("total_steps asks for 2**31 updates or more")
        return self


def task_config(settings: Table) -> TaskConfig:
    """Those of a run's settings that its task is made from."""
    kind = TASKS.load(_named(settings, TaskConfig, "task"))
    model = joined((TaskConfig, FrameConfig, *groups_of(kind, TASKS)))
    return validate(model, merge(group_defaults(kind), known_to(model, settings)))


def agent_config(settings: Table) -> agents.AgentConfig:
    model = joined((agents.AgentConfig,))
    return validate(model, known_to(model, settings)).agent


def parts_of(settings: Table) -> Parts:
    """The classes that these settings name. Only an agent that sees pixels has an encoder."""
    agent = agent_config(settings)
    names = [(TASKS, _named(settings, RunConfig, "task")), (ALGORITHMS, _named(settings, RunConfig, "algorithm"))]
    if agent.observes == "pixels":
        names.append((ENCODERS, encoder_name(settings)))
    return tuple((role, role.load(name)) for role, name in [*names, *((LOSSES, name) for name in agent.losses)])


def encoder_name(settings: Table) -> str:
    if not isinstance(table := settings.get("encoder", {}), dict):
        raise UsageError("encoder: expected a table, written [encoder]")
    return ENCODERS.stored_name(_named(table, agents.EncoderChoice, "kind"))


def run_model(settings: Table) -> type[RunConfig]:
    """The class of the run that these settings describe."""
    return _run_model(parts_of(settings), agent_config(settings).observes)


@functools.cache
def _run_model(parts: Parts, observes: str) -> type[RunConfig]:
    groups: list[type[Settings]] = [RunConfig, FrameConfig, agents.AgentConfig, agents.PolicyConfig]
    groups += OBSERVING[observes] + [agents.LossTraining] * any(role is LOSSES for role, _ in parts)
    return joined((*groups, *(group for role, kind in parts for group in groups_of(kind, role))))


def _named(table: Table, group: type[Settings], setting: str) -> Any:
    return table.get(setting, group.model_fields[setting].default)


OBSERVING: dict[str, list[type[Settings]]] = {
    "nothing": [],
    "state": [agents.StateReading, agents.ReadoutConfig],
    "pixels": [
        *(agents.EncoderChoice, agents.EncoderTraining, agents.Pretraining),
        *(agents.ReadoutConfig, agents.SelfFinding),
    ],
}
"""The settings that come with each kind of observation."""
