"""The tables of docs/agents.md and docs/what-it-learned.md."""

import json

import pandas as pd
from published import folders, lead, scores

from marl_vad.config.suite import FLOOR
from marl_vad.evaluation.intervals import mean_interval
from marl_vad.evaluation.scores import by_seed, leads
from marl_vad.reporting.probing import probe_table
from marl_vad.reporting.wording import bracketed, table

FINAL = "final_return"
MEASURED = {"things_tracked": ".0%", "action_information": ".2f", "action_information_shuffled": ".2f"}
"""What `eval` says of each run, and how a mean of it is written."""
STUDIES = {
    "centred": ("state blind cnn recon-cnn vad-cnn pixel recon vad", "centred"),
    "centred-long": ("state blind cnn", "centred-long"),
    "fixed-camera": ("state blind recon vad", "suite"),
    "tiles": ("state blind cnn recon vad", "suite"),
    "team": ("cnn", ""),
}
"""The arms to show, and the study that has `state` and `blind`."""
PROBED = ("cnn", "recon-cnn", "vad-cnn", "pixel", "recon", "vad")


def _final(runs: pd.DataFrame, arm: str) -> str:
    return bracketed(mean_interval(by_seed(runs, arm, FINAL).to_numpy()))


def _measured(study: str, arm: str) -> pd.DataFrame:
    return pd.DataFrame(json.loads(path.read_text()) for path in sorted(folders(study).glob(f"{arm}/*/scores.json")))


def _means(study: str, arm: str, styles: dict[str, str]) -> list[str]:
    found = _measured(study, arm)
    return [format(found[name].mean(), style) if name in found else "–" for name, style in styles.items()]


def _with_ends(study: str, ends: str) -> tuple[pd.DataFrame, float]:
    """Its runs, with those of `state` and `blind` from the study `ends`; and the gap between those two."""
    own, others = scores(study), scores(ends)
    others = others[others.arm.isin(("state", FLOOR)) & others.task.isin(own.task) & others.seed.isin(own.seed)]
    runs = pd.concat([own, others]).drop_duplicates(["arm", "seed"])
    return runs, leads(runs, "state", FLOOR, FINAL).mean()


def general_agents() -> str:
    rows = []
    for study, (arms, ends) in STUDIES.items():
        runs, gap = _with_ends(study, ends) if ends else (scores(study), None)
        for arm in arms.split():
            closed = gap and arm not in ("state", FLOOR) and mean_interval(leads(runs, arm, FLOOR, FINAL) / gap)
            cells = [_final(runs, arm), bracketed(closed, "z.0%") if closed else "–", *_means(study, arm, MEASURED)]
            rows.append([f"`{study}`", f"`{arm}`", *cells])
    return table(
        ["Study", "Arm", "Final return", "Gap closed", "Things with a slot", "Nats of action", "Shuffled"], rows
    )


def general_leads() -> str:
    pairs = [("centred", "recon", "pixel"), ("centred", "recon-cnn", "cnn"), ("centred", "vad-cnn", "cnn")]
    pairs += [(study, "vad", "recon") for study in ("centred", "fixed-camera", "tiles")] + [("tiles", "vad", "cnn")]
    rows = [
        [
            f"`{study}`",
            f"`{arm}` − `{other}`",
            *(lead(scores(study), arm, other, column) for column in ("whole_return", FINAL)),
        ]
        for study, arm, other in pairs
    ]
    return table(["Study", "Arms", "Mean return", "Final return"], rows)


def swapped_colours() -> str:
    (usual, gap), rows = _with_ends("centred", "centred"), []
    for arm in scores("swapped").arm.unique():
        change = (by_seed(scores("swapped"), arm, FINAL) - by_seed(usual, arm, FINAL)).to_numpy() / gap
        rows.append(
            [f"`{arm}`", bracketed(mean_interval(change), "+z.2f"), *_means("swapped", arm, {"things_tracked": ".0%"})]
        )
    return table(["Arm", "Change, as a share of the gap", "Things with a slot"], rows)


def elbo_weight() -> str:
    runs, styles = scores("elbo"), {"things_tracked": ".0%", "gradient_share_elbo": ".0%", "action_information": ".2f"}
    arms = sorted((float(arm.rpartition("-")[2]), arm) for arm in runs.arm.unique())
    rows = [[f"{weight:g}", _final(runs, arm), *_means("elbo", arm, styles)] for weight, arm in arms]
    return table(
        [
            "`vad.elbo_weight`",
            "Final return",
            "Things with a slot",
            "Share of the encoder's gradient",
            "Nats of action",
        ],
        rows,
    )


def agent_probes() -> str:
    files = (file for arm in PROBED for file in sorted(folders("centred").glob(f"{arm}/*/probes.csv")))
    found = pd.concat(pd.read_csv(file).assign(task="centred", arm=file.parts[-3]) for file in files)
    return probe_table(found[(found.agent == "trained") | found.arm.isin(("cnn", "pixel")) & (found.reads != "memory")])


def cross_play() -> str:
    found = _measured("team", "cnn")
    columns = found.return_mean, found.return_crossed, found.return_crossed - found.return_mean
    return table(
        ["Its own team", "Another seed's", "Difference"],
        [[bracketed(mean_interval(own.to_numpy())) for own in columns]],
    )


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


TABLES = (general_agents, general_leads, swapped_colours, elbo_weight, agent_probes, cross_play, memory)
