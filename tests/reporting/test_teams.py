"""The tools, where several agents are under test."""

import imageio.v3 as iio
import numpy as np
import pytest

import marl_vad
from marl_vad.reporting.diagnose import diagnose
from marl_vad.reporting.watch import write_gif


@pytest.fixture(scope="module")
def path(smoke, train, tmp_path_factory):
    team = {"num_agents": 2, "pixel_agents": [0, 1], "share_parameters": True, "policy": {"memory": "gru"}}
    small = {"render": {"camera": "agent", "size": 32}, "episode_length": 4, "total_steps": 32, "eval_episodes": 8}
    return train(tmp_path_factory.mktemp("team"), smoke("vad", **team, **small))


def test_eval_scores_the_slots_of_all_in_their_own_frames(path):
    run = marl_vad.TrainedRun(path, with_loss=True)
    scores, each = run.scores() | diagnose(run), [run._slot_scores(agent)["things_tracked"] for agent in (0, 1)]
    assert each[0] != each[1] and scores["things_tracked"] == pytest.approx(np.mean(each))
    assert scores["gradient_ratio"] > 0 and {"return_agent_1", "aux_kl"} <= scores.keys()


def test_a_team_that_is_all_under_test_grows_on_pixels(path):
    run = marl_vad.TrainedRun(path, num_agents=3)
    assert run.trainer.team["agent_0"].agents == (0, 1, 2)
    assert np.isfinite(run.trainer.evaluate(run.state)["return_agent_2"]).all()


def test_watch_shows_the_view_of_any_of_them(path, tmp_path):
    run = marl_vad.TrainedRun(path)
    for agent in (0, 1):
        write_gif(run, tmp_path / f"{agent}.gif", agent=agent)
    one, other = (iio.imread(tmp_path / f"{agent}.gif") for agent in (0, 1))
    assert one.shape == other.shape and len(one) == 5 and (one != other).any()
    with pytest.raises(marl_vad.UsageError, match="under test: 0, 1"):
        write_gif(run, tmp_path / "2.gif", agent=2)
