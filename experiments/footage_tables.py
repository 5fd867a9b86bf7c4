"""The tables on footage that other projects drew."""

import pandas as pd
from published import RESULTS
from sklearn.metrics import roc_auc_score

from marl_vad.discovery.measures.identity import IdentityCounts
from marl_vad.reporting.wording import table

FOOTAGE = RESULTS / "footage"
KEPT_OUT = "jaxnav"
"""Neither tracker was run on this source until its settings were final."""


def footage_identity() -> str:
    rows = []
    for source, own in pd.read_csv(FOOTAGE / "identity.csv").groupby("source", sort=False):
        cells = [_name(source)]
        for tracker in ("regions", "dense", "classical"):
            counts = own.loc[own.tracker == tracker, list(IdentityCounts._fields)]
            by_clip = [IdentityCounts(*clip).idf1 for clip in counts.to_numpy()]
            cells.append(f"{IdentityCounts(*counts.sum()).idf1:.3f} ({min(by_clip):.2f} to {max(by_clip):.2f})")
        rows.append(cells)
    return table(["Source", "`discover`", "With `--encoder.kind slots`", "Classical"], rows)


def footage_agency() -> str:
    rows = []
    for source, own in pd.read_csv(FOOTAGE / "agency.csv").groupby("source", sort=False):
        if own.agent.all():
            continue
        ours, theirs = own[own.tracker == "regions"], own[own.tracker == "classical"]
        scores = [(ours, "agency"), *((side, name) for side in (ours, theirs) for name in ("speed", "acceleration"))]
        objects = ours[~ours.agent]
        counts = [str(ours.agent.sum()), f"{len(objects)} ({objects.followed.sum()})"]
        rows.append(
            [_name(source), *counts, *(f"{roc_auc_score(side.agent, side[name]):.3f}" for side, name in scores)]
        )
    header = ["Source", "Agents", "Objects (followed)", "Agency", "Speed", "Acceleration"]
    return table([*header, "Classical: speed", "Classical: acceleration"], rows)


def _name(source: object) -> str:
    return f"`{source}`" + ", kept out" * (source == KEPT_OUT)


TABLES = (footage_identity, footage_agency)
