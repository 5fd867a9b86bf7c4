import jax
import jax.numpy as jnp
import numpy as np
import pytest

from marl_vad.config.parts import TASKS
from marl_vad.config.run import task_config
from marl_vad.rendering.render import render
from marl_vad.tasks.interface import make_task
from marl_vad.tasks.mpe import jaxmarl

KEY = jax.random.key(0)
SPOTS = [[-0.8, 0.0], [0.0, 0.5], [0.7, -0.3]]


def frame(world, agent, state):
    return render(world.picture(state, agent))


def made(name, **settings):
    return make_task(task_config({"task": name} | settings))


@pytest.fixture(scope="module")
def world():
    return made("simple_spread")


def placed(world, positions):
    return world.reset(KEY).replace(p_pos=jnp.array(positions, jnp.float32))


def step(world, state, *actions):
    return world.step(KEY, state, [jnp.array(action) for action in actions])


def test_agents_apart_on_their_own_landmarks_earn_zero(world):
    state, rewards = step(world, placed(world, SPOTS + SPOTS), 0, 0, 0)
    np.testing.assert_allclose(rewards, 0, atol=1e-6)
    scores = world.score(jax.tree.map(lambda x: x[None, None], state), rewards[None, None])
    assert scores["landmarks_covered"] == 3 and scores["collisions"] == 0


def test_a_collision_costs_the_two_agents_in_it(world):
    agents = [[-0.8, 0.0], [-0.6, 0.0], [0.7, -0.3]]
    state, rewards = step(world, placed(world, [*agents, [-0.8, 0.0], [-0.6, 0.4], [0.7, -0.3]]), 0, 0, 0)
    np.testing.assert_allclose(rewards, [-0.7, -0.7, -0.2], atol=1e-6)
    scores = world.score(jax.tree.map(lambda x: x[None, None], state), rewards[None, None])
    assert scores["landmarks_covered"] == 2 and scores["collisions"] == 1


def test_an_action_moves_the_pixels_one_step_late(world):
    start = placed(world, SPOTS + SPOTS)
    first, _ = step(world, start, 2, 0, 0)
    second, _ = step(world, first, 0, 0, 0)
    frames = [frame(world, 0, state) for state in (start, first, second)]
    assert [not np.array_equal(a, b) for a, b in zip(frames, frames[1:], strict=False)].index(True) == world.action_lag
    np.testing.assert_allclose(second.p_pos[0], [-0.75, 0.0], atol=1e-6)


def test_sorted_observations_put_the_nearest_first(world):
    state = placed(world, [[0, 0], [0.9, 0], [0, -0.5], [0.7, 0], [0, 0.1], [-0.4, 0]])
    expected = [0, 0, 0, 0, 0, 0.1, -0.4, 0, 0.7, 0, 0, -0.5, 0.9, 0]
    np.testing.assert_allclose(world.observe(state, 0), expected, atol=1e-6)


def test_the_view_stays_put_when_an_agent_walks_out(world):
    landmarks = [[-0.5, -0.8], [0.0, -0.8], [0.5, -0.8]]
    inside = frame(world, 0, placed(world, [[0, 0.8], *SPOTS[:2], *landmarks]))
    outside = frame(world, 0, placed(world, [[0, 9.0], *SPOTS[:2], *landmarks]))
    assert inside[44:].max() > 0 and not np.array_equal(inside, outside)
    np.testing.assert_array_equal(inside[44:], outside[44:])


@pytest.mark.parametrize("name", ["simple_adversary", "simple_push"])
def test_the_goal_is_drawn_only_for_those_who_know_it(name):
    world = made(name)
    one, other = (world.reset(KEY).replace(goal=jnp.array(goal)) for goal in (0, 1))
    np.testing.assert_array_equal(frame(world, 0, one), frame(world, 0, other))
    assert not np.array_equal(frame(world, 1, one), frame(world, 1, other))


def test_a_forest_hides_an_agent_from_all_but_the_leader():
    world = made("simple_world_comm")
    others = [[-0.9, 0.9], [-0.5, 0.9], [0.0, 0.9], [0.5, 0.9], [0.9, 0.9]]
    landmarks = [[-0.9, 0.0], [0.9, 0.1], [0.9, -0.2], [0.0, -0.5], [0.7, -0.9]]
    one, other = (placed(world, [*others, [x, -0.5], *landmarks]) for x in (-0.1, 0.1))
    np.testing.assert_array_equal(frame(world, 4, one), frame(world, 4, other))
    assert not np.array_equal(frame(world, 0, one), frame(world, 0, other))


@pytest.mark.parametrize("name", [name for name in TASKS.names if name.startswith("simple")])
def test_a_scenario_has_jaxmarl_s_own_number_of_agents_and_grows_or_says_that_it_cannot(name):
    world = made(name)
    assert world.num_agents == len(jaxmarl.make(world.jaxmarl_id).agents)
    if name.removeprefix("simple_") in ("spread", "tag", "adversary", "push", "world_comm", "facmac"):
        assert len(made(name, num_agents=world.num_agents + 1).env.agents) == world.num_agents + 1
    else:
        with pytest.raises(ValueError, match=f"num_agents must be {world.num_agents}"):
            made(name, num_agents=world.num_agents + 1)
