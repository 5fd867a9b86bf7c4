"""The tables on the runs of discovery_variants.py."""

from discovery_tables import DISCOVERY, world_scores
from discovery_variants import VARIANTS
from published import RESULTS, folders

from marl_vad.discovery.measured import NAMES, find_runs, over_seeds
from marl_vad.discovery.probe import probe, probe_results
from marl_vad.discovery.rational import MEASURES, rational, rational_results
from marl_vad.discovery.worlds.catalogue import CONDITIONS
from marl_vad.evaluation.intervals import mean_interval
from marl_vad.reporting.wording import bracketed, table

STUDY = "discovery-variants"
HOME = folders(STUDY)
JUMPS = {
    "discrete": DISCOVERY,
    "continuous": HOME / "jump/continuous",
    "discrete, sees the wall": HOME / "jump/sees-the-wall",
    "continuous, sees the wall": HOME / "jump/both",
}


def learned_slots(kind: str = "dense") -> str:
    rows = []
    for scene in (name.removeprefix(f"{kind}/") for name in VARIANTS if name.startswith(f"{kind}/")):
        scores = world_scores(HOME / kind / scene)
        for condition in CONDITIONS:
            vad, savi = (scores[(scores.condition == condition) & (scores.model == m)] for m in ("vad", "savi"))
            trained = [over_seeds(own, "foreground_ari", ".3f", within=(-1, 1)) for own in (vad, savi)]
            untrained = "{:z.2f} ({:z.2f} to {:z.2f})".format(*vad.untrained_ari.agg(["mean", "min", "max"]))
            rows.append([f"`{scene}`, {condition}", *trained, untrained, f"{vad.agency_auroc.mean():.3f}"])
    return table(["Scenes", "ARI, VAD", "ARI, SAVi", "ARI, untrained", "AUROC of agency"], rows)


def learned_grouping() -> str:
    return learned_slots("grouping")


def lasting_goals() -> str:
    probes, rows = probe_results([HOME / "goals"]), []
    for (target, world, condition), own in probes.groupby(["target", "world", "condition"]):
        by_seed = 100 * own.pivot_table("strict", "seed", "model")
        leads = [(by_seed.vad - by_seed[other]).to_numpy() for other in ("untrained", "savi")]
        cells = [f"{by_seed[model].mean():.1f}" for model in NAMES]
        rows.append([f"`{world}` {target}, {condition}", *cells, *(bracketed(mean_interval(x), "+.1f") for x in leads)])
    return table(["Probe", "VAD", "SAVi", "Untrained", "VAD − untrained", "VAD − SAVi"], rows)


def imagined_variants() -> str:
    rows = []
    for name, folder in JUMPS.items():
        paths = rational_results(find_runs([folder], ["jump"])).query("condition == 'novel'")
        for model, own in paths.groupby("model"):
            label = f"VAD, {name}" if model == "vad" else "SAVi" + ", summed context" * (folder != DISCOVERY)
            rows.append([label, *(over_seeds(own, measure, ".2f") for measure in MEASURES)])
    return table(
        ["Model, with no wall", *map(str.capitalize, MEASURES)], sorted(rows, key=lambda row: "SAVi" in row[0])
    )


TABLES = (learned_slots, learned_grouping, lasting_goals, imagined_variants)


def write_reports() -> None:
    probe([HOME / "goals"], RESULTS / STUDY / "goals/report")
    rational([HOME / "jump/both"], RESULTS / STUDY / "jump/both/report")
