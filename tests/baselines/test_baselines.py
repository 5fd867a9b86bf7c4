import ast
import shutil

import jax
import pandas as pd
import pytest
from marl_vad.algorithms.vdn import q_values

import marl_vad
from marl_vad.algorithms.rollout import observed
from marl_vad.reporting.watch import write_gif

AS_STORED = {
    ("MAPPO", "state"): [-2.0722, -1.9373, -1.1497, -1.4204, -1.7623],
    ("MAPPO", "vad"): [-2.0008, -1.9795, -1.1264, -1.5662, -1.6419],
    ("VDN", "state"): [-0.6835, -0.7033, -0.7265, -0.8130, -0.6918],
    ("VDN", "vad"): [-0.7444, -0.7341, -0.8349, -0.6355, -0.5452],
}
"""Agent 0's log-probabilities or Q-values in one state, from the networks of the release that stored the runs."""


def test_only_public_names_are_used(root):
    nodes = list(ast.walk(ast.parse((root / "baselines/a2c.py").read_text())))
    imported = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    imported += [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    assert [module for module in imported if module.startswith("marl_vad")] == ["marl_vad"]
    used = {node.attr for node in nodes if isinstance(node, ast.Attribute) and ast.unparse(node.value) == "marl_vad"}
    assert used and used <= set(marl_vad.__all__)


@pytest.mark.parametrize("arm", ["state", "vad"])
@pytest.mark.parametrize("name", ["MAPPO", "VDN"])
def test_a_half_finished_run_of_format_1_plays_as_it_did_and_resumes(root, tmp_path, train, name, arm):
    path = shutil.copytree(root / "tests/fixtures/format_1" / name.lower() / arm, tmp_path / arm) / "seed_0"
    before, run = pd.read_csv(path / "eval.csv"), marl_vad.TrainedRun(path)
    player, params = run.trainer.team[0], {"params": run.trainer.acting(run.state)["agent_0"]}
    records = jax.tree.map(lambda x: x[None, None], player.record(run.trainer.task.reset(jax.random.key(0))))
    outputs, _ = jax.jit(lambda: player.network.apply(params, observed(player.display, records, 2)))()
    found = outputs[0].logits if name == "MAPPO" else q_values(outputs)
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
