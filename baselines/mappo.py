"""MAPPO (Yu et al., 2022) with a pixel agent, and L_VAD as an option.

    python baselines/mappo.py --arm vad --seeds 0 1 2 --out runs/mappo

Each agent has its own actor. One central critic sees every agent's state observation, in every arm; it is
used only in training, and no gradient flows from it into an actor or the encoder.
"""

from functools import partial
from typing import Any, NamedTuple, Self

import distrax
import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, PRNGKeyArray
from pydantic import model_validator

import marl_vad


class MAPPOConfig(marl_vad.RunConfig):
    algorithm: str = "mappo"

    @model_validator(mode="after")
    def _supported(self) -> Self:
        if self.agent.loss not in ("none", "vad") or self.continuous or self.share_parameters:
            raise ValueError("MAPPO trains the arms state, blind, pixel and vad, with discrete actions and no sharing")
        if self.policy.own_actions or self.ppo.loss_fade:
            raise ValueError("policy.own_actions and ppo.loss_fade are for IPPO only")
        return self


class Network(nn.Module):
    """An actor, or the critic. Given an encoder, it reads frames through slots."""

    width: int
    outputs: int
    gain: float
    encoder: marl_vad.SlotEncoder | None = None
    readout: marl_vad.SlotReadout | None = None

    @nn.compact
    def __call__(self, inputs: Any, previous: Array | None = None) -> tuple[Float[Array, "T B outputs"], Any]:
        slots = None
        if self.encoder is not None and self.readout is not None:
            slots = self.encoder(inputs, previous=previous)
            inputs = self.readout(slots)
        for _ in range(2):
            inputs = nn.relu(nn.Dense(self.width, kernel_init=nn.initializers.orthogonal(2**0.5))(inputs))
        return nn.Dense(self.outputs, kernel_init=nn.initializers.orthogonal(self.gain))(inputs), slots

    def start(self, observations: Any) -> Float[Array, "B K D"] | None:
        """The memory with which episodes begin, given their `1 B` first observations."""
        return None if self.encoder is None else self.encoder.start(observations)[0]


class Rollout(NamedTuple):
    """Whole episodes. States are stored, and observations are made from them again when needed."""

    states: Any
    actions: Array  # T B N
    log_probs: Float[Array, "T B N"]
    rewards: Float[Array, "T B N"]
    next_states: Any


class State(NamedTuple):
    key: Array
    updates: Array
    params: dict[str, Any]
    optimiser: optax.OptState


class MAPPO:
    """Train one arm of MAPPO. It takes marl-vad train's flags, and reads its settings from [ppo]."""

    def __init__(self, config: MAPPOConfig) -> None:
        self.config, self.world = config, marl_vad.World(config)
        agents, ppo, width = range(config.agent_count), config.ppo, config.policy.width
        self.observes = [config.agent.observes if agent in config.pixel_agents else "state" for agent in agents]
        eyes = marl_vad.SlotEncoder(config.encoder), marl_vad.SlotReadout(config.policy)
        self.actors = [
            Network(width, self.world.num_actions(agent), 0.01, *(eyes if kind == "pixels" else ()))
            for agent, kind in enumerate(self.observes)
        ]
        self.critic = Network(2 * width, len(agents), 1.0)
        self.vad = marl_vad.VAD(config.vad, config.decoder) if config.agent.loss == "vad" else None

        steps = config.num_updates * ppo.epochs * ppo.minibatches
        rate = optax.linear_schedule(ppo.learning_rate, 0 if ppo.anneal else ppo.learning_rate, steps)
        adam = optax.chain(optax.clip_by_global_norm(ppo.max_grad_norm), optax.adam(rate, eps=1e-5))
        slowly = optax.chain(adam, optax.scale(ppo.encoder_rate))
        # Every network is clipped on its own, and so is an actor's encoder.
        self.optimiser = optax.partition(
            {f"{part}_{agent}": adam for part in ("actor", "vad") for agent in agents}
            | {f"encoder_{agent}": slowly for agent in agents}
            | {"critic": adam},
            lambda params: jax.tree.map_with_path(_part, params),
        )

    def observe(self, states: Any, agent: int, kind: str | None = None) -> Any:
        """An agent's observations of `T B` states."""
        view = {"state": self.world.observe, "pixels": self.world.patches, "nothing": lambda *_: jnp.ones(1)}
        return jax.vmap(jax.vmap(lambda state: view[kind or self.observes[agent]](state, agent)))(states)

    def everything(self, states: Any) -> Float[Array, "T B F"]:
        """What the central critic sees."""
        return jnp.concatenate([self.observe(states, agent, "state") for agent in range(len(self.actors))], -1)

    @partial(jax.jit, static_argnums=0)
    def init(self, seed: Array) -> State:
        key, critic_key, *actor_keys = jax.random.split(jax.random.PRNGKey(seed), 2 + len(self.actors))
        states = jax.tree.map(lambda x: jnp.stack([x[None]] * 2), self.world.reset(key))
        params = {"critic": self.critic.init(critic_key, self.everything(states))}
        for agent, (actor, own_key) in enumerate(zip(self.actors, actor_keys, strict=True)):
            frames = self.observe(states, agent)
            (_, slots), params[f"actor_{agent}"] = actor.init_with_output(own_key, frames)
            if self.vad is not None and slots is not None:
                params[f"vad_{agent}"] = self.vad.init(own_key, marl_vad.Clip(slots, frames), own_key)
        return State(key, jnp.int32(0), params, self.optimiser.init(params))

    def play(self, params: dict[str, Any], key: PRNGKeyArray, episodes: int) -> Rollout:
        def step(carry: tuple, key: PRNGKeyArray) -> tuple[tuple, Rollout]:
            states, memories = carry
            step_key, *keys = jax.random.split(key, 1 + len(self.actors))
            moves, next_memories = [], []
            for agent, actor in enumerate(self.actors):
                observation = self.observe(jax.tree.map(lambda x: x[None], states), agent)
                logits, slots = actor.bind(params[f"actor_{agent}"])(observation, memories[agent])
                moves.append(distrax.Categorical(logits[0]).sample_and_log_prob(seed=keys[agent]))
                next_memories.append(None if slots is None else slots[0])
            actions, log_probs = zip(*moves, strict=True)
            next_states, rewards = jax.vmap(self.world.step, (None, 0, 0))(step_key, states, actions)
            row = Rollout(states, jnp.stack(actions, -1), jnp.stack(log_probs, -1), rewards, next_states)
            return (next_states, next_memories), row

        reset_key, key = jax.random.split(key)
        states = jax.vmap(self.world.reset)(jax.random.split(reset_key, episodes))
        first = jax.tree.map(lambda x: x[None], states)
        memories = [
            actor.apply(params[f"actor_{agent}"], self.observe(first, agent), method="start")
            for agent, actor in enumerate(self.actors)
        ]
        return jax.lax.scan(step, (states, memories), jax.random.split(key, self.config.episode_length))[1]

    def advantages(self, params: dict[str, Any], rollout: Rollout) -> tuple[Float[Array, "T B N"], ...]:
        """GAE under the central critic, and the critic's targets."""
        ppo = self.config.ppo
        values, _ = self.critic.apply(params["critic"], self.everything(rollout.states))
        later, _ = self.critic.apply(params["critic"], self.everything(rollout.next_states))
        rewards = (rollout.rewards + ppo.reward_shift) * ppo.reward_scale
        errors = rewards + ppo.gamma * later.at[-1].multiply(ppo.bootstrap) - values
        decay = ppo.gamma * ppo.gae_lambda
        _, advantages = jax.lax.scan(lambda a, error: (error + decay * a,) * 2, 0 * errors[0], errors, reverse=True)
        return advantages, advantages + values

    def loss(self, params: dict[str, Any], batch: tuple, key: PRNGKeyArray, progress: Array) -> tuple[Array, dict]:
        (rollout, advantages, targets), ppo = batch, self.config.ppo
        values, _ = self.critic.apply(params["critic"], self.everything(rollout.states))
        terms = {"value_loss": optax.l2_loss(values, targets).mean()}
        total = ppo.value_weight * terms["value_loss"]
        advantages = jax.nn.standardize(advantages, (0, 1))
        for agent, actor in enumerate(self.actors):
            observations = self.observe(rollout.states, agent)
            logits, slots = actor.bind(params[f"actor_{agent}"])(observations)
            policy, advantage = distrax.Categorical(logits), advantages[..., agent]
            ratio = jnp.exp(policy.log_prob(rollout.actions[..., agent]) - rollout.log_probs[..., agent])
            surrogate = jnp.minimum(ratio * advantage, jnp.clip(ratio, 1 - ppo.clip, 1 + ppo.clip) * advantage)
            terms[f"agent_{agent}/entropy"] = policy.entropy().mean()
            total -= surrogate.mean() + ppo.entropy_weight * terms[f"agent_{agent}/entropy"]
            if self.vad is not None and slots is not None:
                extra, named = self.vad.apply(params[f"vad_{agent}"], marl_vad.Clip(slots, observations), key, progress)
                terms |= {f"agent_{agent}/aux_{name}": value for name, value in named.items()}
                total += extra
        return total, terms

    @partial(jax.jit, static_argnums=0)
    def update(self, state: State) -> tuple[State, dict[str, Array]]:
        config, ppo = self.config, self.config.ppo
        play_key, shuffle_key, loss_key = jax.random.split(jax.random.fold_in(state.key, 1 + state.updates), 3)
        rollout = self.play(state.params, play_key, config.num_envs)
        batch = (rollout, *self.advantages(state.params, rollout))

        def descend(state: State, inputs: tuple[Array, PRNGKeyArray]) -> tuple[State, dict[str, Array]]:
            minibatch = jax.tree.map(lambda x: x[:, inputs[0]], batch)
            progress = state.updates / config.num_updates
            grads, terms = jax.grad(self.loss, has_aux=True)(state.params, minibatch, inputs[1], progress)
            changes, optimiser = self.optimiser.update(grads, state.optimiser)
            return state._replace(params=optax.apply_updates(state.params, changes), optimiser=optimiser), terms

        epochs = jnp.tile(jnp.arange(config.num_envs), (ppo.epochs, 1))
        orders = jax.random.permutation(shuffle_key, epochs, 1, independent=True).reshape(
            ppo.epochs * ppo.minibatches, -1
        )
        state, terms = jax.lax.scan(descend, state, (orders, jax.random.split(loss_key, len(orders))))
        metrics = jax.tree.map(jnp.mean, terms | {"return_mean": rollout.rewards.sum(0)})
        return state._replace(updates=state.updates + 1), metrics

    @partial(jax.jit, static_argnums=0)
    def evaluate(self, state: State) -> dict[str, Float[Array, " episodes"]]:
        rollout = self.play(state.params, jax.random.fold_in(state.key, 0), self.config.eval_episodes)
        return self.world.score(rollout.next_states, rollout.rewards)


def _part(path: tuple, _: Array) -> str:
    """The part that a parameter is clipped with."""
    return path[0].key.replace("actor", "encoder") if path[2].key == "encoder" else path[0].key


if __name__ == "__main__":
    raise SystemExit(marl_vad.train_command(MAPPOConfig, MAPPO))
