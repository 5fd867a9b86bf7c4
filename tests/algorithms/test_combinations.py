"""A setting takes effect or is refused before anything compiles. These are traced, and never run."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import Mesh

from marl_vad import UsageError
from marl_vad.algorithms.assembly import check_run, make_algorithm
from marl_vad.algorithms.execution import Execution
from marl_vad.config.settings import nest

CHOICES = {
    "algorithm": ["ippo", "mappo", "vdn", "qmix"],
    "policy.memory": ["gru", "none"],
    "arm": ["vad", "vad-self", "recon", "savi", "spr", "inverse", "vad+spr", "pixel"],
    "encoder.kind": ["light", "plain", "slots", "cnn", "keypoints", "tracker", "nature"],
    "task": ["partners", "textured", None, None],
    "pixel_agents": [None, None, (0, 2)],
    "rollout_length": [None, 5],
    "policy.own_actions": [False, True],
    "share_parameters": [False, True],
    "render.size": [64, 20],
}


def drawn(count):
    """Settings in which every choice appears about equally often."""
    rng = np.random.default_rng(0)
    columns = [rng.permutation(np.resize(np.arange(len(values)), count)) for values in CHOICES.values()]
    chosen = (
        [values[n] for values, n in zip(CHOICES.values(), row, strict=True)] for row in zip(*columns, strict=True)
    )
    return [{name: value for name, value in zip(CHOICES, row, strict=True) if value} for row in chosen]


def assert_traces(config, execution=Execution()):  # noqa: B008
    trainer = make_algorithm(config, execution)
    state = jax.eval_shape(trainer.init, jnp.uint32(0))
    after, metrics = jax.eval_shape(trainer.update, state)
    assert jax.tree.map(lambda x: (x.shape, x.dtype), after) == jax.tree.map(lambda x: (x.shape, x.dtype), state)
    assert any("aux_loss" in name for name in metrics) == bool(config.agent.losses)
    return state


@pytest.mark.parametrize("settings", drawn(8), ids=lambda settings: "-".join(map(str, settings.values())))
def test_any_algorithm_goes_with_any_task_encoder_and_loss(smoke, settings):
    kind, arm = settings["encoder.kind"], settings["arm"]
    refusal = "black background" if kind in ("light", "plain") and settings.get("task") == "textured" else None
    if (kind == "nature" and arm.startswith("vad")) or (kind in ("cnn", "nature") and "policy.own_actions" in settings):
        refusal = "needs slots"
    if "task" in settings and "pixel_agents" in settings:
        del settings["pixel_agents"]  # the others are scripted
    if refusal:
        with pytest.raises(UsageError, match=refusal):
            check_run(smoke(**nest(settings)))
    else:
        assert_traces(smoke(**nest(settings)))


@pytest.mark.parametrize(
    ("arm", "changes"),
    [
        *(("pixel", {"env": name}) for name in ("simple_adversary",)),
        ("pixel", {"env": "simple_world_comm", "pixel_agents": [0, 5]}),
        ("pixel", {"encoder": {"kind": "light", "cnn": "savi"}}),
        ("inverse", {"continuous": True, "precision": "bfloat16"}),
        *(("state", {"env": name}) for name in ("simple_crypto", "simple_speaker_listener")),
    ],
)
def test_shapes_follow_the_scenario(smoke, arm, changes):
    config = smoke(arm, **changes)
    assert len(assert_traces(config).learners) == getattr(config, "num_agents", 2)


@pytest.mark.parametrize(
    ("arm", "task", "algorithm"),
    [
        ("vad-mirror+reward", "lookalikes", "vdn"),
        ("bco", "overcooked", "ippo"),
        ("vad-self+savi+spr+reward", "overcooked", "ippo"),
        ("drq-keypoints", "sparse", "mappo"),
        ("cnn", "lookalikes", "ippo"),
        ("state-imitator", "overcooked", "qmix"),
    ],
)
def test_the_suite_s_arms_go_with_its_tasks(smoke, arm, task, algorithm):
    assert_traces(smoke(arm, task=task, algorithm=algorithm))


@pytest.mark.parametrize(
    ("arm", "algorithm"), [("curl+drq", "ippo"), ("vad-mirror+spr", "qmix"), ("state-imitator", "mappo")]
)
def test_they_go_with_a_team_that_shares_weights_and_has_a_memory(smoke, arm, algorithm):
    team = {"pixel_agents": [0, 1, 2], "share_parameters": True, "policy": {"memory": "gru"}, "rollout_length": 5}
    assert "agent_1" not in assert_traces(smoke(arm, algorithm=algorithm, **team)).learners


def test_the_broadcast_decoder_goes_on_two_devices(smoke):
    mesh = Mesh(np.array(jax.devices()), ("episodes",))
    assert_traces(smoke("recon", decoder={"kind": "broadcast"}), Execution(mesh=mesh))


def test_scripted_prey_gets_no_learner_and_is_in_the_frame(smoke):
    config = smoke("pixel", env="simple_facmac", continuous=True)
    assert list(assert_traces(config).learners) == ["agent_0", "agent_1", "agent_2"]
    task = make_algorithm(config).task
    scene = jax.jit(lambda key: task.picture(task.reset(key), 0))(jax.random.key(0))
    assert scene.position.shape == (6, 2) and np.abs(scene.position).max() < 1


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"env": "simple_world_comm", "num_agents": 3, "continuous": True}, "at least 4"),
        ({"algorithm": "mappo", "policy": {"shared_trunk": True}}, "shared_trunk is no setting"),
        ({"algorithm": "vdn", "ppo": {"clip": 0.1}}, "clip is no setting"),
        ({"algorithm": "vdn", "env": "simple_tag"}, "competitive"),
        ({"num_envs": 7}, "multiple of ppo.minibatches"),
        ({"encoder": {"kind": "cnn", "iterations": 2}}, "iterations is no setting"),
    ],
)
def test_what_cannot_take_effect_is_refused(smoke, changes, message):
    with pytest.raises(UsageError, match=message):
        check_run(smoke("pixel", **changes))


@pytest.mark.parametrize("changes", [{"ppo": {"clip_value": True}}, {"policy": {"activation": "tanh"}}])
def test_mappos_critic_reads_these_settings(game, changes):
    def program(**changes):
        trainer = make_algorithm(game("Cue", "state", algorithm="mappo", **changes))
        state = jax.eval_shape(trainer.init, jnp.uint32(0))
        return jax.jit(lambda state: trainer.update(state)[0].params["critic"]).lower(state).as_text()

    operation = "tanh" if "policy" in changes else "maximum"
    assert program(**changes).count(f"stablehlo.{operation}") > program().count(f"stablehlo.{operation}")
