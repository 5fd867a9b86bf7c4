"""`probe`: the thesis's tables 4.1 to 4.5, under its protocol and a strict one."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from marl_vad.config.files import check_writable
from marl_vad.discovery.measured import NAMES, find_runs, measured, over_seeds, write_page
from marl_vad.discovery.measures.probes import generalisation
from marl_vad.discovery.worlds.catalogue import CONDITIONS
from marl_vad.reporting.wording import table

THESIS: dict[tuple[str, str], dict[str, tuple]] = {
    ("minigrid", "action"): {"vad": ([93], [79]), "savi": ([80], [46])},
    ("minigrid", "goal"): {"vad": ([95], [83]), "savi": ([82], [51])},
    ("overcooked", "action"): {"vad": ([81, 80], [72, 70]), "savi": ([69, 68], [50, 48])},
    ("mpe", "action"): {"vad": ([81, 83], [None, None, 76]), "savi": ([64, 66], [None, None, 48])},
    ("mpe", "goal"): {"vad": ([85, 88], [None, None, 84]), "savi": ([77, 72], [None, None, 58])},
}
"""Muppidi (2025), tables 4.1 to 4.5: each agent's accuracy in percent, in familiar and in novel scenes."""
WORLDS = tuple(dict.fromkeys(world for world, _ in THESIS))
PROTOCOLS = {
    "strict": "Strict protocol: the probe reads the slot whose mask overlaps the agent; untrained, the nearest.",
    "thesis": "The thesis's protocol: a step counts as right if the probe of any slot is right.",
}
MEASURES = {
    "performance_drop": ("Performance drop, %", ".1f", 100),
    "novel_agent_gap": ("Novel agent gap, %", "+.1f", 100),
    "generalisation_advantage": ("Advantage over SAVi, points", "+.1f", 100),
    "relative_improvement": ("Relative improvement, ×", ".2f", 1),
}


def probe(paths: Sequence[Path], out: Path) -> str:
    """Write probes.csv and probes.md to `out`, and return the page."""
    check_writable(out)
    rows = probe_results(paths)
    page = ["# Probes", "Accuracy in percent on held-out episodes. Brackets are 95% t-intervals over seeds."]
    for world, target in THESIS:
        if len(own := rows[(rows.world == world) & (rows.target == target)]):
            page.append(f"## {world}: {target}")
            for protocol, meaning in PROTOCOLS.items():
                page += [meaning, _accuracies(own, protocol, THESIS[world, target]), _measures(own, protocol)]
    write_page(out, "probes", rows, "\n\n".join(page))
    return "\n\n".join(page)


def probe_results(paths: Sequence[Path]) -> pd.DataFrame:
    """A row per world, model, seed, condition, target and agent. A seed's models share one untrained encoder."""
    rows = measured(find_runs(paths, WORLDS), "probes.csv", _measure)
    rows["model"] = rows.model.where(rows.pop("trained"), "untrained")
    return rows.drop_duplicates(["world", "model", "seed", "condition", "target", "agent"])


def _measure(path: Path) -> pd.DataFrame:
    from marl_vad.discovery.model import Discovered
    from marl_vad.discovery.scores import probe_rows

    tables = []
    for trained in (True, False):
        model = Discovered(path, trained)
        targets = tuple(target for world, target in THESIS if world == model.config.world)
        for condition in CONDITIONS:
            held_out = model.view(condition) if trained else model.view(condition).by_nearest_slot()
            tables.append(probe_rows(held_out, targets).assign(condition=condition, trained=trained))
    return pd.concat(tables)


def _accuracies(rows: pd.DataFrame, protocol: str, thesis: dict[str, tuple]) -> str:
    cells = dict(iter(rows.groupby(["condition", "agent"])))
    lines = [
        [name, *(over_seeds(cell[cell.model == model], protocol, ".1f", 100, (0, 100)) for cell in cells.values())]
        for model, name in NAMES.items()
        if model in set(rows.model)
    ]
    lines.append(["majority class", *(f"{100 * cell.majority.mean():.1f}" for cell in cells.values())])
    for model, (familiar, novel) in thesis.items():
        lines.append([f"the thesis's {NAMES[model]}", *(str(value or "–") for value in (*familiar, *novel))])
    return table(["Model", *(f"{condition.capitalize()}, agent {agent}" for condition, agent in cells)], lines)


def _measures(rows: pd.DataFrame, protocol: str) -> str:
    by_seed = {seed: generalisation(own.assign(accuracy=own[protocol])) for seed, own in rows.groupby("seed")}
    measures = pd.concat(by_seed, names=["seed", "model"]).reset_index()
    lines = [
        [name, *(over_seeds(measures[measures.model == model], key, *how[1:]) for key, how in MEASURES.items())]
        for model, name in NAMES.items()
        if model in set(rows.model)
    ]
    return table(["Model", *(title for title, _, _ in MEASURES.values())], lines)
