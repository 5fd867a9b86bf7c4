import errno
import fcntl
import json
import math
import shutil
from dataclasses import replace

import pandas as pd
import pytest
from fakes import Counter
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from marl_vad import TrainedRun, UsageError, load_study, train_study, write_report
from marl_vad.cli.main import main
from marl_vad.launch.job import Job
from marl_vad.launch.worker import run_job
from marl_vad.storage.folder import RunFolder

pytestmark = pytest.mark.usefixtures("no_workers")

TRAIN = ["train", "--arm", "blind", "--preset", "smoke", "--total-steps", "832", "--out"]


@pytest.fixture
def job(tmp_path, smoke):
    return Job((smoke("blind", total_steps=832),), tmp_path, factory=Counter)


def record(path):
    return json.loads((path / "run.json").read_text())


def test_a_run_does_not_go_on_in_another_version_of_its_game(job, interrupt):
    path = interrupt(job, 208)
    (path / "run.json").write_text(json.dumps(record(path) | {"versions": {"jaxmarl": "0.0.1"}}))
    with pytest.raises(UsageError, match="jaxmarl is 0.0.1 there"):
        run_job(job)


def test_a_run_of_another_version_of_its_task_is_not_taken_for_done(smoke, store, tmp_path):
    config = smoke("blind", task="sparse")
    store(tmp_path, config, lambda _: 0, task_version=7)
    with pytest.raises(UsageError, match="task is 7 there"):
        run_job(Job((config,), tmp_path))


@pytest.mark.parametrize("table", ["eval.csv", "metrics.csv"])
def test_a_log_cut_inside_a_checkpointed_row_is_refused(job, interrupt, table):
    path = interrupt(job, 416) / table
    text = path.read_text()
    path.write_text(text[: text.index("\n624,")])
    with pytest.raises(UsageError, match=f"{table} is cut short.*delete the folder"):
        run_job(job)


def test_a_log_that_a_spreadsheet_saved_resumes_as_it_was(job, interrupt, tmp_path):
    path = interrupt(job, 416) / "eval.csv"
    path.write_bytes(path.read_text().replace(",", ";").replace("\n", "\r\n").encode("utf-8-sig"))
    assert run_job(job) == {} and path.read_text() == "env_steps,return_mean\n0,0\n208,1\n416,2\n624,3\n832,4\n"


@pytest.mark.parametrize("cut", [2, 7])
def test_train_and_report_say_the_same_of_a_finished_run_that_is_cut(job, tmp_path, capsys, cut):
    assert run_job(job) == {}
    path = job.folders[0].path / "eval.csv"
    path.write_bytes(path.read_bytes()[:-cut])
    assert main([*TRAIN, str(tmp_path)]) == main(["report", str(tmp_path)]) == 2
    training, reporting = capsys.readouterr().err.splitlines()
    assert "eval.csv" in training and "delete the folder" in training
    assert reporting.endswith(training.removeprefix("error: "))


@pytest.mark.filterwarnings("ignore:flock not supported")
def test_without_flock_a_lock_that_was_left_behind_is_named(job, monkeypatch):
    def missing(*arguments):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr(fcntl, "flock", missing)
    lock = job.folders[0].path / ".lock"
    lock.parent.mkdir(parents=True)
    lock.write_text("4242\nanother-host\n")
    with pytest.raises(UsageError, match=f"remove {lock}"):
        run_job(job)
    lock.unlink()
    assert run_job(job) == {}


def logging(**metrics):
    class Logging(Counter):
        def update(self, state):
            state, own = super().update(state)
            return state, own | {name: own["return_mean"] + value for name, value in metrics.items()}

    return Logging


@pytest.mark.parametrize(("name", "value"), [("agent_0/value_loss", 1e27), ("agent_0/entropy", 0.0)])
def test_a_run_that_blows_up_finishes_and_is_flagged_everywhere(job, tmp_path, capsys, name, value):
    assert run_job(replace(job, factory=logging(**{name: value}))) == {}
    assert name in record(job.folders[0].path)["unstable"]
    assert main([*TRAIN, str(tmp_path)]) == 0 and f"is unstable: {name}" in capsys.readouterr().err
    report = write_report([tmp_path])
    assert report.summary[["seeds", "unstable_seeds"]].values.tolist() == [[1, 1]]
    assert "blind (unstable)" in report.digest and name in report.digest


@pytest.mark.parametrize("name", ["agent_0/aux_error", "agent_0/aux_held_out_loss", "explained_variance"])
def test_a_run_goes_on_past_a_diagnostic_that_is_nan(job, interrupt, name):
    job = replace(job, factory=logging(**{name: math.nan}))
    path = interrupt(job, 416)
    assert run_job(job) == {} and pd.read_csv(path / "eval.csv").return_mean.tolist() == [0, 1, 2, 3, 4]
    assert pd.read_csv(path / "metrics.csv")[name].isna().tolist() == [True] * 4


@pytest.mark.parametrize("name", ["agent_0/aux_loss", "agent_0/value_loss", "return_mean"])
def test_a_run_whose_loss_or_return_is_nan_is_recorded_as_diverged(job, name):
    (folder,), error = job.folders, f"{name} turned NaN or infinite at step 208"
    assert run_job(replace(job, factory=logging(**{name: math.nan}))) == {folder.path: error}
    assert folder.diverged() and (folder.record()["status"], folder.record()["error"]) == ("failed", error)
    assert (folder.path / "eval.csv").read_text() == "env_steps,return_mean\n0,0\n"


@pytest.mark.parametrize("name", ["env_steps", "=1+1", "two\nlines"])
def test_a_metric_with_our_name_or_a_formula_s_is_refused(job, name):
    with pytest.raises(UsageError, match="a metric can't be called"):
        run_job(replace(job, factory=logging(**{name: 1.0})))


def test_a_metric_keeps_its_name_through_a_resume(job, interrupt):
    job = replace(job, factory=logging(**{'x², "é"': 3.0}))
    path = interrupt(job, 416)
    assert run_job(job) == {} and pd.read_csv(path / "metrics.csv").iloc[:, 3:].to_dict("list") == {'x², "é"': [3] * 4}


ARMS = st.from_regex(r"[a-z0-9][a-z0-9_.-]{0,20}", fullmatch=True).filter(lambda arm: arm != "report")
FOLDERS = st.text("[]*?{}\\%$#:=,;'\" \té日-._a", min_size=1, max_size=20).filter(lambda name: name.strip("."))


@settings(max_examples=2, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))
@given(arm=ARMS, before=FOLDERS, after=FOLDERS, past=st.sampled_from([0, 208]))
@example(arm="seed_0", before="lr[0.01]", after="{a,b}*\\", past=208)
def test_any_names_train_resume_evaluate_and_report(tmp_path_factory, interrupt, arm, before, after, past):
    root = tmp_path_factory.mktemp("names")
    asked = {"arms": [arm], "define": {arm: {"like": "blind"}}, "total_steps": 416}
    study = load_study("smoke", settings=asked | {"task": "novices"})
    interrupt(Job(study.runs, root / "1" / before), past)
    out = shutil.move(root / "1" / before, root / after)
    assert run_job(Job(study.runs, out)) == {} == train_study(study, out)
    path = RunFolder.of(out, study.runs[0]).path
    logged = pd.read_csv(path / "eval.csv")
    assert record(path)["resumed_from"] == past and logged.env_steps.tolist() == [0, 208, 416]
    assert TrainedRun(path).scores()["return_mean"] == pytest.approx(logged.return_mean[2], rel=1e-6)
    report = write_report([out])
    assert report.summary[["arm", "final_return"]].values.tolist() == [[arm, pytest.approx(logged.return_mean[2])]]
    assert "Left out" not in report.digest
