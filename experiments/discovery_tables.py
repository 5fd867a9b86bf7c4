"""The tables on the runs of discovery.py."""

import json
from functools import cache
from pathlib import Path

import pandas as pd
from published import RESULTS, folders

from marl_vad.discovery.measured import find_runs, over_seeds
from marl_vad.discovery.mirror import mirror, mirror_results, mirror_table
from marl_vad.discovery.probe import THESIS, probe, probe_results
from marl_vad.discovery.rational import rational, rational_results, rational_table
from marl_vad.discovery.worlds.catalogue import CONDITIONS, WORLDS
from marl_vad.evaluation.intervals import mean_interval
from marl_vad.reporting.wording import bracketed, table

DISCOVERY = folders("discovery")


@cache
def _probes() -> pd.DataFrame:
    return probe_results([DISCOVERY])


def world_scores(folder: Path) -> pd.DataFrame:
    return pd.DataFrame(
        {"world": config.world, "model": config.arm, "seed": config.seed, "condition": condition} | own
        for path, config in find_runs([folder], WORLDS).items()
        for condition, own in json.loads((path / "scores.json").read_text()).items()
    )


def found() -> str:
    scores, rows = world_scores(DISCOVERY), []
    for world in WORLDS:
        for condition in CONDITIONS:
            own = scores[(scores.world == world) & (scores.condition == condition)]
            vad, savi = own[own.model == "vad"], own[own.model == "savi"]
            cells = [
                over_seeds(vad, "foreground_ari", ".3f", within=(-1, 1)),
                over_seeds(savi, "foreground_ari", ".3f", within=(-1, 1)),
            ]
            cells += [over_seeds(vad, "agency_auroc", ".3f", within=(0, 1)), f"{vad.speed_auroc.mean():.3f}"]
            rows.append([f"`{world}`, {condition}", *cells, f"{vad.acceleration_auroc.mean():.3f}"])
    return table(["Scenes", "ARI, VAD", "ARI, SAVi", "AUROC of agency", "Of speed", "Of acceleration"], rows)


def segmented() -> str:
    """A row per world, each cell for familiar and then novel scenes."""
    scores, rows = world_scores(DISCOVERY), []
    for world in WORLDS:
        own = scores[scores.world == world].groupby(["model", "condition"]).mean(numeric_only=True)
        vad, savi = (own.loc[model].loc[list(CONDITIONS)] for model in ("vad", "savi"))
        pairs = [vad.foreground_ari, savi.foreground_ari, vad.untrained_ari, vad.untrained_nearest_ari]
        rows.append([f"`{world}`", *("{:z.2f}/{:z.2f}".format(*pair) for pair in pairs)])
    return table(["ARI", "VAD", "SAVi", "Untrained", "Untrained, by nearest slot"], rows)


def _probed(protocol: str) -> str:
    rows = []
    for (world, target), thesis in THESIS.items():
        for place, condition in enumerate(CONDITIONS):
            own = _probes().query(f"world == '{world}' and target == '{target}' and condition == '{condition}'")
            by_seed = 100 * own.pivot_table(protocol, "seed", "model")
            theirs = [pd.Series(thesis[model][place], dtype=float).mean() for model in ("vad", "savi")]
            rows.append(
                [
                    f"`{world}` {target}, {condition}",
                    bracketed(mean_interval(by_seed.vad.to_numpy()).within(0, 100), ".1f"),
                    f"{by_seed.savi.mean():.1f}",
                    bracketed(mean_interval((by_seed.vad - by_seed.savi).to_numpy()), "+.1f"),
                    f"{by_seed.untrained.mean():.1f}",
                    f"{100 * own.majority.mean():.1f}",
                    " / ".join(f"{value:g}" for value in theirs),
                ]
            )
    return table(["Probe", "VAD", "SAVi", "VAD − SAVi", "Untrained", "Majority", "The thesis: VAD / SAVi"], rows)


def beside_the_thesis() -> str:
    """A row per probe, each cell for familiar and then novel scenes."""
    rows = []
    for (world, target), thesis in THESIS.items():
        own = _probes().query(f"world == '{world}' and target == '{target}'")
        ours = 100 * own.pivot_table("strict", "condition", "model").loc[list(CONDITIONS)]
        theirs = ([pd.Series(own, dtype=float).mean() for own in thesis[model]] for model in ("vad", "savi"))
        pairs = [ours.vad, ours.savi, ours.untrained, *theirs]
        rows.append([f"`{world}` {target}", *("{:.0f}/{:.0f}".format(*pair) for pair in pairs)])
    return table(["Probe", "VAD", "SAVi", "Untrained", "The thesis: VAD", "SAVi"], rows)


def strict_probes() -> str:
    return _probed("strict")


def thesis_probes() -> str:
    return _probed("thesis")


def mirrored() -> str:
    return mirror_table(mirror_results(find_runs([DISCOVERY], ["mpe"])))


def imagined() -> str:
    return rational_table(rational_results(find_runs([DISCOVERY], ["jump"])))


TABLES = (found, segmented, beside_the_thesis, strict_probes, thesis_probes, mirrored, imagined)


def write_reports() -> None:
    for write in (probe, mirror, rational):
        write([DISCOVERY], RESULTS / "discovery/report")
