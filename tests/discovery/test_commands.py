import contextlib
import functools
import json
import shutil
import tomllib

import jax
import numpy as np
import pandas as pd
import pytest
import tomli_w
from PIL import Image, ImageDraw

from marl_vad import Discovered, TrainedRun, UsageError, load_study, train_study, write_report
from marl_vad.cli.main import main
from marl_vad.discovery.clips import read_clips
from marl_vad.discovery.config import load_discovery
from marl_vad.discovery.following import follow
from marl_vad.discovery.network import make_video_model
from marl_vad.discovery.training import first_params, make_video_trainer
from marl_vad.encoders.plain_module import make_encoder
from marl_vad.launch.job import Job
from marl_vad.launch.worker import run_job
from marl_vad.storage.journal import Journal
from marl_vad.storage.pretrained import pretrained_encoder

pytestmark = pytest.mark.usefixtures("no_workers")


def run(*arguments):
    return main(list(map(str, arguments)))


def configured(world, arm="vad", **changes):
    return load_discovery(settings={"preset": "smoke", "world": world, "arms": [arm]} | changes).runs[0]


UPDATES = 400


def learning():
    return configured("mpe", updates=UPDATES, episodes=64)


@pytest.fixture(scope="module")
def mpe(tmp_path_factory, train):
    """Trained in this process, which is quicker, and finished by the command."""
    out = tmp_path_factory.mktemp("mpe")
    train(out, learning(), factory=make_video_trainer)
    assert (
        run("discover", "--world", "MPE", "--preset", "smoke", "--updates", UPDATES, "--episodes", 64, "--out", out)
        == 0
    )
    return out / "vad/seed_0"


def test_discover_finds_the_things_of_a_world_and_writes_their_tracks(mpe):
    scores = json.loads((mpe / "scores.json").read_text())
    assert all(own["foreground_ari"] > 0.75 > 0.6 > own["untrained_nearest_ari"] for own in scores.values())
    assert scores["novel"]["untrained_ari"] == 0  # its decoder starts blank
    tracks = pd.read_csv(mpe / "tracks.csv")
    assert list(tracks) == ["clip", "frame", "slot", "x", "y", "latent_action", "agency"]
    first = tracks[(tracks["clip"] == "familiar 1") & (tracks.frame == 8)][["x", "y"]].to_numpy()
    things = (1 + Discovered(mpe).view("familiar").truth.position[8, 0] * (1, -1)) * 32
    assert np.linalg.norm(things[:, None] - first, axis=-1).min(1).max() < 2 and len(first) <= 6  # of ten slots
    assert Image.open(mpe / "overlay.gif").n_frames == 6 * 16 and (mpe / "slots.png").exists()
    assert json.loads((mpe / "run.json").read_text())["env_steps"] == UPDATES * 2 * 16


def test_a_run_that_is_cut_off_goes_on_to_the_same_files(mpe, tmp_path, train, monkeypatch):
    save = Journal.save

    def fail_halfway(journal, state):
        if journal.updates > UPDATES // 2:
            raise OSError("No space left on device")
        save(journal, state)

    with monkeypatch.context() as patch:
        patch.setattr(Journal, "save", fail_halfway)
        assert run_job(Job((learning(),), tmp_path, factory=make_video_trainer))
    resumed = train(tmp_path, learning(), factory=make_video_trainer)
    assert json.loads((resumed / "run.json").read_text())["resumed_from"] == UPDATES // 2 * 2 * 16
    for name in ("metrics.csv", "eval.csv"):
        assert (resumed / name).read_bytes() == (mpe / name).read_bytes()


def test_a_stored_run_of_format_1_opens_and_resumes(root, tmp_path, train):
    path = shutil.copytree(root / "tests/fixtures/format_1/discover/vad/seed_0", tmp_path / "vad/seed_0")
    logged = pd.read_csv(path / "eval.csv").loss
    assert Discovered(path).view("familiar").perception.codes.shape == (15, 32, 6)
    train(tmp_path, *load_discovery(path / "config.toml").runs, factory=make_video_trainer)
    assert json.loads((path / "run.json").read_text())["resumed_from"] == 64
    assert pd.read_csv(path / "eval.csv").loss.tolist()[:-1] == pytest.approx(logged.tolist(), rel=1e-3)


def test_training_moves_every_part_and_lowers_the_loss(mpe):
    trained, untrained = Discovered(mpe), Discovered(mpe, trained=False)
    moved = jax.tree.map(lambda new, old: bool((new != old).any()), trained.params, untrained.params)
    assert all(any(jax.tree.leaves(part)) for part in (moved["encoder"], moved["context"], *moved["loss"].values()))
    loss = pd.read_csv(mpe / "eval.csv").loss
    assert loss.iloc[-1] < loss.iloc[0]


def test_probe_and_mirror_report_again_without_the_checkpoint(mpe, tmp_path, capsys):
    for name in ("probe", "mirror"):
        assert run(name, mpe, "--out", tmp_path / "first") == 0
    shutil.copytree(mpe, tmp_path / "bare", ignore=shutil.ignore_patterns("checkpoints"))
    for name in ("probe", "mirror"):
        assert run(name, tmp_path / "bare", "--out", tmp_path / "second") == 0
    for name in ("probes.md", "mirror.md", "mirror-up.png"):
        assert (tmp_path / "first" / name).read_bytes() == (tmp_path / "second" / name).read_bytes()
    rows = pd.read_csv(tmp_path / "first/probes.csv")
    assert len(rows) == 2 * 2 * (2 + 3)  # VAD and untrained, action and goal, each agent of each condition
    assert rows.strict.mean() > rows.majority.mean()
    assert run("probe", mpe, tmp_path / "bare") == 2
    assert "the same seed" in capsys.readouterr().err
    assert run("report", mpe) == 2
    assert "see marl-vad probe" in capsys.readouterr().err


def test_a_pixel_agent_starts_from_the_encoder_and_the_report_counts_its_frames(mpe, tmp_path, smoke, train):
    path = train(tmp_path, smoke("pixel", init_from=str(mpe), total_steps=416, ppo={"encoder_rate": 0}))
    same = jax.tree.map(np.array_equal, TrainedRun(path).params["encoder"], Discovered(mpe).params["encoder"])
    assert all(jax.tree.leaves(same))
    assert "Before its 416 steps, pixel watched 12,800 frames" in write_report([tmp_path]).digest
    other = load_study("smoke", settings={"arms": ["pixel"], "init_from": str(mpe), "encoder": {"slot_width": 5}})
    with pytest.raises(UsageError, match="init_from has another encoder"):
        train_study(other, tmp_path / "other")


def test_so_does_one_on_a_task_of_the_suite(mpe):
    (run,) = load_study(settings={"task": "cluttered", "arms": ["vad"], "seeds": [0], "init_from": str(mpe)}).runs
    init = functools.partial(make_encoder(run).init, method="initial")
    fresh = jax.eval_shape(init, jax.random.key(0), np.zeros((1, 64, 64, 3)))["params"]
    params, frames = pretrained_encoder(run)
    assert jax.tree.map(np.shape, params) == jax.tree.map(np.shape, fresh) and frames == UPDATES * 2 * 16


def test_savi_starts_where_vad_does_and_rational_measures_it(tmp_path, train):
    vad, savi = (first_params(make_video_model(configured("jump", arm)), np.uint32(0)) for arm in ("vad", "savi"))
    for part in ("encoder", "context"):
        assert all(jax.tree.leaves(jax.tree.map(np.array_equal, vad[part], savi[part])))
    configs = (configured("jump", "savi", seeds=[seed], context="cost") for seed in (0, 1))
    path = train(tmp_path, *configs, factory=make_video_trainer)
    assert run("rational", "--config", path / "config.toml", "--seeds", 0, 1, "--out", tmp_path) == 0
    drawn = [pd.read_csv(tmp_path / f"savi/seed_{seed}/rational-paths.csv").expert_x.tolist() for seed in (0, 1)]
    assert drawn[0] == drawn[1]  # the figure lays the seeds over each other
    rows = pd.read_csv(tmp_path / "report/rational.csv").groupby("condition").mean(numeric_only=True)
    assert rows.expert_straightness["novel"] == pytest.approx(1) and rows.expert_straightness["familiar"] < 0.8
    assert rows.straightness.between(0, 1.001).all() and (tmp_path / "report/rational.png").exists()


def dot(path, rise=2):
    pictures = [Image.new("RGB", (320, 200), "beige") for _ in range(40)]
    for frame, picture in enumerate(pictures):
        ImageDraw.Draw(picture).circle((30 + 6 * frame, 150 - rise * frame), 14, "navy")
    pictures[0].save(path, save_all=True, append_images=pictures[1:], duration=50)
    return path


def assert_is_the_dots(tracks, within=1.5):
    assert tracks.frame.tolist() == list(range(40)) and tracks.slot.nunique() == 1
    assert tracks.x.tolist() == pytest.approx((30.5 + 6 * tracks.frame).tolist(), abs=within)
    assert tracks.y.tolist() == pytest.approx((150.5 - 2 * tracks.frame).tolist(), abs=within)


def test_a_users_clip_is_tracked_in_its_own_pixels_and_a_changed_one_is_refused(tmp_path, command, capsys):
    line = ["discover", "--video", dot(tmp_path / "dot.gif").name, "--preset", "smoke", "--video.stride", 2]
    result = command(*line, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert "read 40 frames, and found 1 thing at 256 pixels (--video.side), with a stride of 2" in result.stderr
    path = tmp_path / "runs/discover-dot/vad/seed_0"
    assert_is_the_dots(tracks := pd.read_csv(path / "tracks.csv"))
    assert tracks.time.tolist() == pytest.approx(np.arange(40) / 20)
    assert tracks.latent_action.notna().tolist() == [False] * 2 + [True] * 36 + [False] * 2
    # The disc covers pixels 16 to 44 and 136 to 164, which MOTChallenge counts from 1.
    boxes = np.loadtxt(path / "mot-1.txt", delimiter=",")
    assert len(boxes) == 40 and boxes[0] == pytest.approx([1, 1, 17, 137, 29, 29, 1, -1, -1, -1], abs=0.9)
    assert json.loads((path / "clips.json").read_text())[0]["side"] == 256
    assert run("train", "--arm", "vad", "--init-from", path, "--out", tmp_path / "agent") == 2
    assert "has no encoder" in capsys.readouterr().err
    dot(tmp_path / "dot.gif", rise=1)
    with contextlib.chdir(tmp_path):
        assert run(*line) == 2 and "video.digest" in capsys.readouterr().err


def test_a_format_1_run_on_a_clip_keeps_its_frames_and_its_tracker(root, tmp_path):
    path = root / "tests/fixtures/format_1/discover/vad/seed_0"
    stored = tomllib.loads((path / "config.toml").read_text())
    del stored["world"]
    stored["video"] |= {"files": [str(dot(tmp_path / "dot.gif"))], "digest": "19bec455aa1af2a3"}  # as format 1 made it
    (tmp_path / "config.toml").write_text(tomli_w.dumps(stored))
    (config,) = load_discovery(tmp_path / "config.toml").runs
    assert (config.video.tracker, config.held_out) == ("slots", 0)
    assert_is_the_dots(follow(Discovered(path), read_clips(config.video))[0][1])


def test_learned_slots_follow_a_users_clip_at_the_side_that_is_asked_for(tmp_path, train):
    video = {"files": [str(dot(tmp_path / "dot.gif"))], "tracker": "slots", "side": 48}
    (config,) = load_discovery(settings={"video": video, "updates": 300, "batch_size": 1}).runs
    assert config.encoder.resolution == 48
    model = Discovered(train(tmp_path, config, factory=make_video_trainer))
    assert_is_the_dots(follow(model, read_clips(config.video))[0][1], within=5)


def test_evaluation_draws_only_held_out_episodes_and_training_none():
    footage = make_video_trainer(configured("mpe")).footage
    numbered = footage.replace(places=np.arange(len(footage.words))[:, None, None] // (32 * 16))
    for held_out in (False, True):
        assert (numbered.sample(jax.random.key(0), 64, held_out)[2] == held_out).all()
    assert not np.array_equal(*np.split(footage.words, 2))


def test_the_thesis_build_traces_on_video():
    watching = make_video_trainer(configured("jump", preset="thesis", episodes=32, batch_size=1))
    state, terms = jax.eval_shape(lambda: watching.update(watching.init(0)))
    assert state.params["encoder"]["attention"]["initial"].shape == (8, 128) and "loss/recon" in terms
    see = functools.partial(watching.video_model.apply, previous=None, places=None, method="see")
    assert jax.eval_shape(see, {"params": state.params}, np.zeros((3, 2, 64, 64, 3), np.uint8))[3].shape == (
        3,
        2,
        64,
        64,
    )


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("discover", "one of --world and --video"),
        ("discover --world mpe --video a.mp4", "one of --world and --video"),
        ("discover --world mars", "'minigrid'"),
        ("discover --world mpe --model spr", "choose from vad, savi"),
        ("discover --world mpe --scenery walls", "mpe has no walls"),
        ("discover --world mpe --fixed-margin", "is for the world jump"),
        ("discover --world mpe --decoder.kind blobs", "which give masks"),
        ("rational --vad.latent discrete", "a latent action is a move"),
        ("discover --video a.mp4 --scenery walls", "scenery is for --world"),
        ("train --arm vad --vad.forward-context", "no setting of these runs"),
        ("discover --world mpe --preset thesis --batch-size 4096", "lower --batch-size"),
        ("discover --video a.mp4 --video.tracker slots --video.stride 2", "use video.every"),
        ("discover --video a.mp4 --video.tracker slots --video.side 512", "up to 256"),
        ("discover --video a.mp4 --video.tracker slots --video.side 50", "a multiple of 4"),
        ("train --task partners --arm vad --encoder.grouping learned", "no setting of these runs"),
        ("discover --world mpe --encoder.kind cnn", "'slots' or 'thesis'"),
        ("discover --video a.mp4", "No such file"),
        ("probe .", "holds no run"),
        ("mirror nowhere", "holds no run"),
        ("train --arm vad --init-from nowhere", "needs a finished run on pixels"),
    ],
)
def test_mistakes_are_refused_and_nothing_is_written(line, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert run(*line.split()) == 2
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())
