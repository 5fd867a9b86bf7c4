import numpy as np
import pytest

from marl_vad.evaluation.information import action_information, mutual_information


def test_mutual_information_of_a_small_table():
    # Counts of 2, 1, 0 and 1 in 4, with margins of 3, 1 and 2, 2.
    expected = np.log(4 / 3) / 2 + np.log(2 / 3) / 4 + np.log(2) / 4
    assert mutual_information(np.array([0, 0, 0, 7]), np.array([1, 1, 2, 2])) == pytest.approx(expected)


@pytest.mark.parametrize(("lag", "expected"), [(1, np.log(4)), (0, 0)])
def test_codes_that_copy_the_last_action_are_found_only_with_the_lag(lag, expected):
    rng = np.random.default_rng(0)
    actions = rng.integers(0, 4, (30, 50, 1))
    codes = np.concatenate([rng.integers(0, 4, actions.shape), 3 - np.roll(actions, 1, 0)], -1)
    slots = np.broadcast_to([[5.0, 5.0], [0.0, 0.1]], (31, 50, 2, 2))  # the second slot is on the agent
    found = action_information(codes, slots, np.zeros((31, 50, 1, 2)), actions, lag, reach=0.15)
    assert found["agents_tracked"] == 1
    assert found["action_information"] == pytest.approx(expected, abs=0.02)
    assert found["action_information_shuffled"] < 0.02
