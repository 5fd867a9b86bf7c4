"""The runs that repeat a published study."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import pandas as pd

from marl_vad.config.settings import UsageError
from marl_vad.evaluation.scores import RUN
from marl_vad.studies.entries import Suite
from marl_vad.studies.shipped import published_studies
from marl_vad.studies.study import load_study


def published_suite(
    name: str, published: pd.DataFrame, tasks: Sequence[str] = (), arms: Sequence[str] = (), seeds: Sequence[int] = ()
) -> Suite:
    """From the study's file: its published runs of these tasks, arms and seeds, or of all, by their folder."""
    runs = _chosen(name, published[RUN].drop_duplicates(), {"task": tasks, "arm": arms, "seed": seeds})
    suite, several = {}, published.task.nunique() > 1
    for task, own in runs.groupby("task", sort=False):
        chosen = {"arms": own.arm.unique().tolist(), "seeds": own.seed.unique().tolist()}
        study = load_study(config=published_studies()[name], settings=chosen | ({"task": task} if several else {}))
        pairs = set(zip(own.arm, own.seed, strict=True))
        suite[str(task) if several else "."] = replace(
            study, runs=tuple(run for run in study.runs if (run.arm, run.seed) in pairs)
        )
    return suite


def _chosen(name: str, runs: pd.DataFrame, asked: dict[str, Sequence[str | int]]) -> pd.DataFrame:
    """Arms differ in their seeds, so each named one must have all that is asked for."""
    named = {}
    for column, values in asked.items():
        wanted = [own.strip().lower() if isinstance(own, str) else own for own in values]
        if unknown := [own for own in wanted if own not in set(runs[column])]:
            known = ", ".join(map(str, runs[column].unique()))
            raise UsageError(f"{name} has no published run of the {column} {unknown[0]}; choose from {known}")
        if column == "seed" and runs.groupby(["task", "arm"]).size().min() < 2:
            raise UsageError(f"{name} has one seed of an arm, and the test needs two; compare --config {name} runs it")
        if wanted:
            named[column], runs = wanted, runs[runs[column].isin(wanted)]
    for absent in sorted(set(product(*named.values())) - set(runs[list(named)].itertuples(index=False)) - {()}):
        which = " and ".join(f"the {column} {own}" for column, own in zip(named, absent, strict=True))
        raise UsageError(f"{name} has no published run of {which}; leave one of them out")
    return runs
