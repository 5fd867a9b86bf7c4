"""The tasks in which another agent's mind matters: what is shown, what is hidden, and what the scripts do."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from marl_vad.config.run import task_config
from marl_vad.rendering.render import render
from marl_vad.tasks.interface import make_task
from marl_vad.tasks.recipe import Dynamic

KEY = jax.random.key(0)


def made(name, steps, **settings):
    return make_task(task_config({"task": name, "episode_length": steps} | settings))


def scripted(task, episodes):
    """The `B T` states and rewards, with the expert in the place of every learner."""

    def step(carry, key):
        state, memories = carry
        actions, memories = zip(*(task.script_step(key, state, own, n) for n, own in enumerate(memories)), strict=True)
        state, rewards = task.step(key, state, actions)
        return (state, memories), (state, rewards)

    def play(key):
        state = task.reset(key)
        memories = tuple(task.script_start(jax.random.fold_in(key, 9 + n), state, n) for n in range(task.num_agents))
        return jax.lax.scan(step, (state, memories), jax.random.split(key, task.config.episode_length))[1]

    return jax.device_get(jax.jit(jax.vmap(play))(jax.random.split(KEY, episodes)))


def test_the_prey_keeps_to_the_field_and_state_is_told_only_what_is_in_view():
    task = made("pursuit", 40)
    states, rewards = scripted(task, 32)
    assert (np.abs(states.p_pos[:, :, 3]).max(-1) < 1).mean() > 0.95 and rewards[..., 0].sum(1).mean() > 20

    def told(x):
        state = jax.tree.map(lambda own: own[0, 0], states)
        return task.entities(state.replace(p_pos=jnp.zeros((6, 2)).at[3, 0].set(x)), 0)[0]

    assert (told(1.3) == told(1.9)).all() and (told(1.0) != told(1.1)).any()


@pytest.mark.parametrize(("informative", "least", "most"), [(True, 0.9, 1), (False, 0.3, 0.7)])
def test_the_guide_goes_to_the_landmark_that_pays_unless_it_is_the_control(informative, least, most):
    task = made("adversary", 26, informative=informative)
    last = jax.tree.map(lambda x: x[:, -1], scripted(task, 64)[0])
    nearest = np.linalg.norm(last.p_pos[:, 2:] - last.p_pos[:, 1:2], axis=-1).argmin(-1)
    assert least <= (nearest == last.goal).mean() <= most


def test_nothing_that_the_adversary_is_given_shows_the_goal():
    task = made("adversary", 26)

    def given(goal):
        state = task.reset(KEY).replace(goal=goal)
        return task.picture(state, 0), task.entities(state, 0), task.blindfolded(state, 0)

    jax.tree.map(np.testing.assert_array_equal, *map(jax.jit(given), (0, 1)))


def test_the_recipe_is_served_once_an_episode_and_shows_nowhere_in_the_learner_s_room():
    task = made("recipe", 50)
    states, rewards = scripted(task, 8)
    assert rewards[..., 0].sum(1).tolist() == [20] * 8
    game = jax.tree.map(lambda x: jnp.asarray(x[0, 0]), states.game)

    def given(agent, x, y, ingredient):
        place = game.agents.pos.replace(x=jnp.full(2, x), y=jnp.full(2, y))
        state = game.replace(
            agents=game.agents.replace(pos=place), recipe=jnp.int32(3 * Dynamic.ingredient(ingredient))
        )
        return jnp.append(render(task.draw(state, agent), 32), task.env.get_obs(state)[f"agent_{agent}"])

    differs = jax.jit(jax.vmap(lambda x, y: (given(0, x, y, 0) != given(0, x, y, 1)).any()))
    assert differs(np.array([1, 1, 1, 2, 2, 2, 5]), np.array([1, 2, 3, 1, 2, 3, 2])).tolist() == [False] * 6 + [True]


def test_a_marine_sees_each_enemy_in_range_by_its_hue_and_its_health_by_its_size():
    task = made("smax", 40)
    state = jax.jit(task.reset)(KEY).game
    places = jnp.array([[10.0, 10], [10, 12], [10, 14], [14.5, 10], [10, 5.5], [19.5, 10]])
    battle = state.state.replace(unit_positions=places, unit_health=jnp.array([45.0, 45, 45, 45, 9, 45]))
    scene = task.draw(state.replace(state=battle), 0)
    np.testing.assert_allclose(scene.position[3:5], [[0.5, 0], [0, -0.5]])
    np.testing.assert_allclose(scene.colour[3:], [[1, 1, 0], [0, 1, 0], [0, 1, 1]], atol=1e-6)
    assert np.abs(scene.position[5]).min() > 2 and scene.radius[4] < scene.radius[3]


def test_the_expert_marines_win_most_battles():
    states, _ = scripted(made("smax", 30), 32)
    alive = states.game.state.unit_alive[np.arange(32), states.done.argmax(1)]
    assert (alive[:, :3].any(1) & ~alive[:, 3:].any(1)).mean() > 0.7
