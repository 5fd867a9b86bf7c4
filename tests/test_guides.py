"""What the guides print must run: today's, and those of the last release, which tests/fixtures/guides keeps."""

import contextlib
import re
import shlex
from pathlib import Path

import imageio.v3 as iio
import jax
import numpy as np
import pandas as pd
import pytest

import marl_vad
from marl_vad.cli.main import main
from marl_vad.losses.summed import make_loss
from marl_vad.reporting.watch import write_gif

pytestmark = pytest.mark.usefixtures("no_workers")


SECTIONS = {"add-a-loss": "A loss", "add-an-encoder": "An encoder", "add-a-task": "A task"}
SECTIONS["add-an-algorithm"] = "An algorithm"


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page, re.DOTALL)


def read(path):
    return (Path(__file__).parents[1] / path).read_text("utf-8")


def editions(guide):
    """The last release's page and today's section, if their code differs."""
    today = read("docs/parts.md").split(f"\n## {SECTIONS[guide]}\n")[1].partition("\n## ")[0]
    pages = {"guides": read(f"tests/fixtures/guides/{guide}.md"), "docs": today}
    by_code = {repr([blocks(pages[name], language) for language in ("python", "sh", "toml")]): name for name in pages}
    return pytest.mark.parametrize("page", [pytest.param(pages[name], id=name) for name in by_code.values()])


def test_every_public_name_loads():
    assert all(getattr(marl_vad, name).__name__.endswith(name) for name in marl_vad.__all__)


def test_the_observers_example():
    script = {}
    exec(*blocks(read("docs/observer.md"), "python"), script)
    assert script["say_unsure"] == pytest.approx(0.8669 / 1.8669, abs=1e-4)


def run_guide(page):
    marl_vad.PixelWrapper  # noqa: B018 - imports JaxMARL without losing pytest's streams
    script = {"__name__": "__main__"}
    exec("\n".join(blocks(page, "python")), script)
    assert script["firsts"][:, 0].nonzero()[0].tolist() == [0, 26]  # the rollout crosses a reset
    assert script["history"][-1] < 0.95 * script["history"][0]
    return script


def test_lvad_in_your_trainer():
    cnn = run_guide(read("docs/add-lvad.md"))["params"]["params"]["ScannedSlots_0"]["marl_vad_encoder"]["cnn"]
    assert np.abs(cnn["PlaneDense_0"]["bias"]).max() > 1e-3  # they start at 0


def test_and_as_the_last_release_had_it():
    script = run_guide(read("tests/fixtures/guides/add-lvad.md"))
    start = jax.jit(script["policy"].init)(script["key"], script["previous"], script["frames"], script["firsts"])
    before, after = (jax.tree.leaves(p["params"]["SlotEncoder_0"])[0] for p in (start, script["params"]))
    assert np.abs(after - before).max() > 1e-3
    _, terms = jax.jit(script["mirror_loss"])(script["params"], script["key"], 0.0)
    assert terms["trust"] < 0.1 and terms["action_error"] == pytest.approx(np.log(5), abs=1e-3)  # it knows no move yet


def follow(page, tmp_path):
    """Save a guide's file and type its command, outside the checkout. Returns the last arm's run."""
    (source,), (line,) = blocks(page, "python"), blocks(page, "sh")
    name, words = re.search(r"Save this as `(.*?)`", page)[1], shlex.split(line)
    assert len(source.splitlines()) < 60
    (tmp_path / name).write_text(source)
    with contextlib.chdir(tmp_path):
        assert main([*words[1:], "--workers", "1"]) == 0
    out = tmp_path / words[-1]
    run = out / pd.read_csv(out / "report/summary.csv").arm.iloc[-1] / "seed_0"
    assert f"{name}:" in (run / "config.toml").read_text()
    return run


@editions("add-a-loss")
def test_add_a_loss(page, tmp_path):
    errors = pd.read_csv(follow(page, tmp_path) / "metrics.csv")["agent_0/aux_error"]
    assert 0 < errors.iloc[-1] < errors.iloc[0]
    (tmp_path / "sweep.toml").write_text(*blocks(page, "toml"))
    runs = marl_vad.load_study(config=tmp_path / "sweep.toml").runs
    assert [make_loss(config).weight for config in runs[2::2]] == [0.1, 1.0, 10.0]


@editions("add-an-encoder")
def test_add_an_encoder(page, tmp_path):
    run = marl_vad.TrainedRun(follow(page, tmp_path))
    assert run.params["encoder"]["network"]["Conv_0"]["kernel"].shape == (8, 8, 3, 32)
    assert np.abs(run.params["encoder"]["network"]["Conv_0"]["bias"]).max() > 0  # they start at 0


@editions("add-a-task")
def test_add_a_task(page, tmp_path):
    curve = pd.read_csv(follow(page, tmp_path) / "eval.csv")
    assert (curve.episode_length == 20).all() and (curve.return_agent_0 == curve.return_agent_1).all()


@editions("add-an-algorithm")
def test_add_an_algorithm(page, tmp_path):
    run = follow(page, tmp_path)
    assert {"agent_0/entropy", "agent_0/aux_recon"} <= set(pd.read_csv(run / "metrics.csv"))
    write_gif(marl_vad.TrainedRun(run), tmp_path / "episode.gif")
    assert len(iio.imread(tmp_path / "episode.gif")) == 27
