"""`probe` on agents that learned a game: what their features and their memory hold."""

import functools
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pandas as pd
from jaxtyping import Array, Float

from marl_vad.agents.agent import rows
from marl_vad.algorithms.experience import Episodes, Experience
from marl_vad.algorithms.team import Group
from marl_vad.config.files import check_writable
from marl_vad.config.settings import UsageError
from marl_vad.config.sources import class_name
from marl_vad.evaluation.intervals import mean_interval
from marl_vad.evaluation.linear_probes import accuracy, explained
from marl_vad.reporting.wording import bracketed, table
from marl_vad.storage.atomic import replace_table, replace_text
from marl_vad.storage.folder import RunFolder
from marl_vad.storage.trained import TrainedRun

EPISODES, LEAST_ROWS = 256, 100
"""A target that fewer rows of either half show is left out."""
MEASURED = "probes.csv"
TARGETS = {
    "nearest_agent": "Nearest agent's place, R²",
    "nearest_thing": "Nearest other thing's place, R²",
    "next_action": "Nearest agent's next action",
    "hidden_fact": "Hidden fact",
}
HOW = (
    "Ridge regression, fitted and scored on different episodes. Actions and facts are accuracies. The untrained "
    "agent has the run's first weights, and watches the same episodes. Brackets are 95% t-intervals over seeds."
)


def probe(folders: Sequence[RunFolder], out: Path) -> str:
    """Write probes.csv and probes.md to `out`, and return the page. Each run keeps its own figures too."""
    check_writable(out)
    runs, first_of, tables = {folder: folder.settings() for folder in folders}, dict[tuple, RunFolder](), []
    for folder, own in runs.items():
        if not folder.finished():
            raise UsageError(f"{folder.path} has not finished training")
        other = first_of.setdefault((class_name(own["task"]), own["arm"]), folder)
        if runs[other] | {"seed": own["seed"]} != own:
            raise UsageError(f"{other.path} and {folder.path} can't be averaged: they differ in more than their seed")
    for folder, own in runs.items():
        if not (file := folder.path / MEASURED).exists():
            check_writable(folder.path)
            print(f"Measuring {folder.path}", file=sys.stderr)
            replace_table(file, measure(TrainedRun(folder.path)))
        tables.append(pd.read_csv(file).assign(task=class_name(own["task"]), arm=own["arm"], seed=own["seed"]))
    found = pd.concat(tables).drop_duplicates(["task", "arm", "seed", "agent", "reads", "target"])
    replace_table(out / MEASURED, found)
    replace_text(out / "probes.md", (page := f"# Probes\n\n{HOW}\n\n{probe_table(found)}") + "\n")
    return page


def probe_table(found: pd.DataFrame) -> str:
    targets = [name for name in TARGETS if name in set(found.target)]
    lines = []
    for names, own in found.groupby(["task", "arm", "agent", "reads"], sort=False):
        values = (own.value[own.target == name].to_numpy() for name in targets)
        cells = [bracketed(mean_interval(x).within(-np.inf, 1), ".2f") if len(x) else "–" for x in values]
        lines.append([*map(str, names), *cells])  # type: ignore[call-overload]
    return table(["Task", "Arm", "Agent", "Reads", *(TARGETS[name] for name in targets)], lines)


def measure(run: TrainedRun) -> pd.DataFrame:
    """Of the first agent under test."""
    if run.config.agent.scripted:
        raise UsageError("a scripted expert has nothing to probe")
    trainer, agent, episodes = run.trainer, run.agents[0], run.episodes(EPISODES)
    group, own = trainer.group_of(agent), trainer.side(episodes, agent)
    if not (targets := list(_targets(run, episodes, agent))):
        raise UsageError("this task has nothing to probe for; it needs the method whereabouts or hidden_fact")
    sources: dict[tuple[str, str], np.ndarray] = {}
    for name, state in (("trained", run.state), ("untrained", trainer.init(np.uint32(run.config.seed)))):
        made = jax.device_get(_thoughts(group, trainer.acting(state)[group.name], own))
        sources |= {(name, reads): values for reads, values in made.items() if values.size}
    sources["none", "nothing"] = np.zeros((*own.first.shape, 1))
    lines = [
        (*source, target, round(score(inputs, truth, counted), 4))
        for source, inputs in sources.items()
        for target, score, truth, counted in targets
    ]
    return pd.DataFrame(lines, columns=["agent", "reads", "target", "value"])


@functools.partial(jax.jit, static_argnums=0)
def _thoughts(group: Group, params: Any, own: Experience) -> dict[str, Float[Array, "T B F"]]:
    """The features are what the head reads of the present, but for the agent's own actions and its mask."""
    network, inputs = group.network.bind({"params": params}), group.inputs(own)
    carry = network.start(rows(inputs.observation, 0), own.first.shape[1:])
    belief = network(carry, inputs, own.first)[1].belief
    given = sum(x[0, 0].size for x in (inputs.actions, inputs.available) if x is not None)
    present = belief.shape[-1] - carry.memory.shape[-1]
    return {"features": belief[..., : present - given], "memory": belief[..., present:]}


def _targets(run: TrainedRun, episodes: Episodes, agent: int) -> Iterator[tuple]:
    """Each one's name, its score, its truth, and the rows in which it counts: those that show it."""
    task, played = run.trainer.task, np.cumsum(episodes.last, 0) == 0
    found: list[tuple] = []
    if (truth := run.whereabouts(episodes, agent)) is not None:
        places, others = np.asarray(truth.position), np.arange(task.num_agents) != agent
        offsets, in_view = places - places[:, :, agent, None], (np.abs(places) < 1).all(-1)
        distances = np.where(in_view & in_view[..., agent, None], np.linalg.norm(offsets, axis=-1), np.inf)
        is_other = np.append(others, np.zeros(places.shape[2] - len(others), bool))
        for name, among in (("nearest_agent", is_other), ("nearest_thing", np.arange(len(is_other)) >= len(others))):
            nearest = np.where(among, distances, np.inf).argmin(-1)[..., None]
            shown = played & np.isfinite(distances[..., among]).any(-1)
            found.append((name, explained, np.take_along_axis(offsets, nearest[..., None], 2)[:, :, 0], shown))
            if name == "nearest_agent" and not task.continuous:
                found.append(
                    (
                        "next_action",
                        accuracy,
                        np.take_along_axis(np.stack(episodes.actions, -1), nearest, -1)[..., 0],
                        shown,
                    )
                )
    if (fact := jax.jit(jax.vmap(jax.vmap(task.hidden_fact)))(episodes.states)) is not None:
        found.append(("hidden_fact", accuracy, np.asarray(fact), played))
    return (own for own in found if min(half.sum() for half in np.array_split(own[-1], 2, 1)) >= LEAST_ROWS)
