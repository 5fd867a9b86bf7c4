"""The tables of the studies beside the suite, in docs/results.md and docs/method.md."""

import pandas as pd
from published import evaluated, mean_of, scores

from marl_vad.config.suite import FLOOR
from marl_vad.evaluation.intervals import mean_interval
from marl_vad.evaluation.scores import leads
from marl_vad.reporting.wording import bracketed, table

FINAL = "final_return"
STUDIES = {
    "centred": ("416k steps", "cnn recon-cnn vad-cnn pixel recon vad", "centred"),
    "swapped": ("the same, in other colours", "cnn recon vad", "centred"),
    "fixed-camera": ("`partners`, 624k", "recon vad", "suite-1"),
    "tiles": ("`overcooked`", "cnn recon vad", "suite-1"),
    "partners": ("on `tracker`", "pixel recon vad", "partners"),
    "thesis-small": ("the thesis's network, on 16×16 pixels", "vad", "thesis-small"),
}
"""What each is, the arms to show, and the study that has `state` and `blind`."""


def _measured(study: str, arm: str, name: str, style: str) -> str:
    """The mean of what `eval` says of each run."""
    found = evaluated(study, arm)
    return format(found[name].mean(), style) if name in found else "–"


def _gap_closed(study: str, arm: str, ends: str) -> str:
    own, others = scores(study), scores(ends)
    others = others[others.arm.isin(("state", FLOOR)) & others.task.isin(own.task) & others.seed.isin(own.seed)]
    runs = pd.concat([own, others]).drop_duplicates(["arm", "seed"])
    share = mean_interval(100 * leads(runs, arm, FLOOR, FINAL) / leads(runs, "state", FLOOR, FINAL).mean())
    return f"`{arm}` {bracketed(share, 'z.0f')}"


def other_studies() -> str:
    rows = [
        [f"`{study}`: {what}", "; ".join(_gap_closed(study, arm, ends) for arm in arms.split())]
        for study, (what, arms, ends) in STUDIES.items()
    ]
    return table(["Study", "Percent of the way from `blind` to `state`, at the end"], rows)


def elbo_weight() -> str:
    runs, measures = scores("elbo"), ("gradient_share_elbo", "things_tracked")
    rows = [
        [f"{weight:g}", *(_measured("elbo", arm, name, ".0%") for name in measures), mean_of(runs, arm, FINAL)]
        for weight, arm in sorted((float(arm.rpartition("-")[2]), arm) for arm in runs.arm.unique())
    ]
    return table(["`vad.elbo_weight`", "Share of the encoder's gradient", "Things with a slot", "Final return"], rows)


def latent_actions() -> str:
    names = "action_information", "action_information_shuffled"
    cells = [
        "{} ({})".format(*(_measured(study, "vad", name, ".2f") for name in names))
        for study in ("fixed-camera", "centred", "tiles")
    ]
    return table(["", "Fixed camera", "Camera on the agent", "Tiles"], [["Nats of true action (shuffled)", *cells]])


TABLES = (other_studies, elbo_weight, latent_actions)
