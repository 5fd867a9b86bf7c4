from types import SimpleNamespace

import jax.numpy as jnp
import numpy as np
import pytest

from marl_vad import VDN, estimate_advantages
from marl_vad.agents.heads import QValues
from marl_vad.algorithms.q_learning import Replay, Stored
from marl_vad.algorithms.settings import PPOConfig

RAW = {"reward_shift": 0, "reward_scale": 1}


def columns(*rows):
    return [jnp.array(row)[:, None] for row in rows]


@pytest.mark.parametrize(("bootstrap", "over", "target"), [(True, False, 0.9), (False, False, 0.0), (True, True, 0.0)])
def test_only_time_running_out_is_bootstrapped(bootstrap, over, target):
    arrays = columns([0.0], [0.25, 1.0], [False, True], [False, over])
    assert estimate_advantages(*arrays, PPOConfig(gamma=0.9, bootstrap=bootstrap, **RAW)) + 0.25 == pytest.approx(
        target
    )


def test_advantages_by_hand():
    config = PPOConfig(gamma=0.5, gae_lambda=0.5, reward_shift=1, reward_scale=2)
    advantages = estimate_advantages(*columns([0.0, 1], [1.0, 2, 4], [False, False, True], [False] * 3), config)
    np.testing.assert_allclose(advantages[:, 0], [(2 + 1 - 1) + 0.25 * 4, 4 + 2 - 2])


def test_nothing_crosses_from_one_episode_to_the_one_before():
    ends = [False, True, False, False]
    arrays = columns([1.0, 0, 100], [0.0, 7, 0, 10], ends, ends)
    advantages = estimate_advantages(*arrays, PPOConfig(gamma=0.5, gae_lambda=1, **RAW))
    np.testing.assert_allclose(advantages[:, 0], [1, 0, 105])


@pytest.mark.parametrize(("over", "expected"), [(False, [8.75, 22]), (True, [3.75, 2])])
def test_vdns_targets_by_hand(over, expected):
    """The online values choose actions 0 and 1 at step 1, and 1 and 0 at step 2. The target's judge them 9 and 40.

    G1 = 2 + 40/2, or 2 if the game is over; G0 = 1 + (9/2 + G1/2)/2.
    """
    online = columns([[0, 0], [5, 1], [1, 5.0]], [[0, 0], [1, 5], [5, 1.0]])
    target = columns([[3, 3], [4, 90], [90, 10.0]], [[3, 3], [90, 5], [30, 90.0]])
    rewards, *flags = columns([1.0, 2], [False, False, True], [False, False, over])
    replay = Replay(SimpleNamespace(team=[SimpleNamespace(name="both")]), VDN.mix, 1, 1, 1, 0.5, 1)
    outputs = ({"both": QValues(jnp.stack(own, 2), None)} for own in (online, target))
    targets = replay.targets(*outputs, Stored(None, None, None, rewards[..., None], None, *flags), PPOConfig(gamma=0.5))
    np.testing.assert_allclose(targets[:, 0], expected)
