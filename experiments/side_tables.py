"""The tables of the side studies, in docs/results.md: the suite's main arms under other conditions."""

import pandas as pd
from published import evaluated, lead, scores

from marl_vad.config.suite import EXPERT, FLOOR, REFERENCE, TASKS
from marl_vad.reporting.wording import table

ARMS = ("state", "cnn", REFERENCE, "recon", "vad")
STUDIES = {
    "mappo": "`team` under MAPPO",
    "vdn": "under VDN",
    "qmix": "under QMIX",
    "continuous": "with continuous actions",
    "many-envs": "`centred`, 1,024 environments, 1.6M steps",
}


def _among_four() -> pd.DataFrame:
    """A row per run. Its score is its last return among four agents, where `blind` and the expert are four too."""
    runs = evaluated("four-agents", "*").assign(task="team")
    ends = runs.groupby("arm").return_among_4.mean()
    return runs.assign(score=(runs.return_among_4 - ends[FLOOR]) / (ends[EXPERT] - ends[FLOOR]))


def side_studies() -> str:
    three = scores("four-agents")
    studies = {f"`{name}`: {what}": scores(name) for name, what in STUDIES.items()}
    studies["`four-agents`: `team`'s final, among three"] = three.assign(score=three.final_normalised)
    studies["the same agents, among four"] = _among_four()
    rows = [
        [
            name,
            *runs.groupby("arm").score.mean()[list(ARMS)].map("{:z.2f}".format),
            *(lead(runs, "vad", other) for other in (REFERENCE, "recon")),
        ]
        for name, runs in studies.items()
    ]
    return table(["Study", *(f"`{arm}`" for arm in ARMS), "`vad` − `pixel`", "`vad` − `recon`"], rows)


def built_in() -> str:
    runs = pd.concat([scores("suite"), scores("tracker")])
    tasks = [task for task in TASKS if task in set(scores("tracker").task)]
    row = [lead(runs[runs.task == task], "vad-tracker", "vad") for task in tasks]
    return table(["Score", *(f"`{task}`" for task in tasks)], [["`vad-tracker` − `vad`", *row]])


TABLES = (side_studies, built_in)
