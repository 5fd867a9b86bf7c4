"""The tables on footage that other projects drew."""

import pandas as pd
from published import RESULTS
from sklearn.metrics import roc_auc_score

from marl_vad.discovery.measures.identity import IdentityCounts
from marl_vad.evaluation.intervals import mean_interval
from marl_vad.reporting.wording import bracketed, table

FOOTAGE = RESULTS / "footage"
KEPT_OUT = "jaxnav"
"""No setting was chosen on this source."""
SIDES = {"tag": 192, "spread": 64, "foraging": 64, "overcooked": 64, "smax": 192, "jaxnav": 128}
"""At which slots read each source: the least multiple of 64 at which most agents are about four pixels wide or more."""


def footage_identity() -> str:
    rows = []
    for source, own in pd.read_csv(FOOTAGE / "identity.csv").groupby("source", sort=False):
        totals = own.groupby(["tracker", "seed"])[list(IdentityCounts._fields)].sum()
        idf1 = totals.apply(lambda counts: IdentityCounts(*counts).idf1, axis=1)
        slots = bracketed(mean_interval(idf1["slots"].to_numpy()).within(0, 1), ".2f")
        fixed = [f"{idf1[tracker].item():.2f}" for tracker in ("regions", "classical")]
        rows.append([_name(source), fixed[0], slots, str(SIDES[str(source)]), fixed[1]])
    return table(["Source", "`regions`", "`slots`", "At a side of", "OpenCV"], rows)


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
