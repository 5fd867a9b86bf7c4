"""Tiny games whose answers are known, written as a user would write a task."""

import jax
import jax.numpy as jnp

import marl_vad


class Cue(marl_vad.Task):
    """A disc is on the left or the right, anew each step. The team earns a half for each agent that names the side.

    Agent 1 has to name the other side. An agent that sees earns 4 an episode, and one that doesn't, 2.
    """

    num_agents, episode_length = 2, 4

    def num_actions(self, agent):
        return 2

    def reset(self, key):
        return jax.random.randint(key, (), 0, 2)

    def step(self, key, state, actions):
        return self.reset(key), jnp.full(2, 0.5 * (actions[0] == state) + 0.5 * (actions[1] != state))

    def observe(self, state, agent):
        return jax.nn.one_hot(state, 2)

    def picture(self, state, agent):
        return marl_vad.Scene(jnp.array([[state - 0.5, 0.0]]), jnp.array([0.3]), jnp.array([[1.0, 0.2, 0.2]]))


class Fuse(Cue):
    """Every step pays 1, whatever is done. State 2 lasts for ever; the others count down, and -1 ends the game.

    With a discount of a half, states 0, 1 and 2 are worth 1, 1.5 and 2.
    """

    ends_early = True

    def reset(self, key):
        return jax.random.randint(key, (), 0, 3)

    def step(self, key, state, actions):
        return state - (state < 2), jnp.ones(2)

    def observe(self, state, agent):
        return jax.nn.one_hot(state, 3)

    def terminated(self, state):
        return state < 0


class Dice(Cue):
    """Each step pays a new random number, whatever is done."""

    def step(self, key, state, actions):
        return state, jnp.full(2, jax.random.uniform(key))


class Led(Cue):
    """Agent 1 is a fixed partner, who is always right."""

    partners = (1,)

    def partner_action(self, key, state, agent):
        return 1 - state


class Taught(Led):
    """It has an expert too."""

    def expert_action(self, key, state, agent):
        return state


class Recall(Cue):
    """The disc shows on the first step alone. Four steps later, each agent earns a half for naming its side."""

    episode_length, cooperative = 5, True

    def reset(self, key):
        return jax.random.randint(key, (), 0, 2), jnp.int32(0)

    def step(self, key, state, actions):
        side, time = state
        return (side, time + 1), jnp.full(2, (time == 4) * (0.5 * (actions[0] == side) + 0.5 * (actions[1] == side)))

    def observe(self, state, agent):
        return jax.nn.one_hot(state[0], 2) * (state[1] == 0)

    def picture(self, state, agent):
        return super().picture(jnp.where(state[1] == 0, state[0], 9), agent)


class TwoStep(Cue):
    """Rashid et al. (2018), section 5. Agent 0 chooses a game: one pays 7, and the other 0, 1, 1 or 8."""

    episode_length, ends_early = 2, True
    payoffs = jnp.array([[[0.0, 0], [0, 0]], [[7, 7], [7, 7]], [[0, 1], [1, 8]], [[0, 0], [0, 0]]])

    def reset(self, key):
        return jnp.int32(0)

    def step(self, key, state, actions):
        return jnp.where(state == 0, 1 + actions[0], 3), jnp.full(2, self.payoffs[state, actions[0], actions[1]])

    def observe(self, state, agent):
        return jax.nn.one_hot(state, 4)

    def terminated(self, state):
        return state == 3


class Forbidden(Cue):
    """Of three actions, one is ruled out, anew each step. It would pay 10, the next pays 1, and the last nothing."""

    def num_actions(self, agent):
        return 3

    def reset(self, key):
        return jax.random.randint(key, (), 0, 3)

    def step(self, key, state, actions):
        return self.reset(key), jnp.full(2, sum(jnp.array([10.0, 1, 0])[(own - state) % 3] for own in actions) / 2)

    def observe(self, state, agent):
        return jnp.ones(1)

    def available(self, state, agent):
        return jnp.arange(3) != state


class Stubborn(Dice):
    """Agent 1 picks an action as an episode begins, and from then on takes the other one each time."""

    partners = (1,)

    def script_start(self, key, state, agent):
        return jax.random.randint(key, (), 0, 2)

    def script_step(self, key, state, memory, agent):
        return memory, 1 - memory
