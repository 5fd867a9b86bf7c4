"""Finding runs, in folders or packs, and their evaluations as one table."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from marl_vad.config.settings import UsageError
from marl_vad.config.suite import CURRENT, TASKS
from marl_vad.legacy.formats import VIDEO
from marl_vad.storage.folder import EVALUATIONS, RunFolder
from marl_vad.storage.packed import read_pack
from marl_vad.storage.published import is_pack, locate_results
from marl_vad.storage.stored_run import StoredRun, read_run

LEADING = ["task", "arm", "encoder", "seed", "env_steps", "return_mean", "status"]
SUITE_DEPTH = 3
"""`<task>/<arm>/seed_<n>`."""


@dataclass(frozen=True)
class Found:
    runs: list[StoredRun]
    left_out: dict[Path, str]
    """Why each other run can't be used."""
    is_suite: bool
    """Whether they lie as `bench` leaves them."""


def load_results(source: str | Path) -> pd.DataFrame:
    """A row per evaluation of every run in a folder of `train`, `compare` or `bench`, one run, or a published study.

    docs/run-folders.md lists the columns. A run that can't be read is named in a warning.
    """
    found = find_runs([source])
    problems = [f"{path} is left out: {why}" for path, why in found.left_out.items()]
    if not found.runs:
        raise UsageError(problems[0])
    for problem in problems:
        warnings.warn(problem, stacklevel=2)
    return as_table(found.runs)


def as_table(runs: Sequence[StoredRun]) -> pd.DataFrame:
    facts = pd.DataFrame(
        {"task": run.task, "arm": run.arm, "encoder": run.encoder, "seed": run.seed, "status": run.status}
        | {"algorithm": run.algorithm, "measure": "+".join(run.measures), "seconds": run.seconds}
        | {name: bool(run.record.get(name)) for name in ("unstable", "privileged")}
        | {"run": str(run.path)}
        for run in runs
    )
    curves = pd.concat([run.curve for run in runs], keys=facts.index).droplevel(1)
    table = facts.join(curves.drop(columns=facts.columns, errors="ignore")).reset_index(drop=True)
    # A run that failed before any finite evaluation counts too.
    table["return_mean"] = table.return_mean.fillna(table.groupby("task").return_mean.transform("min"))
    return table[[*LEADING, *table.columns.drop(LEADING)]]


def find_runs(sources: Iterable[str | Path], needed: bool = True) -> Found:
    """Each source is a run, an arm, a study or a suite, as folders or in a pack. Unless `needed`, it may hold none."""
    runs: dict[Path, StoredRun] = {}
    left_out, by_task = {}, True
    for source in map(locate_results, sources):
        packed = _packed(source)
        if not (paths := _nearest(source, packed or _folders(source))) and needed:
            if not source.is_dir():
                raise UsageError(f"{source} is not a folder, nor a published study; marl-vad list names those")
            raise UsageError(f"{source} holds no runs; expected {source / '<arm>' / 'seed_<n>'}")
        for path in paths:
            names = path.relative_to(source).parts
            by_task &= len(names) == SUITE_DEPTH
            try:
                runs[path.resolve()] = run = _with_returns(packed.get(path) or read_run(RunFolder(path)))
                by_task = by_task and names[0] in (run.task, *run.edition.tasks)
            except UsageError as error:
                left_out[path] = str(error)
    ours = [run.edition == CURRENT or run.task in run.edition.tasks for run in runs.values()]
    ours += [path.parent.parent.name in TASKS for path in left_out]
    return Found(list(runs.values()), left_out, by_task and any(ours))


def _packed(source: Path) -> dict[Path, StoredRun]:
    home = next(filter(is_pack, (source, *source.parents)), None)
    return {run.path: run for run in read_pack(home) if run.path.is_relative_to(source)} if home else {}


def _folders(source: Path) -> list[Path]:
    """An arm may be called seed_0 too."""
    if (source / "run.json").exists():
        return [source]
    patterns = ("*/" * depth + "seed_*" for depth in range(SUITE_DEPTH))
    named = sorted(path for pattern in patterns for path in source.glob(pattern) if path.is_dir())
    parents = {path.parent for path in named}
    return [path for path in named if path not in parents]


def _nearest(source: Path, paths: Iterable[Path]) -> list[Path]:
    """Those that lie deeper are another study's, as a suite's tuning is."""
    depths = {path: max(len(path.relative_to(source).parts), SUITE_DEPTH - 1) for path in paths}
    least = min(depths.values(), default=0)
    return [path for path, depth in depths.items() if depth == least]


def _with_returns(run: StoredRun) -> StoredRun:
    if run.algorithm == VIDEO:
        raise UsageError("it is a run on video, which has no returns; see marl-vad probe")
    if missing := [name for name in run.measures if name not in run.logged]:
        raise UsageError(f"its {EVALUATIONS} has no column {missing[0]}")
    return run
