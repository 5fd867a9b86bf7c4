import pytest

from marl_vad import UsageError, load_study
from marl_vad.config.settings import differences


def study_of(folder, text, name="study.toml"):
    (folder / name).write_text(text)
    return load_study(config=folder / name)


def test_a_file_extends_a_file_that_extends_a_published_study(tmp_path):
    (tmp_path / "base").mkdir()
    study_of(tmp_path / "base", 'extends = "partners"\nppo.gamma = 0.5\nppo.clip = 0.1')
    (mine,) = study_of(tmp_path, 'extends = "base/study.toml"\narms = ["recon"]\nseeds = [0]\nppo.clip = 0.3').runs
    (published,) = load_study(config="partners", settings={"arms": ["recon"], "seeds": [0]}).runs
    assert differences(published.model_dump(), mine.model_dump()) == {"ppo.gamma": (0.9, 0.5), "ppo.clip": (0.2, 0.3)}


def test_a_sweep_multiplies_the_arms_that_have_the_setting(tmp_path):
    runs = study_of(tmp_path, 'arms = ["blind", "pixel", "vad"]\nseeds = [0]\nsweep.vad.elbo_weight = [0.1, 1]').runs
    assert [run.arm for run in runs] == ["blind", "pixel", "vad.elbo_weight-0.1", "vad.elbo_weight-1"]
    assert [run.vad.elbo_weight for run in runs[2:]] == [0.1, 1]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('extends = "study.toml"', "extends itself"),
        ('extends = "plane"', "no file, nor one of .*partners"),
        ("sweep.ppo.gamma = 0.5", r"sweep.SETTING = \["),
        ("sweep.ppo.gamma = [0.5, 2]", "ppo.gamma = 2"),
        ('arms = ["pixel"]\nsweep.vad.elbo_weight = [1]', "no arm of this study uses"),
        ('arms = ["vad+vad"]', "different names"),
        ('arms = ["vad+recn"]', "unknown loss 'recn'"),
    ],
)
def test_mistakes_are_named(tmp_path, text, cause):
    with pytest.raises(UsageError, match=cause):
        study_of(tmp_path, text)


@pytest.mark.parametrize(
    ("spelled", "name", "losses"),
    [
        ("VAD+Recon", "vad+recon", ["vad", "recon"]),
        ("mine=lr=0.1/ok.py:Ok", "mine", ["{}/lr=0.1/ok.py:Ok"]),
        ("lr=0.1/ok.py:Ok", "ok", ["{}/lr=0.1/ok.py:Ok"]),
        ("vad+c++/ok.py:Ok+spr", "vad+ok+spr", ["vad", "{}/c++/ok.py:Ok", "spr"]),
    ],
)
def test_a_path_may_hold_the_signs_that_name_and_add_losses(smoke, tmp_path, monkeypatch, spelled, name, losses):
    monkeypatch.chdir(tmp_path)
    for folder in ("lr=0.1", "c++"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "ok.py").write_text("from marl_vad import Reconstruction as Ok")
    config = smoke(spelled)
    assert (config.arm, config.agent.losses) == (name, [loss.format(tmp_path) for loss in losses])


@pytest.mark.parametrize(
    "line", ['arms = ["ok.py:Ok"]', 'arm = "a=ok.py:Ok"', 'arms = ["a"]\ndefine.a.like = "ok.py:Ok"']
)
def test_an_arm_s_file_lies_in_the_working_folder_or_else_beside_the_study(tmp_path, monkeypatch, line):
    (study := tmp_path / "study").mkdir()
    monkeypatch.chdir(tmp_path)
    for folder in (study, tmp_path):
        (folder / "ok.py").write_text("from marl_vad import Reconstruction as Ok")
        assert study_of(study, line).runs[0].agent.losses == [f"{folder}/ok.py:Ok"]


@pytest.mark.parametrize("name", ["Reward", "CURL", "VAD", "CNN"])
def test_a_loss_keeps_a_name_that_a_built_in_arm_has(tmp_path, name):
    (tmp_path / "mine.py").write_text(f"from marl_vad import Reconstruction as {name}")
    for text in (f'arms = ["mine.py:{name}"]', f'arms = ["{name}"]\ndefine.{name}.agent.loss = "mine.py:{name}"'):
        run = study_of(tmp_path, text).runs[0]
        assert (run.arm, run.agent.loss, run.encoder.kind) == (name.lower(), f"{tmp_path}/mine.py:{name}", "attention")
