"""Which folder a command trains in, and what a refused command says of the runs that wait there."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from marl_vad.cli.flags import Parser
from marl_vad.config.run import Run
from marl_vad.config.settings import UsageError
from marl_vad.config.sources import class_name, is_source
from marl_vad.config.suite import task_version
from marl_vad.storage.folder import RunFolder
from marl_vad.storage.resuming import resume_hint
from marl_vad.storage.wandb_sweep import trial_id

ON_GAMES, ON_VIDEO = ("train", "compare", "bench", "tune", "reproduce"), ("discover", "rational")
"""The commands that train."""


def usual_out(algorithm: str | None, task: str | None, config: Path | None, preset: str | None) -> Path:
    """Its name has any algorithm but the default, and a task of a suite or of the user's."""
    has_name = task_version(task) or is_source(task)
    named = [algorithm if algorithm != Run().algorithm else None, task if has_name else None]
    parts = map(class_name, filter(None, named))
    return Path("runs", "-".join([*parts, config.stem if config else preset or "quick"]))


def run_of(config: Path | None) -> RunFolder | None:
    """The run whose own config.toml this is."""
    if config and config.name == "config.toml" and RunFolder(config.parent).is_run():
        return RunFolder(config.parent)
    return None


def own_folder(config: Path | None, runs: Sequence[Run]) -> Path | None:
    """That run's folder, if it is all that is asked for: not another seed or arm, nor a trial of a sweep."""
    if (folder := run_of(config)) and not trial_id() and {RunFolder.of(folder.path, run) for run in runs} == {folder}:
        return folder.path
    return None


@contextmanager
def hinting(line: Sequence[str]) -> Iterator[None]:
    """A command of an earlier release may name a flag or a setting that is gone, while its runs are unfinished."""
    try:
        yield
    except UsageError as error:
        raise UsageError(f"{error}{_hint(line)}") from None


def _hint(line: Sequence[str]) -> str:
    parser = Parser(add_help=False)
    for flag, kind in {"--out": Path, "--config": Path, "--preset": str, "--task": str, "--algorithm": str}.items():
        parser.add_argument(flag, type=kind)
    with suppress(UsageError, OSError):
        given = parser.parse_known_args(line)[0]
        if line and line[0] in ON_GAMES + ON_VIDEO:
            return resume_hint(given.out or usual_out(given.algorithm, given.task, given.config, given.preset))
    return ""
