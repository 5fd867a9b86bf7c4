"""Finds stored runs, and sorts them into those that can be compared and those that must be named instead."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from marl_vad.config.arms import ARMS
from marl_vad.config.settings import UsageError
from marl_vad.storage.conditions import Differences
from marl_vad.storage.folder import RunFolder
from marl_vad.storage.stored_run import Identity, StoredRun, read_run, word

LABEL_LENGTH = 120
LISTED = 5


@dataclass(frozen=True)
class Comparison:
    """Runs of one algorithm on one task."""

    label: str
    """What sets it apart from the report's other comparisons, fit for a file's name; empty if there are none."""
    runs: list[StoredRun]

    @property
    def task(self) -> Identity:
        return self.runs[0].identity

    @property
    def measure(self) -> str:
        return self.runs[0].measure

    @property
    def arms(self) -> dict[str, StoredRun]:
        """A run of each. The others differ from it only in their seed."""
        return {run.identity.arm: run for run in self.runs}

    @property
    def curves(self) -> pd.DataFrame:
        """Every run's evaluations, with the `measure` as `return_mean`."""
        tagged = [run.curve.assign(arm=run.identity.arm, seed=run.identity.seed) for run in self.runs]
        curves = pd.concat(tagged, ignore_index=True)
        return curves.assign(return_mean=curves[self.measure])


def collect(
    folders: Sequence[Path], arms: Collection[str] | None = None, until: int | None = None
) -> tuple[list[Comparison], dict[Path, str]]:
    """The comparisons in these folders, and why each other run was left out.

    With `until`, curves end there, and runs of any greater length are compared.
    """
    runs, left_out = read_runs(find_runs(folders), until)
    if arms is not None:
        runs = [run for run in runs if run.identity.arm in arms]
        left_out = {path: why for path, why in left_out.items() if path.resolve().parent.name in arms}
    if not runs and not left_out:
        raise UsageError(f"these folders hold no runs of {', '.join(arms or ())}")
    if not runs:
        path, reason = next(iter(left_out.items()))
        raise UsageError(f"no finished runs to report; {path}: {reason}")

    def apart(run: StoredRun, other: StoredRun) -> Differences:
        differences = run.conditions.task_against(other.conditions)
        return {name: pair for name, pair in differences.items() if not (until and name == "env_steps")}

    sections = _join_references(_groups(runs, apart), apart)
    varying = list(dict.fromkeys(name for section in sections for name in apart(section[0], sections[0][0])))
    comparisons: list[Comparison] = []
    for section in sections:
        label = _label(section[0], varying)
        if label in [other.label for other in comparisons]:
            label += f"-{len(comparisons) + 1}"
        by_arm = _groups(section, lambda run, other: run.identity.arm != other.identity.arm)
        kept = sorted((run for own in by_arm for run in keep_alike(own, left_out)), key=_place)
        comparisons.append(Comparison(label, _cut(kept, until) if until else kept))
    return comparisons, left_out


def read_runs(paths: Sequence[Path], until: int | None = None) -> tuple[list[StoredRun], dict[Path, str]]:
    """The runs that can be read, and why each other one can't."""
    runs, left_out = [], {}
    for path in paths:
        try:
            runs.append(read_run(RunFolder(path), until))
        except UsageError as error:
            left_out[path] = str(error)
    return runs, left_out


def find_runs(folders: Sequence[Path]) -> list[Path]:
    """Run folders: each of `folders` is one, or an arm's, or a study's. An arm may be called seed_0 too."""
    found: dict[Path, Path] = {}
    for folder in folders:
        if not folder.is_dir():
            raise UsageError(f"{folder} is not a folder")
        named = sorted(path for pattern in ("seed_*", "*/seed_*") for path in folder.glob(pattern) if path.is_dir())
        parents = {path.parent for path in named}
        runs = [folder] if (folder / "run.json").exists() else [path for path in named if path not in parents]
        if not runs:
            raise UsageError(f"{folder} holds no runs; expected {folder / '<arm>' / 'seed_<n>'}")
        found |= {path.resolve(): path for path in runs}
    return list(found.values())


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


def _label(run: StoredRun, names: list[str]) -> str:
    values = {name: run.conditions.values.get(name) for name in names}
    parts = [
        word(value) if name in ("algorithm", "env", "task") and value else f"{word(name)}_{word(value)}"
        for name, value in values.items()
    ]
    return re.sub(r"\W+$", "", "-".join(parts)[:LABEL_LENGTH])


def _place(run: StoredRun) -> tuple[int, str, int]:
    arm = run.identity.arm
    return [*ARMS, arm].index(arm), arm, run.identity.seed


def keep_alike(runs: list[StoredRun], left_out: dict[Path, str]) -> list[StoredRun]:
    """One run per seed, of those with the arm's most common conditions. A tie goes to the first found."""
    groups = _groups(runs, lambda run, other: run.conditions.against(other.conditions))
    usual = max(groups, key=len)
    for run in (run for group in groups if group is not usual for run in group):
        changed = next(filter(None, (run.conditions.against(other.conditions) for other in usual)), {})
        listed = "; ".join(f"{key} is {own}, not {other}" for key, (own, other) in list(changed.items())[:LISTED])
        left_out[run.path] = f"other settings than the rest of its arm ({listed})"
    kept: dict[int, StoredRun] = {}
    for run in usual:
        if (first := kept.setdefault(run.identity.seed, run)) is not run:
            left_out[run.path] = f"the same seed and settings as {first.path}"
    return list(kept.values())


def _cut(runs: list[StoredRun], until: int) -> list[StoredRun]:
    """Runs evaluate at different steps, and none may get further than the one that is cut soonest."""
    end = min(run.curve.env_steps[run.curve.env_steps <= until].max() for run in runs)
    cut = [replace(run, curve=run.curve[run.curve.env_steps <= end]) for run in runs]
    if short := [run for run in cut if len(run.curve) < 2]:
        raise UsageError(f"--until {until:,} leaves {short[0].path} no evaluation after step 0; give a later step")
    return cut
