"""VDN (Sunehag et al., 2018) with a pixel agent, and L_VAD as an option.

    python baselines/vdn.py --arm vad --seeds 0 1 2 --out runs/vdn

The team's value is the sum of the agents' Q-values, learned off-policy from a flashbax buffer of whole
episodes. The buffer holds simulator states, and frames are drawn from them on replay, so L_VAD sees the slots
of today's encoder on yesterday's episodes. Evaluation is greedy.
"""

from functools import partial
from typing import Any, NamedTuple, Self

import distrax
import flashbax
import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int, PRNGKeyArray
from pydantic import Field, model_validator

import marl_vad


class QSettings(marl_vad.Settings):
    """VDN. The discount, reward shaping, gradient clip and encoder's rate come from [ppo]."""

    learning_rate: float = Field(5e-3, gt=0)
    """Adam's rate at the start; it falls linearly to 0."""
    buffer_episodes: int = Field(256, ge=1, le=2**20)
    """Episodes in the replay buffer, which always has room for one update's."""
    batch_episodes: int = Field(16, ge=1, le=4096)
    """Episodes in a gradient step."""
    gradient_steps: int = Field(8, ge=1, le=4096)
    """Gradient steps in an update."""
    td_lambda: float = Field(0.8, ge=0, le=1)
    """The lambda of Peng's Q(lambda) targets."""
    target_rate: float = Field(0.2, gt=0, le=1)
    """How far the target network moves toward the learned one in a gradient step."""
    final_epsilon: float = Field(0.15, ge=0, le=1)
    """The chance of a random action, which falls to this from 1."""
    explore_fraction: float = Field(0.1, gt=0, le=1)
    """The share of training over which it falls."""


class VDNConfig(marl_vad.RunConfig):
    algorithm: str = "vdn"
    vdn: QSettings = QSettings()

    @model_validator(mode="after")
    def _supported(self) -> Self:
        if self.agent.loss not in ("none", "vad") or self.continuous or self.share_parameters:
            raise ValueError("VDN trains the arms state, blind, pixel and vad, with discrete actions and no sharing")
        if self.policy.own_actions or self.ppo.loss_fade:
            raise ValueError("policy.own_actions and ppo.loss_fade are for IPPO only")
        return self


class QHead(nn.Module):
    """Dueling Q-values of a state vector or, given a read-out, of slots."""

    width: int
    num_actions: int
    readout: marl_vad.SlotReadout | None

    @nn.compact
    def __call__(self, inputs: Array) -> Float[Array, "*batch A"]:
        hidden = inputs if self.readout is None else self.readout(inputs)
        for _ in range(2):
            hidden = nn.relu(nn.Dense(self.width, kernel_init=nn.initializers.he_normal())(hidden))
        outputs = nn.Dense(1 + self.num_actions, kernel_init=nn.initializers.zeros)(hidden)
        return outputs[..., :1] + outputs[..., 1:] - outputs[..., 1:].mean(-1, keepdims=True)


class Episodes(NamedTuple):
    """The last step is there for its state; its action is never played."""

    states: Any
    actions: Int[Array, "T+1 B N"]
    rewards: Float[Array, "T+1 B N"]


class State(NamedTuple):
    key: Array
    updates: Array
    params: dict[str, dict[int, Any]]
    """By part ("head", "encoder", "vad"), then by agent."""
    target: dict[str, dict[int, Any]]
    optimiser: optax.OptState
    buffer: Any


class VDN:
    """Train one arm of VDN. It takes marl-vad train's flags, and its own under --vdn."""

    def __init__(self, config: VDNConfig) -> None:
        self.config, self.world = config, marl_vad.World(config)
        self.seeing = config.pixel_agents if config.agent.observes == "pixels" else ()
        self.encoder, readout = marl_vad.SlotEncoder(config.encoder), marl_vad.SlotReadout(config.policy)
        self.heads = [
            QHead(config.policy.width, self.world.num_actions(agent), readout if agent in self.seeing else None)
            for agent in range(config.agent_count)
        ]
        self.vad = marl_vad.VAD(config.vad, config.decoder)
        vdn = config.vdn
        room = max(vdn.buffer_episodes, config.num_envs, vdn.batch_episodes)
        self.buffer = flashbax.make_item_buffer(room, 1, vdn.batch_episodes, add_batches=True)

        def adam(scale: float) -> optax.GradientTransformation:
            rate = optax.linear_schedule(scale * vdn.learning_rate, 0, config.num_updates * vdn.gradient_steps)
            return optax.chain(optax.clip_by_global_norm(config.ppo.max_grad_norm), optax.adam(rate))

        parts = {"head": adam(1), "encoder": adam(config.ppo.encoder_rate), "vad": adam(1)}
        self.optimiser = optax.partition(parts, {part: part for part in parts})

    def observe(self, state: Any, agent: int) -> Any:
        if agent in self.seeing:
            return self.world.patches(state, agent)
        is_blind = agent in self.config.pixel_agents and self.config.agent.observes == "nothing"
        return jnp.ones(1) if is_blind else self.world.observe(state, agent)

    def perceive(self, params: dict, states: Any, agent: int) -> tuple[Array, Any]:
        """What an agent's head reads on `T B` states of whole episodes, and the observations it came from."""
        observations = jax.vmap(jax.vmap(partial(self.observe, agent=agent)))(states)
        if agent in self.seeing:
            return self.encoder.bind(params["encoder"][agent])(observations), observations
        return observations, observations

    @partial(jax.jit, static_argnums=0)
    def init(self, seed: Array) -> State:
        key, *keys = jax.random.split(jax.random.PRNGKey(seed), 1 + len(self.heads))
        steps, state = self.config.episode_length + 1, self.world.reset(key)
        states = jax.tree.map(lambda x: jnp.broadcast_to(x, (steps, 1, *x.shape)), state)
        params: dict[str, dict[int, Any]] = {"head": {}, "encoder": {}, "vad": {}}
        for agent, head in enumerate(self.heads):
            if agent in self.seeing:
                params["encoder"][agent] = self.encoder.init(keys[agent], self.observe(state, agent), method="step")
            inputs, frames = self.perceive(params, states, agent)
            params["head"][agent] = head.init(keys[agent], inputs)
            if agent in self.seeing and self.config.agent.loss == "vad":
                params["vad"][agent] = self.vad.init(keys[agent], marl_vad.Clip(inputs, frames), key)
        blank = jnp.zeros((steps, len(self.heads)))
        episode = Episodes(jax.tree.map(lambda x: x[:, 0], states), blank.astype(int), blank)
        return State(key, jnp.int32(0), params, params, self.optimiser.init(params), self.buffer.init(episode))

    def play(self, params: dict, key: PRNGKeyArray, episodes: int, epsilon: Array | float) -> Episodes:
        def look(states: Any, agent: int, previous: Array | None = None) -> Array:
            """What the agent's head reads. A pixel agent's slots are its memory too."""
            observation = jax.vmap(partial(self.observe, agent=agent))(states)
            if agent not in self.seeing:
                return observation
            encoder = self.encoder.bind(params["encoder"][agent])
            return encoder.start(observation) if previous is None else encoder.step(observation, previous=previous)

        def step(carry: tuple[Any, list[Array]], keys: PRNGKeyArray) -> tuple[tuple, Episodes]:
            states, previous = carry
            inputs = [look(states, agent, slots) for agent, slots in enumerate(previous)]
            actions = [
                distrax.EpsilonGreedy(head.apply(params["head"][agent], inputs[agent]), epsilon).sample(
                    seed=keys[agent]
                )
                for agent, head in enumerate(self.heads)
            ]
            next_states, rewards = jax.vmap(self.world.step, (None, 0, 0))(keys[-1], states, actions)
            return (next_states, inputs), Episodes(states, jnp.stack(actions, -1), rewards)

        keys = jax.random.split(key, (self.config.episode_length + 2, len(self.heads) + 1))
        starts = jax.vmap(self.world.reset)(jax.random.split(keys[0, 0], episodes))
        return jax.lax.scan(step, (starts, [look(starts, a) for a in range(len(self.heads))]), keys[1:])[1]

    def loss(self, params: dict, state: State, replayed: Episodes, key: PRNGKeyArray) -> tuple[Array, dict]:
        taken = best = auxiliary = jnp.zeros(())
        terms: dict[str, Array] = {}
        for agent, head in enumerate(self.heads):
            inputs, frames = self.perceive(params, replayed.states, agent)
            q = head.bind(params["head"][agent])(inputs)
            slow_q = head.bind(state.target["head"][agent])(self.perceive(state.target, replayed.states, agent)[0])
            taken += jnp.take_along_axis(q, replayed.actions[..., agent, None], -1)[..., 0]
            best += jnp.take_along_axis(slow_q, q.argmax(-1, keepdims=True), -1)[..., 0]  # double Q-learning
            if agent in params["vad"]:
                progress = state.updates / self.config.num_updates
                extra, named = self.vad.apply(params["vad"][agent], marl_vad.Clip(inputs, frames), key, progress)
                terms |= {f"agent_{agent}/aux_{name}": value for name, value in named.items()}
                auxiliary += extra

        shaping, mix = self.config.ppo, self.config.vdn.td_lambda
        rewards = (replayed.rewards[:-1].mean(-1) + shaping.reward_shift) * shaping.reward_scale
        best = best.at[-1].multiply(shaping.bootstrap)

        def look_back(later: Array, step: tuple[Array, Array]) -> tuple[Array, Array]:
            target = step[0] + shaping.gamma * (mix * later + (1 - mix) * step[1])
            return target, target

        _, targets = jax.lax.scan(look_back, best[-1], (rewards, best[1:]), reverse=True)
        td_loss = optax.l2_loss(taken[:-1], targets).mean()
        return td_loss + auxiliary, terms | {"td_loss": td_loss}

    @partial(jax.jit, static_argnums=0)
    def update(self, state: State) -> tuple[State, dict[str, Array]]:
        config, vdn = self.config, self.config.vdn
        play_key, learn_key = jax.random.split(jax.random.fold_in(state.key, 1 + state.updates))
        explored = jnp.minimum(state.updates / (vdn.explore_fraction * config.num_updates), 1)
        epsilon = 1 + (vdn.final_epsilon - 1) * explored
        played = self.play(state.params, play_key, config.num_envs, epsilon)
        buffer = self.buffer.add(state.buffer, _swap_time_and_batch(played))

        def descend(state: State, keys: PRNGKeyArray) -> tuple[State, dict[str, Array]]:
            replayed = _swap_time_and_batch(self.buffer.sample(buffer, keys[0]).experience)
            grads, terms = jax.grad(self.loss, has_aux=True)(state.params, state, replayed, keys[1])
            changes, optimiser = self.optimiser.update(grads, state.optimiser)
            params = optax.apply_updates(state.params, changes)
            target = optax.incremental_update(params, state.target, vdn.target_rate)
            return state._replace(params=params, target=target, optimiser=optimiser), terms

        keys = jax.random.split(learn_key, (vdn.gradient_steps, 2))
        state, terms = jax.lax.scan(descend, state._replace(buffer=None), keys)
        terms |= {"return_mean": played.rewards[:-1].sum(0), "epsilon": epsilon}
        return state._replace(updates=state.updates + 1, buffer=buffer), jax.tree.map(jnp.mean, terms)

    @partial(jax.jit, static_argnums=0)
    def evaluate(self, state: State) -> dict[str, Float[Array, " episodes"]]:
        played = self.play(state.params, jax.random.fold_in(state.key, 0), self.config.eval_episodes, 0.0)
        return self.world.score(jax.tree.map(lambda x: x[1:], played.states), played.rewards[:-1])


def _swap_time_and_batch(episodes: Episodes) -> Episodes:
    return jax.tree.map(lambda x: jnp.swapaxes(x, 0, 1), episodes)


if __name__ == "__main__":
    raise SystemExit(marl_vad.train_command(VDNConfig, VDN))
