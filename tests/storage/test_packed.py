import json

import pandas as pd
import pytest

from marl_vad import UsageError, load_results
from marl_vad.cli.main import main
from marl_vad.storage.folder import RunFolder
from marl_vad.storage.packed import pack, unpack

pytestmark = pytest.mark.usefixtures("no_workers")

NAN = {"status": "failed", "error": "loss turned NaN or infinite at step 832"}


@pytest.fixture
def study(store, smoke, tmp_path):
    store(tmp_path / "runs", smoke("blind"), lambda _: -3)
    store(tmp_path / "runs", smoke("vad"), lambda x: 8 * x)
    store(tmp_path / "runs", smoke("vad", 1), lambda x: 8 * x if x < 0.5 else float("nan"), **NAN)
    return tmp_path / "runs"


def test_results_are_a_row_per_evaluation_of_a_study_an_arm_or_a_run(study):
    results = load_results(study)
    assert list(results)[:7] == ["task", "arm", "encoder", "seed", "env_steps", "return_mean", "status"]
    assert results.groupby(["arm", "seed", "status"]).return_mean.agg(list).to_dict() == {
        ("blind", 0, "finished"): [-3] * 9,
        ("vad", 0, "finished"): list(range(9)),
        ("vad", 1, "failed"): [0, 1, 2, 3, 0, 0, 0, 0, 0],
    }
    assert (len(load_results(study / "vad")), len(load_results(study / "vad/seed_1"))) == (18, 9)
    (study / "vad/seed_0/run.json").write_text("{")
    with pytest.warns(UserWarning, match="seed_0 is left out.*damaged"):
        assert len(load_results(study)) == 18
    with pytest.raises(UsageError, match="nor a published study"):
        load_results("suit")


def test_a_pack_gives_what_its_folders_gave_and_gives_them_back(study, tmp_path):
    (study / "vad/seed_0/probes.csv").write_text("target,strict\ngoal,0.5\n")
    (study / "vad/seed_0/scores.json").write_text('{"found": 0.25}')
    assert pack(study, tmp_path / "pack") == (3, 0) and len(list((tmp_path / "pack").iterdir())) == 4
    unpack(tmp_path / "pack", tmp_path / "again")
    expected = load_results(study).drop(columns="run")
    for source in ("pack", "again"):
        pd.testing.assert_frame_equal(load_results(tmp_path / source).drop(columns="run"), expected, check_dtype=False)
    before, after = (RunFolder(folder / "vad/seed_0") for folder in (study, tmp_path / "again"))
    assert after.stored_settings() == before.stored_settings()
    assert (after.path / "probes.csv").read_text() == "target,strict\ngoal,0.5\n"
    assert json.loads((after.path / "scores.json").read_text()) == {"found": 0.25}


def test_runs_of_an_older_format_are_packed_as_they_were_stored(root, tmp_path):
    pack(root / "results/suite-1/sparse", tmp_path)
    assert [own["format_version"] for own in json.loads((tmp_path / "settings.json").read_text()).values()] == [2]


def test_packing_adds_runs_and_never_changes_or_loses_one(study, store, smoke, tmp_path, contents, capsys):
    pack(study, home := tmp_path / "pack")
    for arm in ("blind", "recon"):
        store(tmp_path / "more", smoke(arm), lambda _: 5)
    unfinished = store(tmp_path / "more", smoke("spr"), lambda _: 5, status="running")
    before = contents(home)
    assert main(["pack", str(tmp_path / "more"), str(home)]) == 2 and contents(home) == before
    assert "seed_0 can't be packed: unfinished" in capsys.readouterr().err
    (unfinished / "config.toml").unlink()
    assert main(["pack", str(tmp_path / "more"), str(home)]) == 0 and "had 1 already" in capsys.readouterr().out
    assert load_results(home).groupby("arm").return_mean.max().to_dict() == {"blind": -3, "recon": 5, "vad": 8}


def test_no_path_of_the_entrant_s_machine_is_packed(store, smoke, tmp_path, monkeypatch):
    for name in ("clone/entries/mine.py", "else where/other.py"):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text("from marl_vad import Reconstruction as Mine, NextFrame as Other")
    monkeypatch.chdir(tmp_path / "clone")
    store(tmp_path / "runs", smoke(f"entries/mine.py:Mine+{tmp_path}/else where/other.py:Other"), lambda _: 0)
    pack(tmp_path / "runs", tmp_path / "pack")
    assert not any(tmp_path.name in path.read_text() for path in (tmp_path / "pack").iterdir())
    assert '"entries/mine.py:Mine+other.py:Other"' in (tmp_path / "pack/settings.json").read_text()
