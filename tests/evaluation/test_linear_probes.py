import numpy as np
import pytest

from marl_vad.evaluation.linear_probes import accuracy, explained

RNG = np.random.default_rng(0)
INPUTS, ALL = RNG.normal(size=(50, 40, 3)), np.ones((50, 40), bool)


def test_r2_is_the_signal_s_share_of_the_variance():
    targets = 5 + 3**0.5 * INPUTS[..., :1] + RNG.normal(size=(50, 40, 1))
    assert explained(INPUTS, targets, ALL) == pytest.approx(0.75, abs=0.04)


def test_a_probe_gains_nothing_by_knowing_the_episode():
    labels = np.tile(np.arange(40) % 2, (50, 1))
    assert accuracy(np.tile(np.eye(40), (50, 1, 1)), labels, ALL) == 0.5
    assert accuracy(labels[..., None] + 0.1 * INPUTS, labels, ALL) == 1


def test_rows_that_do_not_count_are_neither_fitted_nor_scored():
    shown = INPUTS[..., 2] > 0
    assert explained(INPUTS, np.where(shown[..., None], INPUTS[..., :2], 99), shown) > 0.99
