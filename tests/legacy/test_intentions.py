import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from marl_vad.legacy.video.intentions import Intentions

KEY, MODEL = jax.random.key(0), Intentions(16)
SHAPES, PRESENT = jnp.zeros((6, 32, 3, 5)), jnp.ones((6, 32, 3), bool)


def errands(key):
    """Slot 0 speeds up toward slot 1 or slot 2, which rest and look alike. Also where that goal lies from it."""
    place_key, goal_key = jax.random.split(key)
    places = jax.random.uniform(place_key, (32, 3, 2), minval=-1)
    way = places[jnp.arange(32), jax.random.randint(goal_key, (32,), 1, 3)] - places[:, 0]
    covered = 0.5 * jnp.linspace(0, 1, 6)[:, None, None] ** 2 * way
    position = jnp.tile(places, (6, 1, 1, 1)).at[:, :, 0].add(covered)
    velocity = jnp.diff(position, axis=0, prepend=position[:1])
    return jnp.concatenate([position, velocity, jnp.zeros((6, 32, 3, 1)).at[:, :, 0].set(1)], -1), way - covered


@pytest.fixture(scope="module")
def trained():
    optimiser = optax.adam(1e-2)

    def step(carry, key):
        params, moments = carry
        grads = jax.grad(lambda own: MODEL.apply(own, errands(key)[0], SHAPES, PRESENT)[1][..., 0].mean())(params)
        changes, moments = optimiser.update(grads, moments)
        return (optax.apply_updates(params, changes), moments), None

    @jax.jit
    def train():
        params = MODEL.init(KEY, errands(KEY)[0], SHAPES, PRESENT)
        return jax.lax.scan(step, (params, optimiser.init(params)), jax.random.split(KEY, 200))[0][0]

    params = train()
    return jax.jit(lambda slots, present=PRESENT: MODEL.apply(params, slots, SHAPES, present)[0])


def test_moves_reveal_which_of_two_lookalikes_is_the_goal(trained):
    slots, goal = errands(jax.random.key(1))
    found = np.linalg.norm(trained(slots)[:, :, 0, :2] - goal, axis=-1) < 0.05
    assert found[0].mean() < 0.5 and found[-1].mean() > 0.75


def test_a_frames_goal_reads_no_later_frame_and_no_absent_slot(trained):
    slots = errands(KEY)[0]
    assert np.array_equal(trained(slots)[:3], trained(slots.at[3:].multiply(-1))[:3])
    only_one = trained(slots, PRESENT.at[..., 2].set(False))[:, :, 0]
    np.testing.assert_allclose(only_one, np.tile(slots[:, :, 1, :2] - slots[:, :, 0, :2], 3), atol=1e-5)
