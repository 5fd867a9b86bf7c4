"""The tables of the suite's results, in the README, docs/leaderboard.md and docs/mirror.md."""

from functools import cache

import pandas as pd
from published import lead, scores

from marl_vad.config.suite import EXPERT, FAVOURS_COPYING, FLOOR, TASKS, TUNING_TASKS
from marl_vad.evaluation.intervals import mean_interval
from marl_vad.evaluation.scores import by_seed
from marl_vad.reporting.wording import bracketed, table

MIRROR = "vad-mirror"
HEADLINE = {
    "state": "reads the true state",
    MIRROR: "pixels, with reconstruction, and copying by inferred goals",
    "bco": "as `vad-mirror`, with a supervised inverse model in the latent action's place",
    "recon": "pixels, with reconstruction",
    "vad": "pixels, with L_VAD",
    "curl-keypoints": "pixels, with CURL, through spatial softmaxes in place of slots",
    "cnn": "pixels, with no loss, through a plain CNN in place of slots",
    "pixel": "pixels, with no loss",
}
ABLATIONS = {
    "no-copying": "no `copying_error`",
    "no-fading": "copying and `jitter` never fade",
    "no-lasting-goal": "a goal lasts one step",
    "no-jitter": "no `jitter`",
    "no-recon": "no `recon` or `cells`",
    "bco": "no latent action or `jitter`: `bco`",
}
SUSPECTS = {"no-copying": "no `copying_error`", "slower-encoder": "`recon`'s encoder rate and loss weight"}


def on(*tasks: str) -> pd.DataFrame:
    """The scores of the suite's runs and of the ablations."""
    runs = pd.concat([scores("suite"), scores("mirror-ablations")])
    return runs[runs.task.isin(tasks)]


@cache
def means() -> pd.DataFrame:
    """Scores, with a row per task and a column per arm, the best first."""
    own = scores("suite").pivot_table("score", "task", "arm").loc[list(TASKS)].drop(columns=[FLOOR, EXPERT])
    return own[own.mean().sort_values(ascending=False).index]


def suite_headline() -> str:
    runs = scores("suite")
    rows = [
        [f"`{arm}`", what, bracketed(mean_interval(by_seed(runs, arm).to_numpy()), "z.2f")]
        + [f"{means()[arm].drop(FAVOURS_COPYING).mean():z.2f}", lead(runs, arm, "recon")]
        for arm, what in HEADLINE.items()
    ]
    return table(["Arm", "Is", "Suite score", f"Without `{FAVOURS_COPYING}`", "Minus `recon`'s"], rows)


def suite_scores() -> str:
    rows = [[f"`{arm}`", *(f"{score:z.2f}" for score in (own.mean(), *own))] for arm, own in means().items()]
    return table(["Arm", "Suite score", *(f"`{task}`" for task in TASKS)], rows)


def suite_leads() -> str:
    room = means()[["state", "state-imitator"]].max(axis=1) - means().recon
    pairs = [("recon", "pixel"), ("vad", "recon")]
    rows = [[f"`{task}`", *(lead(on(task), *pair) for pair in pairs), f"{room[task]:z.2f}"] for task in TASKS]
    return table(["Task", *("`{}` − `{}`".format(*pair) for pair in pairs), "Room above `recon`"], rows)


def suite_mappo() -> str:
    """The best four losses on `spread` under each algorithm, on the suite's scale."""
    both = {"IPPO": on("spread"), "MAPPO": scores("spread-mappo")}

    def cells(own: pd.DataFrame, arm: str) -> list[str]:
        return [f"{own.score[own.arm == arm].mean():z.3f}", lead(own, arm, "recon", style="+z.3f")]

    arms = [arm for arm in means() if arm in set(both["MAPPO"].arm)]
    rows = [[f"`{arm}`", *(cell for own in both.values() for cell in cells(own, arm))] for arm in arms]
    return table(["Arm", *(title for name in both for title in (name, "Lead over `recon`"))], rows)


def mirror_leads() -> str:
    held_out = [task for task in TASKS if task not in TUNING_TASKS]
    groups = {"all eight": list(TASKS), "the four held out": held_out} | {f"`{task}`": [task] for task in TASKS}
    rows = [
        [name, *(lead(on(*tasks), MIRROR, other) for other in ("recon", "vad", "bco", "state"))]
        + [lead(on(*tasks), MIRROR, "recon", "final_normalised")]
        for name, tasks in groups.items()
    ]
    others = [f"Over `{other}`" for other in ("vad", "bco", "state")]
    return table(["Tasks", "Lead over `recon`", *others, "Over `recon`, at the end"], rows)


def mirror_ablations() -> str:
    tasks = "textured", "sparse"
    rows = [[name, *(lead(on(task), arm, MIRROR) for task in tasks)] for arm, name in ABLATIONS.items()]
    return table(["Change", *(f"`{task}`" for task in tasks)], rows)


def mirror_harm() -> str:
    runs = on("overcooked")
    rows = [[name, *(lead(runs, arm, other) for other in (MIRROR, "recon"))] for arm, name in SUSPECTS.items()]
    return table(["Change, on `overcooked`", f"Lead over `{MIRROR}`", "Over `recon`"], rows)


TABLES = (suite_headline, suite_scores, suite_leads, suite_mappo, mirror_leads, mirror_ablations, mirror_harm)
