"""Curves in marl-eval's layout: environment, task, algorithm, run, step."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import pandas as pd

from marl_vad.evaluation.merit import window_returns
from marl_vad.reporting.verdict import Verdict


def marl_eval(verdicts: Sequence[Verdict]) -> dict[str, Any]:
    """Its loader needs the same task, runs and steps throughout an environment, so each kind gets its own."""
    alike: dict[tuple, dict[str, dict[int, Any]]] = defaultdict(dict)
    for verdict in verdicts:
        comparison = verdict.comparison
        family = "MPE" if comparison.task.num_agents else "other"
        for arm, curves in comparison.curves.groupby("arm", sort=False):
            key = family, comparison.task.task, tuple(curves.env_steps.unique())
            name = f"{comparison.label} {verdict.names[arm]}".strip().replace(",", ";")  # it refuses commas
            alike[key][name] = {seed: _run(curve) for seed, curve in curves.groupby("seed")}
    exported: dict[str, Any] = {}
    for (family, task, _), arms in alike.items():
        exported[f"{family}-{len(exported) + 1}" if family in exported else family] = {task: _same_runs(arms)}
    return exported


def _run(curve: pd.DataFrame) -> dict[str, Any]:
    """Without step 0, which marl-eval would average into its interval. The absolute metric is our final return."""
    steps: dict[str, Any] = {
        f"step_{index}": {"step_count": int(row.env_steps), "return": [row.return_mean]}
        for index, row in enumerate(curve[curve.env_steps > 0].itertuples(), 1)
    }
    return steps | {"absolute_metrics": {"return": [window_returns(curve, "final").squeeze()]}}


def _same_runs(arms: dict[str, dict[int, Any]]) -> dict[str, dict[str, Any]]:
    """The seeds that all arms ran or, if there are none, equally many of each."""
    if shared := sorted(set.intersection(*map(set, arms.values()))):
        return {arm: {f"seed_{seed}": runs[seed] for seed in shared} for arm, runs in arms.items()}
    names = [f"run_{number}" for number in range(min(map(len, arms.values())))]
    return {arm: dict(zip(names, runs.values(), strict=False)) for arm, runs in arms.items()}
