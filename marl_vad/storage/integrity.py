"""The one check of a run folder, which every command shares. It changes nothing."""

import math
import statistics
from collections.abc import Sequence
from typing import Any

from marl_vad.config.schedule import evaluation_points
from marl_vad.config.settings import UsageError
from marl_vad.legacy import schedules
from marl_vad.storage.folder import EVALUATIONS, METRICS, DamagedRun, RunFolder, checkpoint_steps
from marl_vad.storage.logs import RETURNS, STEPS, Log, Rows, read_log

ROUNDING = 1e-5
"""How far, relative to its size, a number may lie from itself after it has been written and added up."""


def check_folder(folder: RunFolder) -> dict[str, Rows]:
    """The rows that the run stands on, by file; `DamagedRun` if any is lost.

    A finished run stands on its evaluations, and an unfinished one on both logs up to its checkpoint.
    """
    record, settings = folder.record(), folder.settings()
    checkpoint = max(checkpoint_steps(folder.checkpoints), default=None)
    if record.get("status") != "finished" and checkpoint is None:
        return {METRICS: {}, EVALUATIONS: {}}
    try:
        if record.get("status") == "finished":
            return {EVALUATIONS: _finished(folder, settings, record)}
        return _unfinished(folder, settings, record, checkpoint or 0)
    except UsageError as error:
        raise DamagedRun(folder.path, str(error)) from None
    except (KeyError, TypeError, ZeroDivisionError) as error:
        raise DamagedRun(folder.path, f"its config.toml or run.json is damaged ({error})") from None


def _pace(settings: dict[str, Any], record: dict[str, Any]) -> tuple[int, list[int]]:
    """The steps of one update, and those at which the run evaluates."""
    noted = "steps_per_update" in record
    size, updates = (record["steps_per_update"], record["updates"]) if noted else schedules.pace(settings, record)
    return size, [size * point for point in evaluation_points(updates)]


def _finished(folder: RunFolder, settings: dict[str, Any], record: dict[str, Any]) -> Rows:
    path, (_, due) = folder.path / EVALUATIONS, _pace(settings, record)
    log = read_log(path)
    if "steps_per_update" not in record and schedules.is_even(list(log.rows), record["env_steps"]):
        due = list(log.rows)
    _check_steps(folder, EVALUATIONS, log, due)
    for steps, row in log.rows.items():
        for name in filter(RETURNS.fullmatch, [*log.columns, *record.get("last_evaluation", {})]):
            if not math.isfinite(row.get(name, math.nan)):
                raise UsageError(f"{path} is missing its {name} at step {steps:,}")
    if log.unended is not None and not _is_whole(log.rows[log.unended], record.get("last_evaluation", {}), log.unended):
        raise UsageError(f"{path} is cut short inside its last row")
    return log.rows


def _unfinished(folder: RunFolder, settings: dict[str, Any], record: dict[str, Any], steps: int) -> dict[str, Rows]:
    size, evaluations = _pace(settings, record)
    kept: dict[str, Rows] = {}
    for table, due in ((METRICS, range(size, steps + 1, size)), (EVALUATIONS, [s for s in evaluations if s <= steps])):
        log = read_log(folder.path / table, len(due), steps) if due else Log([], {}, None)
        _check_steps(folder, table, log, due)
        if log.unended is not None:
            raise UsageError(f"{folder.path / table} is cut short inside a row that its checkpoint counts on")
        kept[table] = log.rows
    return kept


def _check_steps(folder: RunFolder, table: str, log: Log, due: Sequence[int]) -> None:
    if missing := [steps for steps in due if steps not in log.rows]:
        rows = f"{len(missing):,} of its {len(due):,} rows, the first at step {missing[0]:,}"
        raise UsageError(f"{folder.path / table} is missing {rows}")
    if extra := sorted(log.rows.keys() - set(due)):
        raise UsageError(f"{folder.path / table} has a row at step {extra[0]:,}, which the run never logged")


def _is_whole(row: dict[str, float], noted: dict[str, Any], steps: int) -> bool:
    """Editors drop a file's last line break, and so does a cut. Only the cut changes the last number."""
    expected = {name: value for name, value in noted.items() if name != STEPS}
    if noted.get(STEPS) != steps:  # then the agents' returns must add up
        agents = [value for name, value in row.items() if name.startswith("return_agent_")]
        expected = {"return_mean": statistics.fmean(agents)} if agents else {}
    close = {"rel_tol": ROUNDING, "abs_tol": ROUNDING}
    return all(math.isclose(row.get(name, math.nan), value, **close) for name, value in expected.items())
