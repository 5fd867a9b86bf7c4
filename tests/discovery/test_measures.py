import numpy as np
import pandas as pd
import pytest
from scipy.stats import pearsonr

from marl_vad.discovery.measures.agency import agency
from marl_vad.discovery.measures.mirror import mirror_scores, shared_moments, shuffled_top_mean, top_mean
from marl_vad.discovery.measures.paths import path_measures
from marl_vad.discovery.measures.probes import best_slot_accuracy, generalisation, hits, majority_accuracy
from marl_vad.discovery.measures.segmentation import foreground_ari, match_slots, nearest_slots


def frames(*rows):
    return np.array(rows)[:, None, None]


def test_ari_ignores_the_background_and_names_but_not_a_swap_of_slots():
    truth, real = frames([0, 0, 1, 1, -1], [0, 0, 1, 1, -1]), np.ones((2, 1), bool)
    assert foreground_ari(truth, frames([3, 3, 2, 2, 3], [3, 3, 2, 2, 0]), real) == 1
    swapped = frames([3, 3, 2, 2, 3], [2, 2, 3, 3, 0])
    assert foreground_ari(truth, swapped, real) == pytest.approx(-1 / 6)  # (4 - 36/7) / (12 - 36/7)
    assert foreground_ari(truth, swapped, np.array([[True], [False]])) == 1


def test_a_slot_is_matched_to_one_thing_at_most():
    assert match_slots(frames([0, 0, 1, 2, -1]), frames([2, 2, 2, 0, 1]), 3, 3).tolist() == [[[2, -1, 0]]]


def test_a_pixel_of_a_thing_goes_to_the_nearest_slot_with_y_upward():
    truth, corners = np.array([[[[0, -1], [0, 1]]]]), np.array([[[[0.9, -0.9], [-0.9, -0.9], [-0.9, 0.9]]]])
    assert nearest_slots(truth, corners).tolist() == [[[[2, -1], [1, 0]]]]


def test_agency_is_zero_for_one_action_held_and_the_gain_of_changing_it_otherwise():
    held, changed = [[0.0, -3.0]] * 4, [[0.0, -3.0], [-2.0, 0.0]] * 2
    counted = np.array([[True, True, True]] * 3 + [[True, True, False]])
    assert agency(np.stack([held, changed, changed], 1), counted) == pytest.approx([0, 1, np.nan], nan_ok=True)


def test_the_thesis_protocol_rewards_noise_and_the_strict_one_does_not():
    rng = np.random.default_rng(0)
    labels, counted = rng.integers(0, 5, (20, 200)), np.ones((20, 200), bool)
    noise = rng.normal(size=(20, 200, 6, 60))
    assert best_slot_accuracy(noise, labels, counted) == pytest.approx(1 - 0.8**6, abs=0.04)
    assert hits(noise[:, :, 0], labels, counted).mean() == pytest.approx(0.2, abs=0.03)
    assert hits(np.eye(5)[labels], labels, counted).all()


def test_probes_and_the_majority_are_fitted_on_other_episodes_than_they_are_scored_on():
    labels, counted = np.array([[0, 0, 1, 1], [0, 1, 1, 0]] * 10), np.ones((20, 4), bool)
    flipped_later = (labels ^ np.array([0, 0, 1, 1]))[..., None]
    assert not hits(flipped_later, labels, counted).any()
    assert majority_accuracy(labels, counted) == 0.25


def test_the_four_measures_give_the_thesis_own_figures():
    def measures(*rows):
        return generalisation(pd.DataFrame(rows, columns=["model", "condition", "agent", "accuracy"]))

    grid = measures(
        *[
            (m, c, 1, a)
            for m, *pair in (("vad", 93, 79), ("savi", 80, 46))
            for c, a in zip(("familiar", "novel"), pair, strict=True)
        ]
    )
    assert grid.performance_drop.to_dict() == pytest.approx({"vad": 0.151, "savi": 0.425}, abs=1e-3)  # table 4.1
    assert grid.generalisation_advantage["vad"] == 33
    assert grid.relative_improvement["vad"] == pytest.approx(0.425 / 0.1505, abs=0.01)
    both = [("vad", condition, agent, 79 + 2 * agent) for condition in ("familiar", "novel") for agent in (1, 2)]
    assert measures(*both, ("vad", "novel", 3, 76)).novel_agent_gap["vad"] == pytest.approx(-0.073, abs=1e-3)  # 4.4


def test_a_mirror_score_is_the_mean_absolute_correlation_and_shuffling_removes_it():
    rng = np.random.default_rng(0)
    moments = rng.normal(size=(1, 400, 1, 6)) * np.array([1, -1, 1])[:, None] + 0.5 * rng.normal(size=(1, 400, 3, 6))
    moments[..., 5] = 2.0
    one = moments[0, :, :, 0].T
    expected = np.mean([abs(pearsonr(one[i], one[k])[0]) for i, k in ((0, 1), (0, 2), (1, 2))])
    assert mirror_scores(moments)[0, [0, 5]] == pytest.approx([expected, 0])
    assert top_mean(mirror_scores(moments)) == pytest.approx(0.8, abs=0.03)
    assert shuffled_top_mean(moments) < 0.06


def test_mirror_moments_are_shared_and_balanced():
    actions = np.array([[0, 0], [0, 1], [1, 1], [0, 0], [1, 1]])[:, None]
    features = np.arange(5.0)[:, None, None, None] * np.ones((5, 1, 2, 1))
    moments = shared_moments(features, actions, np.array([1, 1, 1, 1, 0], bool)[:, None], 2)
    assert moments.shape == (2, 1, 2, 1) and moments[0, 0, 0] in (0, 3) and moments[1, 0, 0] == 2


def test_path_measures_stop_at_the_goal():
    peaked, still = [[0, 0], [3, 4], [6, 0], [9, 9]], [[0, 0]] * 4
    measures = path_measures(np.stack([peaked, still], 1).astype(float), np.array([[6.0, 0.0]] * 2))
    assert {name: x.tolist() for name, x in measures.items()} == {
        "straightness": [0.6, 0],
        "height": [4, 0],
        "progress": [1, 0],
    }
