"""The tables of the suite's results, in the README, docs/leaderboard.md and docs/mirror.md."""

from functools import cache
from itertools import combinations

import pandas as pd
from published import RESULTS, curves
from scipy import stats

from marl_vad.config.arms import ARMS
from marl_vad.config.suite import EXPERT, FLOOR, TASKS, TUNING_TASKS
from marl_vad.evaluation.intervals import mean_interval
from marl_vad.evaluation.scores import (
    ALL,
    FAVOURS_COPYING,
    by_seed,
    leaderboard,
    leads,
    normalised,
    run_returns,
    scale_ends,
)
from marl_vad.reporting.leaderboard import returns_of
from marl_vad.reporting.wording import bracketed, interval, table
from marl_vad.storage.protocol import read_entries
from marl_vad.storage.published import SUITE

MIRROR, REFERENCES = "vad-mirror", ["state", "state-imitator"]
ORDER_LEVEL = 0.005
IS = {
    "state-imitator": "reads the true state, and copies the others' true actions (privileged)",
    "state": "reads the true state",
    MIRROR: "pixels, with reconstruction, and copying by inferred goals",
    "bco": "as `vad-mirror`, with a supervised inverse model in the latent action's place",
    "vad": "pixels, with L_VAD",
    "recon": "pixels, with reconstruction",
    "savi": "pixels, predicting the next frame",
    "pixel": "pixels, with no loss",
    "keypoints": "pixels, with no loss, through spatial softmaxes in place of slots",
    "cnn": "pixels, with no loss, through a plain CNN in place of slots",
    "spr": "pixels, predicting its own future slots (SPR)",
    "curl": "pixels, matching two shifts of a frame (CURL)",
    "inverse": "pixels, predicting its own actions",
    "reward": "pixels, predicting rewards",
    "drq": "pixels, giving shifts of a frame one policy and value (DrQ)",
    "spr-keypoints": "`spr`, on the encoder of `keypoints`",
    "curl-keypoints": "`curl`, on the encoder of `keypoints`",
    "drq-keypoints": "`drq`, on the encoder of `keypoints`",
    "vad-self": "pixels, with L_VAD, whose latent actions are tied to its own",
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


@cache
def published_returns() -> pd.DataFrame:
    return returns_of(read_entries([SUITE]).runs)


@cache
def runs() -> pd.DataFrame:
    """A row per published run, with its scores."""
    return normalised(published_returns(), scale_ends(published_returns()))


@cache
def ablated() -> pd.DataFrame:
    return normalised(returns_of(read_entries([RESULTS / "mirror-ablations"]).runs), scale_ends(published_returns()))


@cache
def board() -> pd.DataFrame:
    rows = leaderboard(runs(), dict.fromkeys(runs().arm, "recon"))
    return rows[~rows.arm.isin([FLOOR, EXPERT])]


def means() -> pd.DataFrame:
    """Scores, with a row per task and a column per arm, the best first."""
    return board().pivot(index="task", columns="arm", values="score").loc[list(TASKS), board().arm.unique()]


def lead(arm: str, other: str, *tasks: str, column: str = "score") -> str:
    both = pd.concat([runs(), ablated()])
    part = both[both.task.isin(tasks or TASKS)]
    return bracketed(mean_interval(leads(part.assign(score=part[column]), arm, other)), "+z.2f")


def suite_headline() -> str:
    rows = [
        [f"`{row.arm}`", IS[row.arm], interval(row, "score"), f"{row[f'score_without_{FAVOURS_COPYING}']:z.2f}"]
        + ["–" if row.arm == "recon" else lead(row.arm, "recon")]
        for _, row in board()[board().task == ALL].iterrows()
    ]
    return table(["Arm", "Is", "Suite score", f"Without `{FAVOURS_COPYING}`", "Lead over `recon`"], rows)


def suite_scores() -> str:
    rows = [[f"`{arm}`", *(f"{score:z.2f}" for score in scores)] for arm, scores in means().items()]
    return table(["Arm", *(f"`{task}`" for task in TASKS)], rows)


def suite_leads() -> str:
    room, pairs = means()[REFERENCES].max(axis=1) - means().recon, [("recon", "pixel"), ("vad", "recon")]
    rows = [[f"`{task}`", *(lead(*pair, task) for pair in pairs), f"{room[task]:z.2f}"] for task in TASKS]
    return table(["Task", *("`{}` − `{}`".format(*pair) for pair in pairs), "Room above `recon`"], rows)


def suite_orders() -> str:
    """The pairs of pixel arms in which each is ahead on some task, gathered by the one with the lower suite score."""
    rivals: dict[tuple[str, str, str], list[str]] = {}
    for other, arm in combinations([arm for arm in means() if ARMS[arm]["agent"]["observes"] == "pixels"], 2):
        differences = (by_seed(runs(), arm) - by_seed(runs(), other))[list(TASKS)]
        clear = differences.mean()[stats.ttest_1samp(differences, 0).pvalue < ORDER_LEVEL]
        if (clear > 0).any() and (clear < 0).any():
            rivals.setdefault((arm, clear.idxmax(), clear.idxmin()), []).append(f"`{other}`")
    rows = [[f"`{arm}`", ", ".join(others), won, lost] for (arm, won, lost), others in sorted(rivals.items())]
    return table(["Arm", "Against", "Leads most on", "Trails most on"], rows) if rows else "No published pair does."


def suite_mappo() -> str:
    """The best four losses on `spread` under each algorithm, on the suite's scale."""
    central = normalised(run_returns(curves("spread-mappo").assign(task="spread")), scale_ends(published_returns()))
    both = {"IPPO": runs()[runs().task == "spread"], "MAPPO": central}

    def cells(own: pd.DataFrame, arm: str) -> list[str]:
        ahead = "–" if arm == "recon" else bracketed(mean_interval(leads(own, arm, "recon")), "+z.3f")
        return [f"{own.score[own.arm == arm].mean():z.3f}", ahead]

    arms = [arm for arm in means() if arm in set(central.arm)]
    rows = [[f"`{arm}`", *(cell for own in both.values() for cell in cells(own, arm))] for arm in arms]
    return table(["Arm", *(title for name in both for title in (name, "Lead over `recon`"))], rows)


def mirror_leads() -> str:
    held_out = [task for task in TASKS if task not in TUNING_TASKS]
    groups = {"all eight": list(TASKS), "the four held out": held_out} | {f"`{task}`": [task] for task in TASKS}
    rows = [
        [name, *(lead(MIRROR, other, *tasks) for other in ("recon", "vad", "bco", "state"))]
        + [lead(MIRROR, "recon", *tasks, column="final_normalised")]
        for name, tasks in groups.items()
    ]
    others = [f"Over `{other}`" for other in ("vad", "bco", "state")]
    return table(["Tasks", "Lead over `recon`", *others, "Over `recon`, at the end"], rows)


def mirror_ablations() -> str:
    tasks = "textured", "sparse"
    rows = [[name, *(lead(arm, MIRROR, task) for task in tasks)] for arm, name in ABLATIONS.items()]
    return table(["Change", *(f"`{task}`" for task in tasks)], rows)


def mirror_harm() -> str:
    rows = [[name, *(lead(arm, other, "overcooked") for other in (MIRROR, "recon"))] for arm, name in SUSPECTS.items()]
    return table(["Change, on `overcooked`", f"Lead over `{MIRROR}`", "Over `recon`"], rows)


TABLES = (
    suite_headline,
    suite_scores,
    suite_leads,
    suite_orders,
    suite_mappo,
    mirror_leads,
    mirror_ablations,
    mirror_harm,
)
