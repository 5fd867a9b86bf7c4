"""The two trainers that stand alone."""

import runpy

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import marl_vad

SCRIPTS = ("ippo_rnn", "pqn_vdn_rnn")


@pytest.fixture(scope="module")
def scripts(root):
    marl_vad.PixelWrapper  # noqa: B018 - imports JaxMARL without losing pytest's streams
    return {name: runpy.run_path(str(root / f"baselines/{name}.py")) for name in SCRIPTS}


@pytest.mark.parametrize("name", SCRIPTS)
def test_at_most_ten_lines_add_the_loss_and_an_update_traces(root, scripts, name):
    lines = (root / f"baselines/{name}.py").read_text().splitlines()
    marked = [line for line in lines if line.endswith("# loss")]
    assert len(marked) <= 10 and all(line in marked for line in lines[6:] if "auxiliary" in line or "Loss(" in line)
    start, update, _ = scripts[name]["make_train"]("cnn", "vad", 1)
    key = jax.random.key(0)
    assert "Loss_0" in update.eval_shape(start.eval_shape(key), key).params["params"]


def rollout(script, rewards, values):
    """Of one environment, whose three agents have these scaled rewards and values."""
    raw = jnp.array(rewards)[:, None].repeat(3, 1) / script["REWARD_SCALE"] - script["REWARD_SHIFT"]
    fields = dict.fromkeys(script["Transition"]._fields) | {
        "reward": raw,
        "value": jnp.array(values)[:, None].repeat(3, 1),
    }
    return script["Transition"](**fields)


def test_advantages_and_returns_bootstrap_from_the_last_row(scripts):
    ippo, pqn = (scripts[name] for name in SCRIPTS)
    played = [1.0, 0.0, 99.0], [0.0, 2.0, 10.0]
    np.testing.assert_allclose(ippo["estimate_advantages"](rollout(ippo, *played))[:, 0], [2.8 + 0.72 * 7, 7], 1e-5)
    np.testing.assert_allclose(
        pqn["lambda_returns"](rollout(pqn, *played))[:, 0], [3 + 0.9 * (0.7 * 27 + 0.3 * 6), 27], 1e-5
    )


def test_an_earlier_curve_is_not_overwritten(scripts, tmp_path):
    (tmp_path / "eval.csv").write_text("mine")
    for script in scripts.values():
        with pytest.raises(SystemExit):
            script["main"](["--out", str(tmp_path)])
    assert (tmp_path / "eval.csv").read_text() == "mine"


@pytest.mark.parametrize("name", SCRIPTS)
def test_a_script_trains_and_logs(scripts, name, tmp_path):
    scripts[name]["main"](["--total-steps", "1600", "--out", str(tmp_path), "--wandb", "offline"])
    curve = pd.read_csv(tmp_path / "eval.csv")
    assert curve.env_steps.tolist() == [0, 832, 1664] and curve.return_mean.nunique() == 3
    assert list(tmp_path.glob("wandb/offline-run-*"))
