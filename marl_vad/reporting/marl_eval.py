"""Curves in marl-eval's layout: environment, task, algorithm, run, step."""

from collections import defaultdict
from typing import Any

import pandas as pd

from marl_vad.config.sources import is_source
from marl_vad.evaluation.scores import RUN, run_returns
from marl_vad.reporting.standings import Standings


def marl_eval(standings: Standings, curves: pd.DataFrame) -> dict[str, Any]:
    """Its loader needs the same task, runs and steps throughout an environment, so each kind gets its own."""
    alike: dict[tuple, dict[str, dict[int, Any]]] = defaultdict(dict)
    labelled = len(standings.arms) > 1 and not standings.contest.is_suite
    finals = run_returns(curves).set_index(RUN).final_return.to_dict()
    # Without step 0, which marl-eval would average into its interval.
    points = curves[curves.env_steps > 0].groupby(RUN, sort=False)[["env_steps", "return_mean"]].agg(tuple)
    for (label, arm, seed), steps, returns in points.itertuples():
        first = standings.contest.sections[label][0]
        is_mpe = first.setting("num_agents") and not is_source(first.setting("task"))
        name = (f"{label} {arm}" if labelled else arm).replace(",", ";")  # it refuses commas
        run = {f"step_{n + 1}": {"step_count": steps[n], "return": [returns[n]]} for n in range(len(steps))}
        own = alike["MPE" if is_mpe else "other", first.task, steps].setdefault(name, {})
        own[seed] = run | {"absolute_metrics": {"return": [finals[label, arm, seed]]}}
    exported: dict[str, Any] = {}
    for (family, task, _), arms in alike.items():
        exported[f"{family}-{len(exported) + 1}" if family in exported else family] = {task: _same_runs(arms)}
    return exported


def _same_runs(arms: dict[str, dict[int, Any]]) -> dict[str, dict[str, Any]]:
    """The seeds that all arms ran or, if there are none, equally many of each."""
    if shared := sorted(set.intersection(*map(set, arms.values()))):
        return {arm: {f"seed_{seed}": runs[seed] for seed in shared} for arm, runs in arms.items()}
    names = [f"run_{number}" for number in range(min(map(len, arms.values())))]
    return {arm: dict(zip(names, runs.values(), strict=False)) for arm, runs in arms.items()}
