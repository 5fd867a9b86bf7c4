import jax
import jax.numpy as jnp
import pytest
from marl_vad.launch.memory import check_fits, stored_bytes, working_bytes

from marl_vad import UsageError
from marl_vad.algorithms.assembly import make_algorithm
from marl_vad.launch.limits import GIGABYTE


def size(tree):
    return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))


@pytest.mark.parametrize(
    ("arm", "changes"),
    [
        ("pixel", {"task": "textured", "algorithm": "mappo"}),
        ("cnn", {"task": "partners"}),
        ("keypoints", {"task": "textured", "algorithm": "vdn"}),
    ],
)
def test_the_estimate_covers_what_an_update_stores(smoke, arm, changes):
    config = smoke(arm, **changes)
    trainer = make_algorithm(config)
    state = jax.eval_shape(trainer.init, jnp.uint32(0))
    numbers = jnp.arange(config.num_envs)
    episodes, _ = jax.eval_shape(trainer.rollout.play, trainer.acting(state), jax.random.key(0), numbers, 0.0)
    kept = size(episodes if trainer.uses_states else episodes.experience) + size((state.extra or {}).get("buffer"))
    assert kept <= stored_bytes(config) < 1.6 * kept


@pytest.mark.parametrize(
    ("arm", "changes", "counted"),
    [
        ("vad", {"ppo": {"encoder_share": 1}}, 108),
        ("recon", {"encoder": {"kind": "cnn"}, "ppo": {"encoder_share": 1}}, 209),
        ("vad", {"encoder": {"kind": "keypoints"}, "render": {"size": 128}, "algorithm": "mappo"}, 204),
        ("pixel", {"algorithm": "vdn", "vdn": {"batch_episodes": 256}}, 231),
    ],
)
def test_the_estimate_covers_a_gradient_step(smoke, arm, changes, counted):
    """`counted` is megabytes by XLA's `memory_analysis` of a whole update on a CPU, which takes 30 s to compile."""
    assert counted <= working_bytes(smoke(arm, task="textured", num_envs=128, **changes)) / 2**20 < 2.1 * counted


def test_a_buffer_that_can_not_fit_is_refused_and_long_episodes_that_can_are_not(smoke):
    check_fits(smoke("blind", num_envs=64, episode_length=2000), 4 * GIGABYTE)
    check_fits(smoke("cnn", env="overcooked", num_envs=1024), 4 * GIGABYTE)
    with pytest.raises(UsageError, match="with its buffer needs .* --vdn.buffer-episodes"):
        check_fits(smoke("blind", algorithm="vdn", vdn={"buffer_episodes": 2**20}), 4 * GIGABYTE)
