import jax
import jax.numpy as jnp
import numpy as np
import pytest

from marl_vad import PixelWrapper, RenderConfig, Scene
from marl_vad.tasks.library import JaxMARLWrapper, jaxmarl

KEY = jax.random.key(0)


def test_the_wrapper_changes_only_the_chosen_observations():
    bare = jaxmarl.make("MPE_simple_spread_v3")
    wrapped = PixelWrapper(bare, ["agent_1"])
    observations, state = wrapped.reset(KEY)
    assert observations["agent_1"].shape == wrapped.observation_space("agent_1").shape == (64, 64, 3)
    last, actions = state.replace(step=jnp.array(25)), dict.fromkeys(bare.agents, jnp.array(1))
    ours, theirs = wrapped.step(KEY, last, actions), bare.step(KEY, last, actions)
    jax.tree.map(np.testing.assert_array_equal, (ours[0]["agent_0"], ours[1:]), (theirs[0]["agent_0"], theirs[1:]))
    assert ours[3]["__all__"]  # so the frame must show the new episode
    np.testing.assert_array_equal(ours[0]["agent_1"], wrapped.frame(theirs[1], "agent_1"))


@pytest.mark.parametrize(
    ("env", "agent", "cause"),
    [("MPE_simple_reference_v3", 0, "messages"), ("MPE_simple_v3", "bob", "no agent")],
)
def test_the_wrapper_refuses_what_it_cannot_draw(env, agent, cause):
    with pytest.raises(ValueError, match=cause):
        PixelWrapper(jaxmarl.make(env), [agent])


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(
    ("game", "options"),
    [
        ("overcooked", {}),
        ("overcooked_v2", {"layout": "coord_ring"}),
        ("HeuristicEnemySMAX", {"num_allies": 2, "num_enemies": 1}),
    ],
)
def test_it_draws_the_other_games_around_the_agent_which_is_blue(game, options):
    bare = jaxmarl.make(game, **options)
    env = PixelWrapper(bare, bare.agents, RenderConfig(camera="agent", size=32))
    frame = np.asarray(jax.jit(lambda: env.reset(KEY)[0][bare.agents[1]])(), int)
    blue = np.argwhere((frame[..., 2] > 200) & (frame[..., 1] < 100) & (frame[..., 0] < 60))
    assert np.abs(blue.mean(0) - 15.5).max() < 2 and env.observation_space().shape == (32, 32, 3)


def test_a_background_lasts_an_episode_inside_jaxmarl_s_wrappers_and_changes_nothing_of_the_game():
    from jaxmarl.wrappers.baselines import LogWrapper

    def play(env):
        def step(state, key):
            observations, state, rewards, *_ = env.step(key, state, {"agent_0": jnp.int32(0)})
            return state, (observations["agent_0"], rewards["agent_0"])

        return jax.jit(lambda: jax.lax.scan(step, env.reset(KEY)[1], jax.random.split(KEY, 5))[1])()

    bare = jaxmarl.make("MPE_simple_v3", max_steps=2)
    frames, rewards = play(LogWrapper(PixelWrapper(bare, config=RenderConfig(background="texture", size=16))))
    assert (np.diff(frames[:, 0, 0].astype(int), axis=0) != 0).any(-1).tolist() == [False, True, False, False]
    np.testing.assert_array_equal(rewards, play(bare)[1])


def test_a_wrapper_inside_it_still_reads_vectors():
    class Central(JaxMARLWrapper):
        def reset(self, key):
            observations, state = self._env.reset(key)
            return observations | {"world_state": observations["agent_0"]}, state

    observations, _ = jax.eval_shape(PixelWrapper(Central(jaxmarl.make("MPE_simple_v3"))).reset, KEY)
    assert (observations["agent_0"].shape, observations["world_state"].shape) == ((64, 64, 3), (4,))


def test_another_game_needs_a_draw():
    def draw(state, agent):
        return Scene(jnp.array([[0.5, 0.5]]), jnp.array([0.2]), jnp.ones((1, 3)))

    bare = jaxmarl.make("coin_game")
    with pytest.raises(ValueError, match="give it draw="):
        PixelWrapper(bare)
    frame = jax.jit(lambda: PixelWrapper(bare, [0], draw=draw).reset(KEY)[0][bare.agents[0]])()
    assert np.argwhere(frame[..., 0] == 255).mean(0).tolist() == [15.5, 47.5]
