"""Measurements are stored beside each run, so that tables can be made again without its checkpoint."""

import itertools
import sys
from collections.abc import Callable, Collection, Sequence
from math import inf
from pathlib import Path

import pandas as pd

from marl_vad.config.files import check_writable
from marl_vad.config.settings import UsageError, differences
from marl_vad.discovery.config import DiscoveryConfig
from marl_vad.evaluation.intervals import mean_interval
from marl_vad.launch.job import LaunchConfig
from marl_vad.reporting.wording import bracketed
from marl_vad.storage.atomic import replace_text
from marl_vad.storage.folder import RunFolder

Runs = dict[Path, DiscoveryConfig]
NAMES = {"vad": "VAD", "savi": "SAVi", "untrained": "untrained"}


def find_runs(paths: Sequence[Path], worlds: Collection[str]) -> Runs:
    """The runs on these worlds, in or under the folders. Those of one world and model must differ only in seed."""
    runs: Runs = {}
    for path in paths:
        folders = [RunFolder(file.parent.resolve()) for file in sorted(path.rglob("config.toml"))]
        if not (own := [folder for folder in folders if folder.settings().get("world") in worlds]):
            raise UsageError(f"{path} holds no run of marl-vad discover --world {' or '.join(worlds)}")
        for folder in own:
            if not folder.finished():
                raise UsageError(f"{folder.path} has not finished training")
            runs[folder.path] = folder.config(DiscoveryConfig)
    for (one, first), (other, second) in itertools.combinations(runs.items(), 2):
        changed = set(differences(first.model_dump(), second.model_dump()))
        if changed != {"seed"} and not changed & {"world", "arm"}:
            how = f"differ in {min(changed - {'seed'})}" if changed else "are the same seed"
            raise UsageError(f"{one} and {other} can't be averaged: they {how}")
    return runs


def measured(runs: Runs, name: str, measure: Callable[[Path], pd.DataFrame]) -> pd.DataFrame:
    """Every run's table of this name, with its world, model and seed. `measure` makes those that are missing."""
    missing = [RunFolder(path) for path in runs if not (path / name).exists()]
    for folder in missing:
        folder.playable(DiscoveryConfig)
        check_writable(folder.path)
    for folder in missing:
        print(f"Measuring {folder.path}", file=sys.stderr)
        LaunchConfig().adopt()
        folder.replace(name, measure(folder.path).to_csv(index=False, float_format="%.6g", lineterminator="\n"))
    tables = [pd.read_csv(path / name).assign(world=c.world, model=c.arm, seed=c.seed) for path, c in runs.items()]
    return pd.concat(tables, ignore_index=True)


def over_seeds(rows: pd.DataFrame, column: str, style: str, scale: float = 1.0, within: tuple = (-inf, inf)) -> str:
    """The mean and its interval, with each seed's rows averaged first. If any seed has no value, there is none."""
    return bracketed(mean_interval(scale * rows.groupby("seed")[column].mean().to_numpy(float)).within(*within), style)


def write_page(out: Path, name: str, rows: pd.DataFrame, page: str) -> None:
    lead = ["world", "model", "seed"]
    replace_text(
        out / f"{name}.csv",
        rows[lead + [other for other in rows if other not in lead]].to_csv(index=False, lineterminator="\n"),
    )
    replace_text(out / f"{name}.md", page + "\n")
