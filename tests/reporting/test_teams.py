"""The tools, where several agents are under test."""

import shutil

import imageio.v3 as iio
import jax
import numpy as np
import pandas as pd
import pytest

import marl_vad
from marl_vad.cli.main import main
from marl_vad.reporting import probing
from marl_vad.reporting.diagnose import diagnose
from marl_vad.reporting.watch import write_gif
from marl_vad.storage.pretrained import pretrained_encoder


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
    shares = [scores[f"gradient_share_{term}"] for term in ("ppo", "elbo", "recon")]
    assert min(shares) > 0 and sum(shares) == pytest.approx(1)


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


def test_a_run_beside_itself_plays_as_it_does_alone_and_each_side_of_a_cross_acts_by_its_own_weights(path):
    run, stuck = marl_vad.TrainedRun(path), marl_vad.TrainedRun(path)
    stuck.params["policy"]["heads"]["actor_out"]["bias"] = 99 * np.eye(5, dtype=np.float32)[3]
    alone, same, crossed = (own.evaluation.actions for own in (run, run.beside(run), run.beside(stuck)))
    np.testing.assert_array_equal(alone, same)
    assert (crossed[1] == 3).all() and (crossed[0][0] == alone[0][0]).all() and (crossed[0] != 3).any()
    with pytest.raises(marl_vad.UsageError, match="one task.*num_agents"):
        run.beside(marl_vad.TrainedRun(path, num_agents=3))


def test_eval_draws_a_background_that_the_run_never_saw(path, tmp_path):
    iio.imwrite(tmp_path / "wall.png", np.full((8, 8, 3), (10, 20, 30), np.uint8))
    trainer = marl_vad.TrainedRun(path, background={"images": str(tmp_path / "wall.png")}).trainer
    frames = jax.jit(
        lambda keys: trainer.rollout.observe(trainer.team["agent_0"], trainer.rollout.reset(keys))[1].observation
    )
    pixels = marl_vad.as_images(frames(jax.random.split(jax.random.key(0), 1))).reshape(-1, 3)
    assert np.median(255 * pixels, 0) == pytest.approx([10, 20, 30])


def test_probe_finds_nothing_in_nothing_and_reports_again_from_what_it_stored(path, tmp_path, monkeypatch, capsys):
    copy = shutil.copytree(path, tmp_path / "seed_0")
    monkeypatch.setattr(marl_vad.LaunchConfig, "adopt", lambda self: None)
    monkeypatch.setattr(probing, "EPISODES", 96)
    assert main(["probe", str(copy)]) == 0
    found = pd.read_csv(copy / "report/probes.csv").set_index(["target", "agent", "reads"]).value
    assert -0.1 < found["nearest_agent", "none", "nothing"] <= 0 < found["nearest_agent", "trained", "features"]
    shutil.rmtree(copy / "checkpoints")
    page = capsys.readouterr().out
    assert main(["probe", str(copy)]) == 0 and capsys.readouterr().out == page


def test_a_new_agent_starts_from_its_encoder(path, smoke):
    config = smoke("pixel", task="partners", init_from=str(path))
    assert config.encoder == marl_vad.TrainedRun(path).config.encoder
    jax.tree.map(
        np.testing.assert_array_equal, pretrained_encoder(config).params, marl_vad.TrainedRun(path).params["encoder"]
    )
