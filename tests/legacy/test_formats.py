"""Stored runs of earlier formats. Their scores and the ends of their curves are the releases' own."""

import functools
import json
import shutil

import jax
import numpy as np
import pandas as pd
import pytest

import marl_vad
from marl_vad.agents.agent import Inputs, rows
from marl_vad.config.parts import ENCODERS
from marl_vad.config.settings import differences, merge
from marl_vad.reporting.watch import write_gif
from marl_vad.storage.folder import RunFolder

GAMES = ("partners", "overcooked", "spread")
AS_STORED = {
    ("MAPPO", "state"): [-2.0722, -1.9373, -1.1497, -1.4204, -1.7623],
    ("MAPPO", "vad"): [-2.0008, -1.9795, -1.1264, -1.5662, -1.6419],
    ("VDN", "state"): [-0.6835, -0.7033, -0.7265, -0.8130, -0.6918],
    ("VDN", "vad"): [-0.7444, -0.7341, -0.8349, -0.6355, -0.5452],
}
"""Agent 0's log-probabilities or Q-values in one state, from the networks of the release that stored the runs."""


def copied(root, tmp_path, name):
    return next(shutil.copytree(root / "tests/fixtures/format_2" / name, tmp_path / name).glob("*/seed_0"))


def test_every_stored_run_upgrades_to_exactly_the_settings_of_its_parts(root):
    files = [*root.glob("tests/fixtures/**/config.toml"), *root.glob("results/suite*/**/config.toml")]
    folders = [RunFolder(file.parent) for file in files if "discover" not in file.parts]
    assert len(folders) >= 17
    for folder in folders:
        config = marl_vad.load_study(config=folder.path / "config.toml").runs[0]
        assert config == folder.config() and differences(folder.settings(), config.model_dump(mode="json")) == {}


@pytest.mark.parametrize("name", GAMES)
def test_a_run_of_format_2_scores_as_it_did_and_ends_as_it_would_have(root, tmp_path, train, monkeypatch, name):
    for alias in ENCODERS.aliases:  # whatever these names come to mean
        monkeypatch.setitem(ENCODERS.aliases, alias, "keypoints")
    path = copied(root, tmp_path, name)
    scores = json.loads((tmp_path / name / "scores.json").read_text())
    assert marl_vad.TrainedRun(path).scores() == pytest.approx(scores, rel=2e-3, abs=2e-3)
    train(path, marl_vad.load_study(config=path / "config.toml").runs[0])
    ours, theirs = (pd.read_csv(file) for file in (path / "eval.csv", tmp_path / name / "finished.csv"))
    assert ours.env_steps.tolist() == theirs.env_steps.tolist()
    drift = 1.0 if name == "spread" else 0.3  # of rounding, which VDN's greedy choices make more of
    assert ours.return_mean.tolist() == pytest.approx(theirs.return_mean.tolist(), abs=drift)
    assert RunFolder(path).finished() and not [file for file in (path / "checkpoints").iterdir() if file.is_dir()]


def test_so_does_one_on_video(root, tmp_path):
    from marl_vad.discovery.config import load_discovery
    from marl_vad.discovery.training import make_video_trainer
    from marl_vad.launch.job import Job
    from marl_vad.launch.worker import run_job

    path = copied(root, tmp_path, "discover")
    assert run_job(Job(load_discovery(path / "config.toml").runs, path, factory=make_video_trainer)) == {}
    pd.testing.assert_frame_equal(*map(pd.read_csv, (path / "eval.csv", tmp_path / "discover/finished.csv")), rtol=0.01)


def test_a_run_on_video_keeps_the_options_of_its_release(root):
    from marl_vad.discovery.config import DiscoveryConfig
    from marl_vad.discovery.network import make_video_model
    from marl_vad.discovery.training import first_params

    stored = RunFolder(root / "tests/fixtures/format_1/discover/vad/seed_0").config(DiscoveryConfig).model_dump()
    options = {"goals": True, "horizon": 2, "context": "sum", "decoder": {"kind": "cells"}}
    encoder = {"kind": "slots", "cnn": "cells", "grouping": "learned"}
    model = make_video_model(DiscoveryConfig.open(merge(stored, options, {"encoder": encoder})))
    params = jax.eval_shape(lambda: first_params(model, np.uint32(0)))
    assert params.keys() == {"encoder", "context", "loss", "goals", "foresight"} and "attention" in params["encoder"]
    see = functools.partial(model.apply, previous=None, places=None, method="see")
    assert jax.eval_shape(see, {"params": params}, np.zeros((3, 2, 64, 64, 3), np.uint8))[1].shape[-1] == 48 + 6


@pytest.mark.parametrize("arm", ["state", "vad"])
@pytest.mark.parametrize("name", ["MAPPO", "VDN"])
def test_a_half_finished_run_of_format_1_plays_as_it_did_and_resumes(root, tmp_path, train, name, arm):
    path = shutil.copytree(root / "tests/fixtures/format_1" / name.lower() / arm, tmp_path / arm) / "seed_0"
    before, run = pd.read_csv(path / "eval.csv"), marl_vad.TrainedRun(path)
    group = run.trainer.team["agent_0"]

    def outputs():
        records = rows(group.record(run.trainer.task.reset(jax.random.key(0))), (None, None))
        seen = records if group.display is None else group.display(records, 3)
        network = group.network.bind({"params": run.trainer.acting(run.state)["agent_0"]})
        return network(network.start(rows(seen, 0), (1, 1)), Inputs(seen), None)[1].outputs

    found = jax.jit(lambda: outputs().policy.logits if name == "MAPPO" else outputs().q)()
    assert run.env_steps == 832 and found.ravel().tolist() == pytest.approx(AS_STORED[name, arm], abs=2e-4)
    assert -60 < run.scores()["return_mean"] < -15
    if arm == "vad":
        write_gif(run, tmp_path / "episode.gif")
        assert (tmp_path / "episode.gif").read_bytes().startswith(b"GIF")

    assert train(tmp_path, *marl_vad.load_study(config=path / "config.toml").runs) == path
    after = pd.read_csv(path / "eval.csv")
    assert after.env_steps.iloc[-1] == 1664 and after.env_steps.is_unique
    pd.testing.assert_frame_equal(after[after.env_steps <= 832][before.columns], before[before.env_steps <= 832])
    assert marl_vad.write_report([tmp_path]).summary[["algorithm", "arm"]].values.tolist() == [[name.lower(), arm]]
