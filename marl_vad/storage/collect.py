"""Sorts runs into those that can be compared, and those that must be named instead."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from marl_vad.config.settings import UsageError
from marl_vad.config.suite import Edition
from marl_vad.storage.conditions import Differences
from marl_vad.storage.results import Found
from marl_vad.storage.stored_run import UNFINISHED, StoredRun, word
from marl_vad.studies.arms import ARMS

LABEL_LENGTH = 120
LISTED = 5


@dataclass(frozen=True)
class Contest:
    """The runs that a report sets side by side."""

    sections: dict[str, list[StoredRun]]
    """Those of one algorithm on one task, by a label that is fit for a file's name."""
    left_out: dict[Path, str]
    edition: Edition | None = None
    """Of the suite, if these are its entries."""
    published: frozenset[str] = frozenset()
    """The arms that are the suite's own."""
    faults: dict[str, list[str]] = field(default_factory=dict)
    """By arm, what keeps it from a rank in the suite."""
    mixed: frozenset[str] = frozenset()
    """The arms that are not the same on every task, so that no figure may sum them up."""
    preset: str | None = None
    """The budget of a suite that isn't the published one."""

    @property
    def is_suite(self) -> bool:
        return self.edition is not None


def collect(found: Found, until: int | None = None) -> Contest:
    """With `until`, runs of any greater length are compared."""

    def apart(run: StoredRun, other: StoredRun) -> Differences:
        differences = run.conditions.task_against(other.conditions)
        return {name: pair for name, pair in differences.items() if not (until and name == "env_steps")}

    left_out = dict(found.left_out)
    runs = admitted(found.runs, left_out, lambda run: too_short(run, until))
    if not runs:
        path, reason = next(iter(left_out.items()))
        raise UsageError(f"no finished runs to report; {path}: {reason}")
    groups = _join_references(_groups(runs, apart), apart)
    firsts = [group[0] for group in groups]
    sections: dict[str, list[StoredRun]] = {}
    for group in groups:
        label = _label(group[0], firsts)
        sections[label + f"-{len(sections) + 1}" * (label in sections)] = keep_alike(group, left_out)
    return Contest(sections, left_out)


def admitted(
    runs: list[StoredRun], left_out: dict[Path, str], objection: Callable[[StoredRun], str | None]
) -> list[StoredRun]:
    """The runs to which there is no objection. The others join `left_out`."""
    left_out |= {run.path: reason for run in runs if (reason := objection(run))}
    return [run for run in runs if run.path not in left_out]


def too_short(run: StoredRun, until: int | None = None) -> str | None:
    if until and (reached := run.curve.env_steps.max()) < until:
        return f"it has reached only step {reached:,}"
    if not until and run.status == UNFINISHED:
        return f"{UNFINISHED}: {run.record['error']}" if "error" in run.record else UNFINISHED
    return None


def keep_alike(runs: list[StoredRun], left_out: dict[Path, str]) -> list[StoredRun]:
    """Of each arm one run per seed, of those with its most common conditions. A tie goes to the first found."""
    kept: dict[tuple[str, int], StoredRun] = {}
    for arm in dict.fromkeys(run.arm for run in runs):
        groups = _groups([run for run in runs if run.arm == arm], lambda a, b: a.conditions.against(b.conditions))
        usual = max(groups, key=len)
        for run in (run for group in groups if group is not usual for run in group):
            changed = next(filter(None, (run.conditions.against(other.conditions) for other in usual)), {})
            left_out[run.path] = f"other settings than the rest of its arm ({listed(changed)})"
        for run in usual:
            if (first := kept.setdefault((arm, run.seed), run)) is not run:
                left_out[run.path] = f"the same seed and settings as {first.path}"
    return sorted(kept.values(), key=lambda run: ([*ARMS, run.arm].index(run.arm), run.arm, run.seed))


def listed(differences: Differences) -> str:
    return "; ".join(f"{name} is {own}, not {other}" for name, (own, other) in list(differences.items())[:LISTED])


def _groups(runs: list[StoredRun], differ: Callable[[StoredRun, StoredRun], object]) -> list[list[StoredRun]]:
    """A run that recorded no hash or version is like any, so a run is held against each kind in a group."""
    groups: list[tuple[list[StoredRun], dict[str, StoredRun]]] = []
    for run in runs:
        own = next((group for group in groups if not any(differ(run, other) for other in group[1].values())), None)
        if own is None:
            groups.append(own := ([], {}))
        own[0].append(run)
        own[1].setdefault(repr(run.conditions), run)
    return [members for members, _ in groups]


def _join_references(
    sections: list[list[StoredRun]], apart: Callable[[StoredRun, StoredRun], Differences]
) -> list[list[StoredRun]]:
    """Arms that see no frames belong with the first section that differs from them only in how it draws."""
    joined: list[list[StoredRun]] = []
    for section in sorted(sections, key=lambda runs: not any(run.conditions.sees_pixels for run in runs)):
        homes = [other for other in joined if all(name.startswith("render.") for name in apart(section[0], other[0]))]
        if homes and not any(run.conditions.sees_pixels for run in section):
            homes[0] += section
        else:
            joined.append(section)
    return joined


def varying(run: StoredRun, others: Iterable[StoredRun]) -> list[str]:
    """The conditions that set its section apart from the others of its algorithm and task."""
    alike = (other for other in others if (other.algorithm, other.task) == (run.algorithm, run.task))
    return list(dict.fromkeys(name for other in alike for name in run.conditions.task_against(other.conditions)))


def _label(run: StoredRun, firsts: list[StoredRun]) -> str:
    parts = [getattr(run, name) for name in ("algorithm", "task") if len({getattr(own, name) for own in firsts}) > 1]
    parts += [f"{word(name)}_{word(run.setting(name))}" for name in varying(run, firsts)]
    return re.sub(r"\W+$", "", "-".join(parts)[:LABEL_LENGTH]) or run.task
