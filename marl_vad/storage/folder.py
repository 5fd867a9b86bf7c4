"""One run's folder. Every write either completes or leaves what was there."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomli_w
from filelock import FileLock, Timeout

from marl_vad.config.files import read_toml
from marl_vad.config.run import Run, RunConfig
from marl_vad.config.settings import UsageError
from marl_vad.legacy.formats import FORMAT_VERSION, upgrade_settings
from marl_vad.storage.atomic import replace_text, writing
from marl_vad.storage.fingerprints import check_files
from marl_vad.storage.logs import append_log, as_rows
from marl_vad.studies.study import Kind

METRICS, EVALUATIONS = "metrics.csv", "eval.csv"
CHECKPOINT = ".msgpack.gz"
NOT_FINITE = "turned NaN or infinite"


class DamagedRun(UsageError):
    """A run's files aren't as training left them."""

    def __init__(self, run: Path, fault: str) -> None:
        super().__init__(run, fault)

    def __str__(self) -> str:
        run, fault = self.args
        return f"{fault}; restore it from a copy, or delete the folder {run} to train that run again"


def checkpoint_steps(folder: Path) -> list[int]:
    """A checkpoint takes its number as its name only once it is whole. Those of older formats have no suffix."""
    names = (step.name.removesuffix(CHECKPOINT) for step in folder.glob("*"))
    return [int(name) for name in names if name.isdecimal()]


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @classmethod
    def of(cls, out: Path, config: Run) -> "RunFolder":
        """`out/<arm>/seed_<n>`, or `out` if that is itself the folder of this arm and seed."""
        if cls(out).is_run():
            stored = cls(out).settings()
            if (stored.get("arm"), stored.get("seed")) == (config.arm, config.seed):
                return cls(out)
        return cls(out / config.arm / f"seed_{config.seed}")

    @property
    def checkpoints(self) -> Path:
        return self.path / "checkpoints"

    def is_run(self) -> bool:
        """A config.toml alone may be a study file, or a copy of a run's."""
        has = {name for name in ("config.toml", "run.json", ".lock") if os.path.lexists(self.path / name)}
        return "config.toml" in has and len(has) > 1

    def settings(self) -> dict[str, Any]:
        """config.toml, in today's format."""
        return upgrade_settings(self.stored_settings())

    def stored_settings(self) -> dict[str, Any]:
        """config.toml, in the format that it was written in."""
        try:
            return read_toml(self.path / "config.toml")
        except UsageError as error:
            raise DamagedRun(self.path, str(error)) from None

    def config(self, kind: type[Run] = RunConfig, settings: dict[str, Any] | None = None) -> Any:
        """Of its own settings, or of these in their place."""
        try:
            return kind.open(settings or self.settings())
        except UsageError as error:
            raise UsageError(f"{self.path}: {error}") from None

    def record(self) -> dict[str, Any]:
        """run.json; empty if the run never started."""
        path = self.path / "run.json"
        if not path.exists():
            return {}
        try:
            record = json.loads(path.read_bytes())
            newer = record["format_version"] > FORMAT_VERSION
        except (ValueError, TypeError, KeyError) as error:
            raise DamagedRun(self.path, f"{path} is damaged ({error})") from None
        if newer:
            raise UsageError(f"{self.path} was written by a newer marl-vad; upgrade to open it")
        return record

    def finished(self) -> bool:
        return self.record().get("status") == "finished"

    def diverged(self) -> bool:
        """Whether it failed by its own numbers, as it would again, and not by a fault of the machine."""
        return NOT_FINITE in self.record().get("error", "")

    def playable(self, kind: type[Kind], with_loss: bool = False) -> Kind:
        """The config of a run of this kind that has a checkpoint. A user's loss is imported only if asked for."""
        if not (self.path / "config.toml").exists():
            raise UsageError(f"{self.path} is not a run; give a folder such as OUT/vad/seed_0")
        self.record()
        algorithm, wanted = self.settings().get("algorithm"), kind.model_fields["algorithm"].default
        if not kind.opens(algorithm):
            raise UsageError(f"{self.path} is a run of {algorithm}, and this needs one of {wanted}")
        if not self.has_checkpoint():
            raise UsageError(f"{self.path} has no checkpoint; train it again into another folder to get one")
        config = self.config(kind, None if with_loss else kind.without_own_loss(self.settings()))
        check_files(config, self.record(), but=("init_from", *["agent.loss"] * (not with_loss)))
        return config

    def has_checkpoint(self) -> bool:
        return bool(checkpoint_steps(self.checkpoints))

    def check_free(self) -> None:
        """Refuse a run that another process is training."""
        if (self.path / ".lock").exists():
            with self.lock():
                pass

    @contextmanager
    def lock(self) -> Iterator[None]:
        """The operating system lets go of the lock when its holder dies, except on file systems without `flock`."""
        file = self.path / ".lock"
        lock = FileLock(file, blocking=False)
        with writing(file), suppress(Timeout):
            lock.acquire()
        if not lock.is_locked:
            raise UsageError(f"{self.path} is being trained by another process; if none is, on any host, remove {file}")
        try:
            yield
        finally:
            lock.release()

    def write_config(self, config: Run) -> None:
        if not (self.path / "config.toml").exists():
            self.write_settings({"format_version": FORMAT_VERSION} | config.model_dump(exclude_none=True))

    def write_settings(self, stored: Mapping[str, Any]) -> None:
        self.replace("config.toml", tomli_w.dumps(stored))

    def write_record(self, record: Mapping[str, Any]) -> None:
        self.replace("run.json", json.dumps({**record, "format_version": FORMAT_VERSION}, indent=2) + "\n")

    def append(self, table: str, columns: Mapping[str, Sequence[Any]]) -> None:
        """Add rows. `env_steps` and `return_mean` lead, and the other columns follow by name."""
        append_log(self.path / table, as_rows(columns))

    def replace(self, name: str, text: str) -> None:
        replace_text(self.path / name, text)
