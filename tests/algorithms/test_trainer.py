import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from jax.sharding import Mesh

from marl_vad import Clip, load_study
from marl_vad.algorithms.assembly import make_algorithm
from marl_vad.algorithms.execution import Execution
from marl_vad.algorithms.stepper import Stepper


def assert_close(one, other):
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=2e-3, atol=2e-3), one, other)


@pytest.fixture(scope="module")
def reference(smoke):
    """Two updates of two seeds of vad, in two pieces each, on the CPU path."""
    config = smoke("vad-light", piece_size=4)
    stepper = Stepper(make_algorithm(config))
    starts = [stepper.algorithm.init(seed) for seed in (0, 1)]
    states, metrics = stepper.advance(starts, 2)
    return config, starts, metrics, stepper.evaluate(states)


def test_the_gpu_path_gives_the_cpu_paths_numbers_from_one_compilation(reference):
    config, starts, metrics, scores = reference
    stepper = Stepper(make_algorithm(config, Execution(fused=True)), fused=True)
    states, fused = stepper.advance(starts, 2)
    assert_close((fused, stepper.evaluate(states)), (metrics, scores))
    assert not np.allclose(fused[0]["return_mean"], fused[1]["return_mean"])
    stepper.advance(states, 1)
    assert stepper._update._cache_size() == 1


@pytest.mark.parametrize("algorithm", ["mappo", "qmix"])
def test_so_it_does_for_the_other_algorithms(game, algorithm):
    config = game("Fuse", "state", algorithm=algorithm, ppo={"gamma": 0.5}, total_steps=6400)
    host, fused = Stepper(make_algorithm(config)), Stepper(make_algorithm(config, Execution(fused=True)), fused=True)
    assert_close(*(stepper.advance([host.algorithm.init(0)], 3)[1] for stepper in (host, fused)))


@pytest.mark.skipif(jax.device_count() < 2, reason="there is one GPU")
def test_two_devices_give_one_devices_numbers(reference):
    config, starts, metrics, scores = reference
    trainer = make_algorithm(config, Execution(mesh=Mesh(np.array(jax.devices()), ("episodes",))))
    stepper = Stepper(trainer)
    states, spread = stepper.advance(starts[:1], 2)
    assert_close((spread[0], stepper.evaluate(states)[0]), (metrics[0], scores[0]))
    assert trainer.evaluate(states[0])["return_mean"].sharding.num_devices == 2


def test_the_piece_size_changes_no_result(reference):
    config, starts, metrics, _ = reference
    stepper = Stepper(make_algorithm(config.model_copy(update={"piece_size": 1})))
    assert_close(stepper.advance(starts[:1], 2)[1][0], metrics[0])


def test_a_sweep_of_weights_and_rates_compiles_once_and_each_takes_effect(reference, smoke, caplog):
    _, starts, metrics, _ = reference
    config = smoke("vad-light", piece_size=4, vad={"elbo_weight": 7.0}, ppo={"learning_rate": 1e-4})
    with jax.log_compiles():
        _, (other,) = Stepper(make_algorithm(config)).advance(starts[:1], 2)
        jax.jit(lambda x: x + 1)(0)
    assert [line.split()[1] for line in caplog.messages if line.startswith("Compiling")] == ["jit(<lambda>)"]
    assert other["agent_1/approx_kl"][0] < 0.1 * metrics[0]["agent_1/approx_kl"][0]
    assert other["agent_0/aux_loss"][0] != pytest.approx(metrics[0]["agent_0/aux_loss"][0], rel=0.05)


def test_the_log_is_per_agent_and_raw(game):
    trainer = make_algorithm(game("Dice", "blind", ppo={"reward_shift": 5.0, "reward_scale": 3.0}))
    state, metrics = trainer.update(trainer.init(0))
    assert metrics["return_mean"] == pytest.approx(2, abs=0.5)  # four numbers from 0 to 1
    np.testing.assert_allclose(
        trainer.evaluate(state)["return_agent_1"][:16], trainer.play(state, jnp.arange(16)).rewards[..., 1].sum(0), 1e-6
    )


def test_every_arm_is_evaluated_on_the_same_episodes_each_with_its_own_luck(game):
    seen = []
    for arm in ("blind", "state"):
        trainer = make_algorithm(game("Dice", arm))
        seen.append(trainer.evaluate(state := trainer.init(0))["return_mean"])
    np.testing.assert_array_equal(*seen)
    assert len(set(seen[0].tolist())) == 64
    assert abs(trainer.update(state)[1]["return_mean"] - seen[0][:16].mean()) > 1e-4  # it never trains on them


def test_the_thesis_build_updates_and_its_loss_falls_on_a_fixed_batch():
    few = {"arms": ["vad"], "num_envs": 1, "episode_length": 1, "ppo": {"minibatches": 1, "epochs": 1}}
    trainer = make_algorithm(load_study("thesis", settings=few).runs[0])
    state, metrics = trainer.update(trainer.init(0))
    assert np.isfinite(list(metrics.values())).all()

    learner, key = trainer.learners["agent_0"], jax.random.key(0)
    frames = learner.display(trainer.side(trainer.play(state, jnp.arange(1)), 0).records, 2)
    params = {part: state.learners["agent_0"].params[part] for part in ("encoder", "loss")}

    @jax.jit
    @jax.value_and_grad
    def objective(params):
        slots = learner.network.encoder.apply({"params": params["encoder"]}, frames)
        assert slots.shape == (2, 1, 6, 4 + 128)
        return learner.loss.apply({"params": params["loss"]}, Clip(slots, frames), key)[0]

    descend, losses = jax.jit(lambda params, grads: optax.tree.add_scale(params, -1e-3, grads)), []
    for _ in range(3):
        loss, grads = objective(params)
        params, losses = descend(params, grads), [*losses, loss]
    assert losses[0] > losses[1] > losses[2]
