import jax
import jax.numpy as jnp
import numpy as np
import pytest

import marl_vad
from marl_vad.algorithms.assembly import make_algorithm
from marl_vad.tasks.library import jaxmarl

spaces = jaxmarl.environments.spaces
SPACES = {
    "open": [spaces.Box(-np.inf, np.inf, (2,))] * 2,
    "half": [spaces.Box(np.array([0, 2.0]), np.array([np.inf, 4]), (2,))] * 2,
    "several": [spaces.MultiDiscrete([2, 3])] * 2,
    "mixed": [spaces.Discrete(2), spaces.Box(0, 1, (2,))],
}


class EchoEnv:
    """Its state is agent a's last action."""

    agents, max_steps = ["a", "b"], 3

    def __init__(self, kind):
        self.action_space = dict(zip(self.agents, SPACES[kind], strict=True)).get

    def reset(self, key):
        return dict.fromkeys(self.agents, jnp.zeros(1)), jnp.zeros(2)

    def step_env(self, key, state, actions):
        rewards, shaped = (dict.fromkeys(self.agents, jnp.float32(x)) for x in (1, 8))
        return self.reset(key)[0], actions["a"], rewards, {"__all__": False}, {"shaped_reward": shaped}


class Echo(marl_vad.JaxMARLTask):
    def make(self, kind):
        return EchoEnv(kind)


class Battle(marl_vad.JaxMARLTask):
    episode_length = 4

    def make(self):
        return jaxmarl.make("HeuristicEnemySMAX", num_allies=2, num_enemies=2)


def echo(smoke, kind, **changes):
    return make_algorithm(smoke("blind", task=f"{__file__}:Echo", task_options={"kind": kind}, **changes))


@pytest.mark.parametrize(("kind", "played"), [("open", [-3, 0.5]), ("half", [0, 3.5])])
def test_only_a_bounded_action_is_scaled_to_its_box(smoke, kind, played):
    task, key = echo(smoke, kind).task, jax.random.key(0)
    assert task.step(key, task.reset(key), [jnp.array([-3, 0.5])] * 2)[0].game.tolist() == played


@pytest.mark.parametrize(("kind", "named"), [("several", "MultiDiscrete"), ("mixed", r"Discrete\(\) and Box")])
def test_other_action_spaces_are_named(smoke, kind, named):
    with pytest.raises(marl_vad.UsageError, match=named):
        echo(smoke, kind)


@pytest.mark.parametrize(("fades", "learned"), [(True, [9, 5, 1, 1]), (False, [9] * 4)])
def test_a_shaped_reward_fades_by_the_middle_and_a_loss_gets_the_raw_one(smoke, fades, learned):
    trainer, seen = echo(smoke, "open", total_steps=4 * 24, fade_shaping=fades), []
    trainer.learn = lambda state, episodes, *_: (seen.append(episodes.sides["agent_0"]) or state, {})
    state = trainer.init(0)
    for _ in range(4):
        state, _ = trainer.update(state)
    assert [own.rewards.max() for own in seen] == learned and [own.raw_rewards.max() for own in seen] == [1] * 4
    assert trainer.facts == {"cooperative": False}, "a task that doesn't say may have two sides"


def test_jaxmarl_s_masks_are_obeyed(smoke):
    """At the start of a battle no enemy is in range, so the last two of seven actions are ruled out."""
    trainer = make_algorithm(smoke("blind", task=f"{__file__}:Battle", pixel_agents=[0, 1], share_parameters=True))
    assert trainer.team["agent_0"].available(trainer.task.reset(jax.random.key(0))).tolist() == [[1] * 5 + [0] * 2] * 2
