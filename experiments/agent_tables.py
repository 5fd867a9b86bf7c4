"""The tables of docs/agents.md."""

import json

import pandas as pd
from published import folders, lead, scores

from marl_vad.config.suite import FLOOR
from marl_vad.evaluation.intervals import mean_interval
from marl_vad.evaluation.scores import by_seed, leads
from marl_vad.reporting.wording import bracketed, table

FINAL = "final_return"
MEASURED = {"things_tracked": ".0%", "action_information": ".2f", "action_information_shuffled": ".2f"}
"""What `eval` says of each run, and how a mean of it is written."""


def _final(runs: pd.DataFrame, arm: str) -> str:
    return bracketed(mean_interval(by_seed(runs, arm, FINAL).to_numpy()))


def _rows(study: str, arms: tuple[str, ...], ends: pd.DataFrame) -> list[list[str]]:
    """`ends` has the runs of `state` and `blind`."""
    own, rows = scores(study), []
    ends = ends[ends.arm.isin(("state", FLOOR)) & ends.task.isin(own.task) & ends.seed.isin(own.seed)]
    runs = pd.concat([own, ends]).drop_duplicates(["arm", "seed"])
    gap = leads(runs, "state", FLOOR, FINAL).mean()
    for arm in arms:
        closed = bracketed(mean_interval(leads(runs, arm, FLOOR, FINAL) / gap), "z.0%")
        found = pd.DataFrame(json.loads(path.read_text()) for path in folders(study).glob(f"{arm}/*/scores.json"))
        cells = [format(found[name].mean(), style) if name in found else "–" for name, style in MEASURED.items()]
        rows.append(
            [
                f"`{runs.task.iloc[0]}`",
                f"`{arm}`",
                _final(runs, arm),
                closed if arm in set(own.arm) - set(ends.arm) else "–",
                *cells,
            ]
        )
    return rows


def general_agents() -> str:
    rows = _rows("centred", ("state", "blind", "cnn", "pixel", "recon", "vad"), scores("centred"))
    rows += _rows("fixed-camera", ("state", "blind", "recon", "vad"), scores("suite"))
    rows += [["`team`", "`cnn`", _final(scores("team"), "cnn"), *"––––"]]
    return table(
        ["Task", "Arm", "Final return", "Gap closed", "Things with a slot", "Nats of action", "Shuffled"], rows
    )


def general_leads() -> str:
    pairs = [("centred", "recon", "pixel"), ("centred", "vad", "recon"), ("fixed-camera", "vad", "recon")]
    rows = [
        [
            f"`{scores(study).task.iloc[0]}`",
            f"`{arm}` − `{other}`",
            *(lead(scores(study), arm, other, column) for column in ("whole_return", FINAL)),
        ]
        for study, arm, other in pairs
    ]
    return table(["Task", "Arms", "Mean return", "Final return"], rows)


def memory() -> str:
    rows = [
        [
            f"`{task}`",
            *(f"{by_seed(own, arm, FINAL).mean().item():.2f}" for arm in ("state", "state-gru")),
            lead(own, "state-gru", "state", FINAL),
        ]
        for task, own in {task: scores(f"memory-{task}") for task in ("partners", "spread", "overcooked")}.items()
    ]
    return table(["Task", "Final return, without", "With a GRU", "Difference"], rows)


TABLES = (general_agents, general_leads, memory)
