import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from marl_vad import UsageError, load_study
from marl_vad.algorithms.assembly import check_run
from marl_vad.config.schedule import checkpoint_points, evaluation_points
from marl_vad.storage.folder import RunFolder
from marl_vad.studies.study import PRESETS

CLEAN = 'arms = ["vad"]\nseeds = [3]\ntotal_steps = 1000\n\n[ppo]\ngamma = 0.5\n'


def study_of(tmp_path, text, **settings):
    (tmp_path / "study.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return load_study(config=tmp_path / "study.toml", settings=settings)


@pytest.mark.parametrize("preset", PRESETS)
def test_only_the_jaxmarl_preset_shares_parameters(preset):
    assert {config.share_parameters for config in load_study(preset).runs} == {preset == "jaxmarl"}


def test_flags_override_the_file_which_overrides_the_preset(tmp_path):
    config = study_of(tmp_path, 'preset = "smoke"\n' + CLEAN, total_steps=209).runs[0]
    assert (config.num_envs, config.ppo.minibatches, config.ppo.gamma) == (8, 2, 0.5)
    assert config.env_steps == 2 * 8 * 26  # rounded up to whole updates


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.upper(),
        CLEAN.replace("total_steps = 1000", "total-steps = 1e3"),
        CLEAN.replace('arms = ["vad"]', 'arm = "VAD"').replace("seeds = [3]", "seeds = 3"),
        "# My study\n\n\n" + CLEAN.replace("[3]", "[3, 3]"),
    ],
)
def test_files_as_people_save_them_mean_the_same(tmp_path, text):
    assert study_of(tmp_path, text) == study_of(tmp_path, CLEAN)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("totl_steps = 5", "did you mean total_steps"),
        ("gamma = 0.5", "did you mean ppo.gamma"),
        ("[ppo]\nepochs = 0", "ppo.epochs = 0"),
        ("[ppo]\ngamma = nan", "ppo.gamma"),
        ("num_envs = true", "expected a number"),
        ("ppo = 3", "expected a table"),
        ("seeds = [-1]", "seeds = -1"),
        ("seeds = []", "at least 1"),
        ("My study\nseeds = [1]", "line 1"),
        (b"seeds = \xe9", "UTF-8"),
        ("#" * 1_000_001, "larger"),
        ("seed = 1\nseeds = [2]", "both seed and seeds"),
        ("num_envs = 8\nNUM_ENVS = 4", "twice"),
        ('[agent]\nloss = "vad"', "needs arm"),
        ('arm = "../up"\n[agent]\nloss = "vad"', "letters, digits"),
        ('arms = ["a"]\n[define.a]\nlike = "b"\n[define.b]\nlike = "a"', "like itself"),
        ('arms = ["a"]\n[define.a]\nlike = "blind"\nagent.loss = "vad"', "observes nothing"),
        ('arms = ["a"]\n[define.a]\nseeds = [1]', "can't set seeds"),
        ('env = "simple_crypto"', "frames can't serve"),
        ('env = "simple_facmac"\ncontinuous = false', "continuous actions only"),
        ('env = "simple"\nnum_agents = 2', "must be 1"),
        ("pixel_agents = [3]", "below num_agents"),
        ("num_agents = 6\n[encoder]\nkind = 'tracker'\nnum_slots = 7", "at least 12"),
        ('arm = "vad-self"\ncontinuous = true', "discrete actions"),
        ('arm = "vad-self"\nvad.num_actions = 4', "A = 4"),
        ("continuous = true\npolicy.own_actions = true", "discrete actions"),
        ("encoder = { kind = 'tracker', slot_width = 2 }", "greater than or equal to 3"),
        ("seed_counts.vda = 2", "unknown arm 'vda'"),
        ("", "no settings"),
        ('algorithm = "coma"', "choose from ippo, mappo, vdn, qmix"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_mistake_gets_one_line_that_names_it(tmp_path, text, cause):
    with pytest.raises(UsageError, match=cause) as error:
        check_run(study_of(tmp_path, text).runs[-1])
    assert "\n" not in str(error.value)


@pytest.mark.parametrize(
    ("changes", "count"),
    [({}, 32), ({"num_envs": 4096}, 128), ({"num_envs": 4}, 1), ({"ppo": {"minibatches": 2}}, 2)],
)
def test_wide_presets_keep_their_minibatch_size(changes, count):
    assert load_study("wide", settings=changes).runs[0].ppo.minibatches == count


@pytest.mark.parametrize(("algorithm", "rate"), [("ippo", 3.6), ("mappo", 3.6), ("vdn", 1.2), ("qmix", 1.2)])
def test_a_rate_that_was_tuned_under_ppo_stays_with_ppo(algorithm, rate):
    (run,) = load_study(settings={"arms": ["vad"], "seeds": [0], "algorithm": algorithm}).runs
    assert (run.ppo.encoder_rate, run.ppo.loss_weight) == (rate, 0.1)


def test_an_arm_may_have_fewer_of_the_files_seeds(tmp_path):
    text = 'arms = ["pixel", "vad-self"]\nseeds = [4, 5, 6]\nseed_counts.VAD-self = 1'
    assert [config.seed for config in study_of(tmp_path, text).runs] == [4, 5, 6, 4]
    assert [config.seed for config in study_of(tmp_path, text, seeds=[7, 8]).runs] == [7, 8, 7, 8]


def test_a_sweep_is_one_file(tmp_path):
    text = 'arms = ["vad", "strong"]\nseeds = [0]\n[vad]\nkl_weight = 1\n'
    text += '[define.strong]\nlike = "vad"\nvad.elbo_weight = 7'
    usual, strong = study_of(tmp_path, text).runs
    assert (strong.arm, strong.agent.loss, strong.vad.elbo_weight, strong.vad.kl_weight) == (
        "strong",
        "vad",
        7,
        1,
    )
    assert usual.vad.elbo_weight != 7


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize("arm", ["blind", "mine=marl_vad:VAD"])
def test_a_runs_config_repeats_it(tmp_path, preset, arm):
    config = load_study(preset, settings={"arms": [arm], "seeds": [7], "num_agents": 4}).runs[0]
    RunFolder(tmp_path).write_config(config)
    assert load_study(config=tmp_path / "config.toml").runs == (config,)
    assert RunFolder(tmp_path).settings()["ppo"]["bootstrap"] == (preset != "jaxmarl")


@pytest.mark.parametrize(("agents", "slots"), [(3, 7), (4, 9), (6, 13)])
def test_slots_follow_the_agents(smoke, agents, slots):
    assert smoke("tracker", num_agents=agents).encoder.num_slots == slots


@settings(derandomize=True, database=None)
@given(st.integers(1, 5000))
def test_schedules_cover_the_run(updates):
    evaluations, checkpoints = evaluation_points(updates), checkpoint_points(updates)
    assert len(evaluations) == min(updates, 20) + 1
    assert (evaluations[0], evaluations[-1], checkpoints[0], checkpoints[-1]) == (0, updates, 0, updates)
    assert all(0 < b - a <= max(1, updates / 10) for a, b in zip(checkpoints, checkpoints[1:], strict=False))
