import itertools

import numpy as np
import pytest

from marl_vad import observer
from marl_vad.observer import ROOMS, THEORIES, Trial

EXAMPLE = Trial(facing="right", move="right", other="up1", loot="right1", closed="up right down")


def observation(theory, faced, walled, there):
    """The appendix's tables, as the one value of o that has probability 1."""
    unobserved = {"LS": walled or not faced, "PR": walled, "XV": not faced, "AK": False}[theory]
    return -1 if unobserved else int(there)


@pytest.mark.parametrize("theory", THEORIES)
def test_beliefs_are_bayes_rule_on_the_appendixs_tables(theory):
    for facing, closed in {(trial.facing, trial.closed) for trial in observer.all_trials()}:
        walls = [direction + "2" for direction in closed]
        views = {
            truth: [observation(theory, room.startswith(facing), room in walls, room == truth) for room in ROOMS]
            for truth in ROOMS
        }
        for truth in ROOMS:
            likelihood = np.array([views[guess] == views[truth] for guess in ROOMS])
            found = observer.belief(observer.seen_rooms(theory, facing, closed), truth)
            np.testing.assert_allclose(found, likelihood / likelihood.sum())


def test_the_worked_example():
    seen = observer.seen_rooms("LS", "right", EXAMPLE.closed)
    other, loot = observer.belief(seen, "up1"), observer.belief(seen, "right1")
    assert observer.cop_utility(other) == pytest.approx([0.4, 0.2, 0.4])
    assert observer.robber_utility(other, loot) == pytest.approx([1.44, 2.8, 1.44])
    assert observer.p_cop("LS", EXAMPLE) == pytest.approx(0.2886, abs=5e-5)
    assert observer.p_cop("LS", EXAMPLE, prior=0.75) == pytest.approx(0.6 / (0.6 + 2.8 / 5.68))
    cop, robber = 1 / (1 + 2 * np.exp(0.2 / 2)), 1 / (1 + 2 * np.exp(-1.36 / 2))
    assert observer.p_cop("LS", EXAMPLE, temperature=2) == pytest.approx(cop / (cop + robber))


def test_an_agent_that_knows_all_gives_itself_away():
    assert observer.p_cop("AK", Trial("up", "down", other="down1", loot="up1")) == 1
    assert observer.p_cop("AK", Trial("up", "up", other="down1", loot="up1")) == 0


def test_responses():
    assert observer.respond(0.5, sigma=3) == pytest.approx([0.25, 0.25, 0.5])
    assert observer.respond(1.0, lapse=0.3) == pytest.approx([0.8, 0.1, 0.1])
    doubt = (2 - 0.75 * np.log2(3)) ** 2  # the entropy of 1 in 4, squared
    assert observer.respond(0.25, sigma=2) == pytest.approx(np.array([0.25, 0.75, doubt]) / (1 + doubt))


@pytest.mark.parametrize("temperature", [None, 1e-6])
def test_every_trial_has_a_posterior(temperature):
    trials = observer.all_trials()
    assert len(set(trials)) == 3 * 3 * 6 * 6 * 8
    assert all(0 <= observer.p_cop(*pair, temperature) <= 1 for pair in itertools.product(THEORIES, trials[::7]))


def test_unknown_names_are_refused():
    with pytest.raises(ValueError, match="closed: 'left'"):
        Trial("up", "up", "up1", "up1", ["left"])
    with pytest.raises(ValueError, match="theory"):
        observer.p_cop("ls2", EXAMPLE)
