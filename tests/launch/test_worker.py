import errno
import json
import shutil
from pathlib import Path

import imageio.v3 as iio
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from fakes import Counter

from marl_vad import LaunchConfig, TrainedRun, UsageError, load_study
from marl_vad.agents.agent import leading
from marl_vad.algorithms.learner import Auxiliary, Learner
from marl_vad.launch.job import Job
from marl_vad.launch.worker import run_job
from marl_vad.reporting.diagnose import diagnose
from marl_vad.reporting.watch import write_gif
from marl_vad.storage.checkpoints import Checkpoints
from marl_vad.storage.folder import RunFolder
from marl_vad.storage.journal import Journal
from marl_vad.storage.published import shipped_agent

TABLES = ("metrics.csv", "eval.csv")


def record(path):
    return json.loads((path / "run.json").read_text())


def same_tables(one, other):
    return all((one / name).read_bytes() == (other / name).read_bytes() for name in TABLES)


@pytest.fixture(scope="module")
def finished(tmp_path_factory, smoke, train):
    return train(tmp_path_factory.mktemp("vad"), smoke("vad"))


def test_a_run_records_itself(finished):
    stored = record(finished)
    assert (stored["status"], stored["env_steps"], stored["resumed_from"]) == ("finished", 1664, 0)
    assert min(stored["compile_seconds"], stored["train_seconds"], stored["eval_seconds"]) > 0
    assert stored["versions"]["jax"] == jax.__version__
    metrics, evaluations = (pd.read_csv(finished / name) for name in TABLES)
    assert metrics.env_steps.tolist() == evaluations.env_steps.tolist()[1:] == [208 * n for n in range(1, 9)]
    np.testing.assert_allclose(metrics["agent_0/aux_temperature"], 0.1 ** (np.arange(8) / 8), rtol=1e-5)


@pytest.mark.parametrize("stop", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left on device")])
def test_a_resumed_run_writes_the_same_files(finished, tmp_path, smoke, train, monkeypatch, stop):
    job, save = Job((smoke("vad"),), tmp_path), Checkpoints.save

    def save_twice_then_stop(self, env_steps, state):
        if env_steps > 416:
            raise stop
        save(self, env_steps, state)

    with monkeypatch.context() as patch:
        patch.setattr(Checkpoints, "save", save_twice_then_stop)
        if isinstance(stop, OSError):
            assert "No space left" in run_job(job)[job.folders[0].path]
        else:
            pytest.raises(KeyboardInterrupt, run_job, job)
    with (job.folders[0].path / "metrics.csv").open("a") as file:
        file.write("832,-2")  # half a row
    path = train(tmp_path, smoke("vad"))
    assert record(path)["resumed_from"] == 416 and "error" not in record(path)
    assert same_tables(path, finished)


def test_a_seed_repeats_among_others_without_compiling_again(finished, tmp_path, smoke, train, caplog):
    with jax.log_compiles():
        other = train(tmp_path, smoke("vad", seed=1), smoke("vad"))
        assert "Compiling" not in caplog.text
        jax.jit(lambda: jnp.ones(()))()
        assert "Compiling" in caplog.text
    assert same_tables(tmp_path / "vad/seed_0", finished) and not same_tables(other, finished)


def test_a_checkpoint_scores_as_the_log_shows(finished, contents):
    before, scores = contents(finished), TrainedRun(finished).scores()
    for name, logged in pd.read_csv(finished / "eval.csv").iloc[-1].items():
        assert scores[name] == pytest.approx(logged, rel=1e-6)
    assert scores["agents_tracked"] > 0.5 and contents(finished) == before


@pytest.mark.parametrize("arm", ["vad", "vad-self"])
def test_a_run_of_format_1_opens_evaluates_and_resumes(arm, root, tmp_path, train):
    path = shutil.copytree(root / "tests/fixtures/format_1" / arm / "seed_0", tmp_path / arm / "seed_0")
    logged = pd.read_csv(path / "eval.csv", index_col="env_steps").return_mean
    assert TrainedRun(path).scores()["return_mean"] == pytest.approx(logged[832], rel=5e-3)
    train(tmp_path, *load_study(config=path / "config.toml").runs)
    assert (record(path)["status"], record(path)["resumed_from"]) == ("finished", 832)
    resumed = pd.read_csv(path / "eval.csv", index_col="env_steps").return_mean
    assert resumed[logged.index].tolist() == pytest.approx(logged.tolist(), rel=0.02) and resumed.index[-1] == 1664


def test_diagnosis_sets_a_losss_gradient_beside_ppos(finished, monkeypatch):
    def forward(self, params, *rest):
        first, second = jax.flatten_util.ravel_pytree(params["encoder"])[0][:2]
        return first, Auxiliary(-6 * first + 8 * second, {}, None)

    run = TrainedRun(finished)
    assert 0 < diagnose(run)["aux_kl"] < np.log(5)
    monkeypatch.setattr(Learner, "forward", forward)
    monkeypatch.setattr("marl_vad.reporting.diagnose.ppo_loss", lambda config, first, targets: (2 * first, {}))
    run.evaluation = leading(run.evaluation, 1)  # another shape, so that it is traced again
    found = diagnose(run)
    assert (found["gradient_ratio"], found["gradient_cosine"]) == pytest.approx((5, -0.6))


def test_a_checkpoint_plays_among_more_agents(finished):
    run = TrainedRun(finished, num_agents=4)
    assert run.trainer.side(run.play(np.arange(1)), 0).seen.slots.shape == (27, 1, 10, 12)
    assert TrainedRun(shipped_agent(Path("partners")), num_agents=4).config.encoder.num_slots == 9  # a tracker's grow


def test_watch_draws_every_frame(finished, tmp_path):
    write_gif(TrainedRun(finished), tmp_path / "new" / "episode.gif")
    pictures = iio.imread(tmp_path / "new" / "episode.gif")
    assert len(pictures) == 27 and pictures.shape[2] > 2 * pictures.shape[1]


def test_a_damaged_checkpoint_is_named(finished, tmp_path):
    copy = shutil.copytree(finished, tmp_path / "copy")
    (copy / "checkpoints/1664.msgpack.gz").write_text("damaged")
    with pytest.raises(UsageError, match="checkpoint"):
        TrainedRun(copy)


def test_without_its_weights_vad_is_pixel(tmp_path, smoke, train):
    silent = train(tmp_path, smoke("vad", vad={"recon_weight": 0, "elbo_weight": 0}, ppo={"encoder_rate": 2.0}))
    pixel = train(tmp_path, smoke("pixel", ppo={"encoder_rate": 2.0}))
    for name in TABLES:
        np.testing.assert_allclose(pd.read_csv(silent / name).return_mean, pd.read_csv(pixel / name).return_mean)


@pytest.mark.parametrize("path", ["cpu", "gpu"])
@pytest.mark.parametrize(("updates", "scored"), [(10, [*range(11)]), (50, [n * 5 // 2 for n in range(21)])])
def test_every_update_runs_and_both_ends_are_scored(tmp_path, smoke, train, updates, scored, path):
    config = smoke("blind", total_steps=208 * updates)
    run = train(tmp_path, config, factory=Counter, launch=LaunchConfig(path=path))
    assert pd.read_csv(run / "metrics.csv").loss.tolist() == [*range(1, updates + 1)]
    assert pd.read_csv(run / "eval.csv").return_mean.tolist() == scored


@pytest.mark.parametrize("path", ["cpu", "gpu"])
def test_a_nan_fails_one_seed_and_keeps_its_last_good_checkpoint(tmp_path, smoke, path):
    job = Job((smoke("blind", seed=13), smoke("blind")), tmp_path, factory=Counter, launch=LaunchConfig(path=path))
    bad, good = job.folders
    assert run_job(job) == {bad.path: "loss turned NaN or infinite at step 832"}
    assert (record(bad.path)["status"], record(good.path)["status"]) == ("failed", "finished")
    assert Checkpoints(bad.checkpoints).load()["count"] == 3


def test_a_finished_run_is_left_alone(tmp_path, smoke, train, contents, monkeypatch):
    before = contents(train(tmp_path, smoke("blind"), factory=Counter))
    monkeypatch.delattr(Journal, "begin")
    assert contents(train(tmp_path, smoke("blind"), factory=Counter)) == before


def test_a_newer_format_is_refused(tmp_path):
    (tmp_path / "run.json").write_text('{"format_version": 99}')
    with pytest.raises(UsageError, match="newer"):
        RunFolder(tmp_path).record()
