"""A run is what it recorded, or is refused with the name of the file."""

import hashlib
import json
import pickle
import shutil

import jax
import numpy as np
import pandas as pd
import pytest

from marl_vad import LaunchConfig, RunConfig, TrainedRun, UsageError, load_results, load_study, train_study
from marl_vad.algorithms.assembly import make_algorithm
from marl_vad.config.run import Run
from marl_vad.config.sources import load_class
from marl_vad.launch.job import Job
from marl_vad.launch.pool import Pool
from marl_vad.launch.slurm import Resumable
from marl_vad.launch.worker import run_job
from marl_vad.storage.checkpoints import Checkpoints
from marl_vad.storage.conditions import Conditions
from marl_vad.storage.fingerprints import check_files, files_read, fingerprints
from marl_vad.storage.folder import RunFolder

MINE = """
from pathlib import Path

import numpy as np
from fakes import Counter

import helper


class Mine(Counter):
    def evaluate(self, state):
        with open(Path(__file__).with_name("debug.log"), "a+") as log:
            print("evaluated", file=log)
        Path(log.name).read_text()
        return {"return_mean": helper.SCALE * np.load(Path(__file__).with_name("w.npy")) * state["count"][None]}
"""


@pytest.fixture
def project(tmp_path):
    """An algorithm whose return is its count of updates, times 2 from a helper and 3 from w.npy."""
    (folder := tmp_path / "project").mkdir()
    (folder / "mine.py").write_text(MINE)
    (folder / "helper.py").write_text("SCALE = 2\n")
    np.save(folder / "w.npy", 3.0)
    return folder


def study(project, *seeds):
    settings = {"arms": ["blind"], "seeds": list(seeds or [0]), "total_steps": 832}
    return load_study("smoke", settings=settings | {"algorithm": f"{project}/mine.py:Mine"})


def job(project, *seeds, **options):
    return Job(study(project, *seeds).runs, project / "runs", **options)


def change(file):
    np.save(file, 5.0) if file.suffix == ".npy" else file.write_text(file.read_text() + "SCALE = 4\n")


def returns(path):
    return pd.read_csv(path / "eval.csv").return_mean.tolist()


def test_a_run_records_what_its_code_reads_and_not_what_it_writes(project):
    assert run_job(own := job(project)) == {}
    read = {
        name: hashlib.sha256((project / name).read_bytes()).hexdigest() for name in ("mine.py", "helper.py", "w.npy")
    }
    files = own.folders[0].record()["files"]["algorithm"]
    assert {name: digest for name, digest in files.items() if "fakes" not in name} == read


@pytest.mark.parametrize("name", ["mine.py", "helper.py", "w.npy"])
def test_with_a_changed_file_a_run_neither_resumes_nor_evaluates_until_it_is_back(project, interrupt, contents, name):
    path, before = interrupt(job(project), 416), (project / name).read_bytes()
    change(project / name)
    stored = contents(path)
    for use in (lambda: train_study(study(project), project / "runs"), lambda: TrainedRun(path)):
        with pytest.raises(UsageError, match=f"^{project / name} has changed"):
            use()
    assert contents(path) == stored
    (project / name).write_bytes(before)
    assert run_job(job(project)) == {} and returns(path) == [0, 6, 12, 18, 24]
    assert TrainedRun(path).scores()["return_mean"] == 24


def test_a_project_that_has_moved_resumes(project, interrupt):
    interrupt(job(project), 416)
    moved = project.rename(project.with_name("moved"))
    (moved / "helper.py").write_bytes(b"SCALE = 2\r\n")  # as git checks it out on Windows
    (folder,) = job(moved).folders
    assert run_job(job(moved)) == {} and folder.record()["resumed_from"] == 416
    assert folder.settings()["algorithm"] == f"{moved}/mine.py:Mine" and returns(folder.path) == [0, 6, 12, 18, 24]


@pytest.mark.parametrize(("name", "outcome"), [("helper.py", "finished"), ("w.npy", "failed")])
def test_an_edit_in_the_middle_fails_a_run_only_if_it_reads_the_file_again(project, monkeypatch, name, outcome):
    def save_then_edit(self, env_steps, state, save=Checkpoints.save):
        save(self, env_steps, state)
        if env_steps == 416:
            change(project / name)

    monkeypatch.setattr(Checkpoints, "save", save_then_edit)
    failures, (folder,) = run_job(job(project)), job(project).folders
    assert folder.record()["status"] == outcome and not folder.diverged()
    if outcome == "finished":
        assert returns(folder.path) == [0, 6, 12, 18, 24]
    else:
        assert f"{project / name} has changed" in failures[folder.path] and folder.record()["env_steps"] == 416


def test_seeds_that_are_queued_here_or_on_slurm_do_not_train_on_a_changed_file(project):
    with Pool(LaunchConfig()) as pool:
        *_, (first, *queued) = pool.survey([job(project, seed) for seed in range(3)])
        assert pool.run([first], 1, lambda: None) == {}
        change(project / "w.npy")
        failures = pool.run(queued[:1], 1, lambda: None) | Resumable()(pickle.loads(pickle.dumps(queued[1:])))
    assert [path.name for path in failures] == ["seed_1", "seed_2"]
    assert all(reason.startswith(f"{project / 'w.npy'} has changed") for reason in failures.values())
    assert [path.name for path in (project / "runs/blind").iterdir()] == ["seed_0"]


def test_seeds_that_read_different_files_have_different_conditions(project):
    other = shutil.copytree(project, project.with_name("other"))
    change(other / "w.npy")
    assert run_job(job(project, 0, 1)) == run_job(job(other, 2)) == {}
    folders = job(project, 0, 1).folders + job(other, 2).folders
    first, *rest = (Conditions.stored(folder.settings(), folder.record()) for folder in folders)
    assert [list(first.against(own)) for own in rest] == [[], ["algorithm.w.npy.hash"]]


def test_a_run_of_format_2_goes_by_the_one_hash_that_it_recorded(project, interrupt):
    record = interrupt(job(project), 416) / "run.json"
    older = {name: value for name, value in json.loads(record.read_text()).items() if name != "files"}
    older["fingerprints"] = {"algorithm": hashlib.sha256(f"{MINE}\0SCALE = 2\n".encode()).hexdigest()}
    record.write_text(json.dumps(older))
    change(project / "helper.py")
    with pytest.raises(UsageError, match="mine.py, or a file that goes with it, has changed"):
        run_job(job(project))
    (project / "helper.py").write_text("SCALE = 2\n")
    assert run_job(job(project)) == {}


def test_a_queued_seed_whose_code_no_longer_imports_says_so(project):
    queued = job(project)
    (project / "helper.py").write_text("\nSCALE = (\n")
    with Pool(LaunchConfig()) as pool:
        (reason,) = pool.run([queued], 1, lambda: None).values()
    assert reason.startswith(f"can't import the algorithm {project}/mine.py:Mine") and "helper.py, line 2" in reason


ENCODER = """
import flax.linen as nn
import numpy as np


class Scaled(nn.Module):
    def __call__(self, images):
        return images.mean((1, 2)) * np.load(__file__.replace("scaled.py", "w.npy"))
"""


def test_an_agent_is_held_to_its_encoder_s_files_and_to_its_loss_s_only_for_a_diagnosis(project, smoke, store):
    (project / "scaled.py").write_text(ENCODER)
    (project / "loss.py").write_text("from marl_vad import RewardPrediction as Mine\n")
    config = smoke(f"{project}/loss.py:Mine", encoder={"kind": f"{project}/scaled.py:Scaled"})
    jax.eval_shape(make_algorithm(config).init, np.uint32(0))
    folder = RunFolder(store(project / "runs", config, lambda _: 0, files=files_read(config)))
    Checkpoints(folder.checkpoints).save(1664, {"count": np.ones(1)})
    (project / "loss.py").write_text("# edited\n")
    with pytest.raises(UsageError, match="loss.py has changed"):
        folder.playable(RunConfig, with_loss=True)
    (project / "loss.py").unlink()
    assert folder.playable(RunConfig).agent.losses == [] and len(load_results(project / "runs")) == 9
    change(project / "w.npy")
    with pytest.raises(UsageError, match="w.npy has changed"):
        TrainedRun(folder.path)


class Pointing(Run):
    """A run that has nothing but a loss of its own, and a checkpoint to start from."""

    loss: str = "marl_vad.losses.vad:VAD"
    init_from: str | None = None

    @property
    def own_parts(self):
        return {"agent.loss": self.loss}


def test_a_built_in_has_no_fingerprint():
    assert fingerprints(Pointing()) == files_read(Pointing()) == {}


def test_another_checkpoint_to_start_from_is_refused(tmp_path):
    Checkpoints(tmp_path / "checkpoints").save(64, {"weight": np.ones(1)})
    config = Pointing(init_from=str(tmp_path))
    record = {"files": files_read(config)}
    check_files(config, record)
    Checkpoints(tmp_path / "checkpoints").save(64, {"weight": np.zeros(1)})
    with pytest.raises(UsageError, match="64.msgpack.gz has changed"):
        check_files(config, record)


@pytest.mark.parametrize("line", ["open('weights.safetensors').close()", "NAME = 'weights.safetensors'"])
def test_a_file_counts_if_it_is_opened_from_the_working_folder_or_named_for_compiled_code(tmp_path, monkeypatch, line):
    (tmp_path / "mine.py").write_text(f"{line}\nMine = 0\n")
    (tmp_path / "weights.safetensors").write_text("1")
    monkeypatch.chdir(tmp_path)
    config = Pointing(loss=f"{tmp_path}/mine.py:Mine")
    load_class(config.loss, "loss")
    record = {"files": files_read(config)}
    (tmp_path / "weights.safetensors").write_text("22")
    with pytest.raises(UsageError, match="weights.safetensors has changed"):
        check_files(config, record)
