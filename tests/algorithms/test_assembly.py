import jax
import jax.numpy as jnp
import pytest
from games import Cue

from marl_vad import Scene, UsageError
from marl_vad.algorithms.assembly import check_run, peak_bytes


class Bright(Cue):
    def picture(self, state, agent):
        return jnp.full((16, 16, 3), 255.0 * state)


class BrightScene(Cue):
    def picture(self, state, agent):
        return Scene(jnp.zeros((1, 2)), jnp.ones(1), jnp.array([[255.0, 0, 0]]))


class Mirrors(Cue):
    """It draws its own pixels: each agent's are as bright as its number."""

    def picture(self, state, agent):
        return jnp.full((16, 16, 3), [0, 255][agent], jnp.uint8)


@pytest.mark.parametrize("name", ["Bright", "BrightScene"])
def test_colours_out_of_range_are_refused(smoke, name):
    with pytest.raises(UsageError, match="from 0 to 255; floats .* must lie from 0 to 1"):
        check_run(smoke("cnn", task=f"{__file__}:{name}"))


def test_agents_share_weights_on_a_task_s_own_pixels_and_each_sees_its_own(smoke):
    from marl_vad.algorithms.assembly import make_algorithm

    trainer = make_algorithm(smoke("cnn", task=f"{__file__}:Mirrors", pixel_agents=[0, 1], share_parameters=True))
    (group,) = trainer.team.values()
    frames = group.display(group.record(jnp.int32(0)), 1)
    assert list(trainer.learners) == ["agent_0"] and frames[:, 0, 0, 0].tolist() == [0, 255]


def test_peak_bytes_by_hand():
    """The input, 4 kB, lives to the end. Beside it there are two of 40 kB, while one is made of the other."""

    def program(x):
        return jnp.sin(jnp.broadcast_to(x, (10, 1000))).sum() + x[0]

    assert peak_bytes(jax.make_jaxpr(program)(jnp.zeros(1000)).jaxpr) == pytest.approx(84_000, abs=16)
    assert peak_bytes(jax.make_jaxpr(jax.jit(program))(jnp.zeros(1000)).jaxpr) == pytest.approx(84_000, abs=4100)


def test_a_run_s_bytes_follow_its_buffer_and_a_vast_batch_is_not_traced(game):
    """An episode of Cue is five rows of a state, two actions and three flags, and four of two rewards."""
    small, large = (check_run(game("Cue", "blind", algorithm="vdn", vdn={"buffer_episodes": n})) for n in (256, 2**20))
    assert small < 2**22 and 107 * 2**20 < large < 4 * 107 * 2**20
    assert check_run(game("Cue", "blind", num_envs=2**30), room=2**32) > 2**32
