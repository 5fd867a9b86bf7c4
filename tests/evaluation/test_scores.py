import numpy as np
import pandas as pd
import pytest

from marl_vad.evaluation.intervals import interquartile_mean, is_real, mean_interval
from marl_vad.evaluation.scores import gain, leads, run_scores, scale_ends

HALF = 4.302653 / 3**0.5
"""Of the interval of 1, 2 and 3, by the tables' t for two degrees of freedom."""


def curves(**arms):
    """Each arm is a list of seeds, each seed a function of the evaluation's number, 0 to 20."""
    rows = [
        {"task": "a", "arm": arm, "seed": seed, "env_steps": 100 * point, "return_mean": float(curve(point))}
        for arm, seeds in arms.items()
        for seed, curve in enumerate(seeds)
        for point in range(21)
    ]
    return pd.DataFrame(rows)


def flat(*levels):
    return [lambda point, level=level: level for level in levels]


def scored(results):
    return run_scores(results, scale_ends(results))


def test_intervals():
    assert mean_interval(np.array([1.0, 2, 3])) == pytest.approx((2, 2 - HALF, 2 + HALF))
    assert mean_interval(np.array([[0.0, 2], [1, 3], [-7, 13]])) == pytest.approx((2, 2 - HALF, 2 + HALF))
    assert mean_interval(np.array([5.0])) == pytest.approx((5, np.nan, np.nan), nan_ok=True)
    assert mean_interval(np.array([0.8, 0.9, 1])).within(0, 1) == pytest.approx((0.9, 0.9 - HALF / 10, 1))
    assert interquartile_mean(np.array([[-100.0, 0, 1, 2], [3, 4, 5, 100]])).value == 2.5


@pytest.mark.parametrize("seeds", [3, 10])
@pytest.mark.parametrize("estimate", [mean_interval, interquartile_mean])
def test_intervals_cover_where_tasks_share_a_seed_s_luck(estimate, seeds):
    """Tasks lie evenly about 0.5. An interval that took them as independent would cover about 60%."""
    rng = np.random.default_rng(0)
    studies = np.linspace(0.2, 0.8, 8) + rng.normal(0, 0.06, (1000, seeds, 1)) + rng.normal(0, 0.04, (1000, seeds, 8))
    assert 0.93 < np.mean([low <= 0.5 <= high for _, low, high in map(estimate, studies)]) < 0.97


def test_a_difference_that_is_real_alone_need_not_be_among_many():
    """t = 3√3 = 5.2 lies between the tables' 4.303 for 5% and 6.205 for 2.5%."""
    differences = np.array([2.0, 3, 4])
    assert (is_real(differences, 1), is_real(differences, 2), is_real(differences[:1], 1)) == (True, False, False)


def test_a_score_runs_from_blind_s_end_to_the_expert_s_and_is_raw_without_them():
    ramp = [lambda point: point]
    raw = scored(curves(vad=ramp, blind=flat(-10))).iloc[0]
    assert (raw.score, raw.early_return, raw.final_return) == (10.5, 3, 19.5) and np.isnan(raw.final_normalised)
    own = scored(curves(vad=ramp, blind=flat(-9, -11), expert=flat(30))).iloc[0]
    assert (own.score, own.final_normalised) == (20.5 / 40, 29.5 / 40)


def test_leads_and_gains_are_paired_by_seed():
    runs = scored(curves(pixel=flat(-10, -20, -30), vad=flat(-9, -18, -27, 0)))
    assert leads(runs, "vad", "pixel").tolist() == [1, 2, 3]
    found = gain(np.array([-9, -18, -27]), np.array([-10, -20, -30]))
    assert found == pytest.approx((0.1, (2 - HALF) / 20, (2 + HALF) / 20))
