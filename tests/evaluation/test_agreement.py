from itertools import permutations

import numpy as np
import pandas as pd
import pytest

from marl_vad import load_results
from marl_vad.evaluation.agreement import agreement
from marl_vad.evaluation.scores import run_scores, scale_ends


def runs(scores, normalised=np.nan):
    """From a row per seed and a column per arm."""
    rows = [(str(arm), seed, score) for (seed, arm), score in np.ndenumerate(np.array(scores, float))]
    return pd.DataFrame(rows, columns=["arm", "seed", "score"]).assign(task="a", final_normalised=normalised)


@pytest.mark.parametrize(("level", "agrees"), [(5.0, True), (5.2, False), (-7.2, False)])
def test_a_seed_is_held_against_itself_within_the_spread_that_luck_leaves(level, agrees):
    """The other arm shows the luck, -10, 0 and 10. That leaves 1, 0, -1 or so: s = 1, and tables give t = 4.303."""
    verdicts = agreement(runs([[level - 8]]), runs([[-9, -10], [0, 0], [9, 10]]))
    assert verdicts.tolerance[0] == pytest.approx(4.303 * 2**0.5, abs=1e-3)
    assert verdicts.agrees[0] == agrees


def test_false_alarms_are_as_rare_as_is_claimed():
    """On another processor each seed keeps its luck, and draws its course anew."""
    rng, alarms = np.random.default_rng(0), []
    for _ in range(300):
        luck, spread = rng.normal(0, 0.5, (10, 1)), np.array([0.15, 0.2, 0.5, 0.15, 0.2, 0.9])
        published, new = (luck + rng.normal(0, spread, (10, 6)) for _ in range(2))
        alarms.append(not agreement(runs(new[:3, :3]), runs(published)).agrees.all())
    assert 0 < np.mean(alarms) < 0.06


def test_published_arms_are_told_from_others_that_score_015_apart_and_not_from_their_like():
    results = load_results("suite-1/partners")
    published = run_scores(results, scale_ends(results))
    means, first = published.groupby("arm").score.mean(), published[published.seed < 3]

    def agrees(arm, runs_of, shift=0.0):
        new = first[first.arm.isin(sorted({"blind", "pixel", "vad"} - {arm})[:2])]
        stand_in = first[first.arm == runs_of]
        return agreement(
            pd.concat([new, stand_in.assign(arm=arm, score=stand_in.score + shift)]), published
        ).agrees.all()

    steady = ["blind", "pixel", "vad", "recon", "vad-mirror", "state"]
    apart = [(arm, other) for arm in steady for other in means.index if abs(means[arm] - means[other]) >= 0.15]
    assert len(apart) > 60 and not any(agrees(*pair) for pair in apart)
    assert not any(agrees(arm, arm, shift) for arm in steady for shift in (-0.15, 0.15))
    assert all(agrees(*pair) for pair in permutations(["vad", "recon", "savi", "vad-self"], 2))
