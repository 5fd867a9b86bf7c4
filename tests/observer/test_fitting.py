import numpy as np
import pytest

from marl_vad import observer

TRIALS = observer.all_trials()[::13]


@pytest.mark.parametrize(("theory", "sigma"), [("LS", 0.5), ("PR", 2.0), ("XV", 1.0), ("AK", 3.0)])
def test_the_fit_recovers_what_made_the_responses(theory, sigma):
    counts = observer.simulate_responses(theory, TRIALS, 2000, sigma, lapse=0.1)
    best, *others = observer.fit_responses(TRIALS, counts)
    assert (best.model, len(others)) == (theory, 3)
    assert (best.sigma, best.lapse) == pytest.approx((sigma, 0.1), rel=0.1)


def test_one_stray_response_rules_no_theory_out():
    fits = observer.fit_responses([observer.Trial("up", "up", "up1", "down1")], np.array([[98, 1, 1]]))
    for fit in fits:  # every theory is certain of a cop here
        assert fit.lapse == pytest.approx(0.03, rel=1e-3)
        assert fit.log_likelihood == pytest.approx(98 * np.log(0.98) + 2 * np.log(0.01))
