from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from marl_vad import load_study
from marl_vad.config.run import task_config
from marl_vad.rendering.scene import RED
from marl_vad.tasks.cooks import STAY
from marl_vad.tasks.interface import make_task

KEY = jax.random.key(0)
LANDMARKS = jnp.array([[0.0, 0], [1, 0], [0, -1]])


def task_of(name):
    return make_task(task_config(load_study(settings={"task": name, "arms": ["pixel"]}).runs[0].model_dump()))


def at_rest(task, agents):
    return replace(task.reset(KEY), p_pos=jnp.concatenate([jnp.asarray(agents), LANDMARKS]))


def play(task, policy, steps):
    def step(state, key):
        actions = [policy(key, state), *(task.partner_action(key, state, agent) for agent in task.partners)]
        state, rewards = task.step(key, state, actions)
        return state, (state, rewards)

    return jax.jit(lambda key: jax.lax.scan(step, task.reset(key), jax.random.split(key, steps))[1])(KEY)


@pytest.mark.parametrize(("gap", "paid"), [(0.09, 1), (0.11, 0)])
def test_sparse_pays_only_while_every_landmark_is_closely_covered(gap, paid):
    task = task_of("sparse")
    state = at_rest(task, LANDMARKS.at[2, 0].add(gap))
    assert task.step(KEY, state, [jnp.int32(0)] * 3)[1].tolist() == [paid] * 3


def test_decoys_look_like_partners_drift_in_view_and_change_nothing_else():
    task, stay = task_of("decoys"), lambda key, state: jnp.int32(0)
    (states, rewards), (plain, plain_rewards) = play(task, stay, 60), play(task_of("partners"), stay, 60)
    np.testing.assert_allclose(states.p_pos, plain.p_pos, atol=1e-6)
    np.testing.assert_allclose(rewards, plain_rewards, atol=1e-6)
    strides = np.linalg.norm(np.diff(states.decoy_position, axis=0), axis=-1)
    assert np.abs(states.decoy_position).max() <= 1.2 and np.ptp(strides, axis=0).max() < 1e-5 and strides.min() > 0.03
    scene = task.picture(jax.tree.map(lambda x: x[0], states), 0)
    red = np.isclose(scene.colour, RED).all(-1)
    assert scene.radius[red].tolist() == pytest.approx([0.15 / 1.4] * 4)
    first = [own.entities(own.reset(KEY), 0) for own in (task, task_of("partners"))]
    jax.tree.map(np.testing.assert_array_equal, *first)


def test_the_expert_goes_to_the_landmark_that_novices_leave_and_not_to_the_nearest():
    task = task_of("novices")
    state = at_rest(task, [[0.0, -0.35], [0, 0], [1, 0]])
    assert jax.jit(lambda state: task.expert_action(KEY, state, 0))(state) == 3  # down


def test_the_partner_cook_delivers_nothing_alone_and_a_soup_in_about_36_steps_with_the_expert():
    task = task_of("overcooked")
    states, rewards = play(task, lambda key, state: jnp.int32(STAY), 120)
    assert rewards.sum() == 0 and states.bonus[:, 1].sum() == 9  # three onions, at 3 each
    assert play(task, lambda key, state: task.expert_action(key, state, 0), 120)[1][:, 0].sum() == 3 * 20
