import jax
import jax.numpy as jnp
import numpy as np
import pytest
from games import Cue

from marl_vad import PixelWrapper, RenderConfig, Scene, UsageError, as_images
from marl_vad.algorithms.assembly import check_run, make_algorithm
from marl_vad.config.parts import TASKS
from marl_vad.rendering.scene import BLUE
from marl_vad.tasks.library import jaxmarl

KEY = jax.random.key(0)
MESSAGES = ("simple_crypto", "simple_reference", "simple_speaker_listener")


class Apart(Cue):
    def picture(self, state, agent):
        places = jnp.array([[-0.25, 0.0], [0.25, 0.25]])
        return Scene(places, jnp.full(2, 0.1), jnp.eye(3)[:2], centre=places[agent])


@pytest.mark.parametrize("name", [name for name in TASKS.names if name.startswith("simple") and name not in MESSAGES])
def test_in_every_scenario_the_agent_that_looks_is_in_the_middle_and_the_rest_move_with_it(smoke, name):
    groups = [
        make_algorithm(smoke("cnn", task=name, render={"camera": own})).team["agent_0"] for own in ("fixed", "agent")
    ]
    fixed, centred = jax.jit(lambda: [group.record(group.task.reset(KEY)).content for group in groups])()
    (own,) = np.flatnonzero(np.isclose(fixed.colour[0], BLUE).all(-1))
    shown = np.abs(fixed.position[0]).max(-1) < 2
    assert np.abs(fixed.position[0, own]).min() > 1e-3 and (np.abs(centred.position[0, ~shown]) > 2).all()
    np.testing.assert_allclose(centred.position[0, shown], fixed.position[0, shown] - fixed.position[0, own], atol=1e-6)


def test_so_it_is_for_a_user_s_scene_with_a_centre(smoke):
    render, team = {"camera": "agent", "size": 16}, {"pixel_agents": [0, 1], "share_parameters": True}
    (group,) = make_algorithm(smoke("cnn", task=f"{__file__}:Apart", render=render, **team)).team.values()
    frames = np.asarray(as_images(group.display(group.record(0), 1)))
    middles = [[np.argwhere(frame[..., thing] > 0.2).mean(0).tolist() for thing in (0, 1)] for frame in frames]
    assert middles == [[[7.5, 7.5], [5.5, 11.5]], [[9.5, 3.5], [7.5, 7.5]]]
    with pytest.raises(UsageError, match="needs the Scene's centre"):
        check_run(smoke("cnn", task="games:Cue", render=render))


def test_and_in_the_wrapper():
    env = PixelWrapper(jaxmarl.make("MPE_simple_v3"), config=RenderConfig(camera="agent"))
    frame = np.asarray(jax.jit(env.reset)(KEY)[0]["agent_0"])
    assert np.argwhere(frame[..., 2] > 200).mean(0).tolist() == [31.5, 31.5]


def test_swapped_colours_make_the_agent_red_its_teammates_green_and_the_landmarks_blue(smoke):
    def strongest(swap):
        task = make_algorithm(smoke("pixel", task="centred", render={"swap_colours": swap})).task
        return "".join("rgb"[channel] for channel in task.picture(task.reset(jax.random.key(0)), 0).colour.argmax(-1))

    assert (strongest(False), strongest(True)) == ("rrbggg", "ggrbbb")
