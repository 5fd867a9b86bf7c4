"""PQN (Gallici et al., 2025) with VDN and a GRU, in the style of JaxMARL's baselines: three agents learn Simple Spread
from agent-centred pixels. It is Q-learning with LayerNorm and λ-returns, and no replay buffer or target network.

    python baselines/pqn_vdn_rnn.py --loss vad --seed 0 --out runs/pqn-vad

The lines that add the auxiliary loss end in `# loss`.
"""

import argparse
import csv
import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import jaxmarl
import optax
import wandb
from flax.training.train_state import TrainState
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, UInt8

import marl_vad

NUM_ENVS, NUM_STEPS, EVAL_EPISODES, EVALUATIONS = 32, 26, 128, 10
"""A rollout is one whole episode in each environment."""
EPOCHS, MINIBATCHES, RATE, MAX_GRAD_NORM = 1, 4, 3e-3, 0.5
GAMMA, LAMBDA = 0.9, 0.7
LAST_EPSILON, EXPLORING = 0.1, 0.3
"""The chance of a random action falls from 1 to the first, over this share of training."""
REWARD_SHIFT, REWARD_SCALE, WIDTH = 0.7, 0.3, 64
ENCODERS: dict[str, Any] = {"slots": marl_vad.ScannedSlots, "cnn": marl_vad.ScannedCNN}

game = jaxmarl.make("MPE_simple_spread_v3")
env = marl_vad.PixelWrapper(game, game.agents, marl_vad.RenderConfig(camera="agent", size=32, min_radius=0.1))
NUM_ACTIONS = env.action_space(env.agents[0]).n


class Inputs(NamedTuple):
    """B counts actors: every agent of every environment."""

    frames: UInt8[Array, "T B H W 3"]
    first: Bool[Array, "T B"]
    last_action: Float[Array, "T B A"]


class Transition(NamedTuple):
    inputs: Inputs
    action: Int[Array, "T B"]
    value: Float[Array, "T B"]
    """The best action's."""
    reward: Float[Array, "T B"]


class ScannedRNN(nn.Module):
    @functools.partial(nn.scan, variable_broadcast="params", split_rngs={"params": False})
    @nn.compact
    def __call__(self, carry: Float[Array, "B H"], x: tuple[Array, Array]) -> tuple[Array, Array]:
        return nn.GRUCell(WIDTH)(jnp.where(x[1][:, None], 0, carry), x[0])


class QNetwork(nn.Module):
    encoder: str
    loss: str  # loss

    @nn.compact
    def __call__(self, carry: tuple, x: Inputs) -> tuple[tuple, Float[Array, "T B A"], Array]:
        slots, seen = ENCODERS[self.encoder]()(carry[0], (x.frames, x.first))
        auxiliary, _ = marl_vad.Loss(self.loss)(seen, x.frames, x.first)  # loss
        features = jnp.concatenate([seen.features, x.last_action], -1)
        memory, remembered = ScannedRNN()(carry[1], (features, x.first))
        hidden = jnp.concatenate([features, remembered], -1)
        for _ in range(2):
            hidden = nn.relu(nn.LayerNorm()(nn.Dense(WIDTH)(hidden)))
        advantages, value = nn.Dense(NUM_ACTIONS, kernel_init=nn.initializers.zeros)(hidden), nn.Dense(1)(hidden)
        return (slots, memory), value + advantages - advantages.mean(-1, keepdims=True), auxiliary  # loss

    @nn.nowrap
    def initialize_carry(self, actors: int) -> tuple:
        return ENCODERS[self.encoder].initialize_carry(actors), jnp.zeros((actors, WIDTH))


def batchify(by_agent: dict[str, Array]) -> Array:
    return jnp.concatenate([by_agent[agent] for agent in env.agents])


def first_inputs(key: PRNGKeyArray, num_envs: int) -> tuple[Inputs, Any]:
    obs, state = jax.vmap(env.reset)(jax.random.split(key, num_envs))
    actors = env.num_agents * num_envs
    return Inputs(batchify(obs)[None], jnp.ones((1, actors), bool), jnp.zeros((1, actors, NUM_ACTIONS))), state


def play(network: Any, params: Any, key: PRNGKeyArray, num_envs: int, epsilon: Array | float) -> Transition:
    """An episode in each environment, and one more row, whose value is bootstrapped from."""

    def step(runner: tuple, key: PRNGKeyArray) -> tuple[tuple, Transition]:
        (carry, inputs, state), (action_key, step_key) = runner, jax.random.split(key)
        carry, q, *_ = network.apply(params, carry, inputs)
        chance, any_action = jax.random.uniform(action_key, (2, *inputs.first.shape))
        action = jnp.where(chance < epsilon, (NUM_ACTIONS * any_action).astype(int), q.argmax(-1))
        actions = dict(zip(env.agents, action.reshape(-1, num_envs), strict=True))
        obs, state, reward, _, _ = jax.vmap(env.step_env)(jax.random.split(step_key, num_envs), state, actions)
        after = Inputs(batchify(obs)[None], jnp.zeros_like(inputs.first), nn.one_hot(action, NUM_ACTIONS))
        row = Transition(inputs, action, q.max(-1), batchify(reward)[None])
        return (carry, after, state), jax.tree.map(lambda x: x[0], row)

    reset_key, key = jax.random.split(key)
    runner = network.initialize_carry(env.num_agents * num_envs), *first_inputs(reset_key, num_envs)
    return jax.lax.scan(step, runner, jax.random.split(key, NUM_STEPS + 1))[1]


def by_agent(values: Float[Array, "T B *rest"]) -> Float[Array, "T N envs *rest"]:
    return values.reshape(len(values), env.num_agents, -1, *values.shape[2:])


def lambda_returns(rollout: Transition) -> Float[Array, "T envs"]:
    """Peng's Q(λ), for the team. Its value and its reward are the sums of its agents'."""
    values, rewards = by_agent(rollout.value).sum(1), by_agent((rollout.reward + REWARD_SHIFT) * REWARD_SCALE).sum(1)

    def earlier(later: Array, row: tuple[Array, Array]) -> tuple[Array, Array]:
        return (row[0] + GAMMA * (LAMBDA * later + (1 - LAMBDA) * row[1]),) * 2

    return jax.lax.scan(earlier, values[-1], (rewards[:-1], values[1:]), reverse=True)[1]


def vdn_loss(params: Any, network: Any, rollout: Transition, returns: Float[Array, "T envs"]) -> Array:
    _, q, auxiliary = network.apply(params, network.initialize_carry(rollout.action.shape[1]), rollout.inputs)  # loss
    chosen = by_agent((q * nn.one_hot(rollout.action, NUM_ACTIONS)).sum(-1)).sum(1)
    return optax.l2_loss(chosen[:-1], returns).mean() + auxiliary  # loss


@functools.cache
def make_train(encoder: str, loss: str, num_updates: int) -> tuple[Callable, Callable, Callable]:
    """Compiled functions to start, to take an update, and to evaluate."""
    network = QNetwork(encoder, loss)  # loss
    epsilon = optax.linear_schedule(1, LAST_EPSILON, int(EXPLORING * num_updates * EPOCHS * MINIBATCHES) + 1)
    rate = optax.linear_schedule(RATE, 0, num_updates * EPOCHS * MINIBATCHES)
    optimiser = optax.chain(marl_vad.clip_apart(MAX_GRAD_NORM), optax.adam(rate, eps=1e-5))  # loss

    def start(key: PRNGKeyArray) -> TrainState:
        params = network.init(key, network.initialize_carry(env.num_agents), first_inputs(key, 1)[0])
        return TrainState.create(apply_fn=None, params=params, tx=optimiser).replace(step=jnp.int32(0))

    def update(state: TrainState, key: PRNGKeyArray) -> TrainState:
        play_key, *epoch_keys = jax.random.split(key, 1 + EPOCHS)
        rollout = play(network, state.params, play_key, NUM_ENVS, jnp.asarray(epsilon(state.step)))
        returns = lambda_returns(rollout)

        def learn(state: TrainState, envs: Int[Array, " minibatch"]) -> tuple[TrainState, None]:
            actors = (NUM_ENVS * jnp.arange(env.num_agents)[:, None] + envs).ravel()
            minibatch = jax.tree.map(lambda x: x[:, actors], rollout)
            grads = jax.grad(vdn_loss)(state.params, network, minibatch, returns[:, envs])
            return state.apply_gradients(grads=grads), None

        orders = jnp.stack([jax.random.permutation(own, NUM_ENVS) for own in epoch_keys])
        return jax.lax.scan(learn, state, orders.reshape(EPOCHS * MINIBATCHES, -1))[0]

    def evaluate(state: TrainState, key: PRNGKeyArray) -> Float[Array, ""]:
        return play(network, state.params, key, EVAL_EPISODES, 0.0).reward[:-1].sum(0).mean()

    jit = functools.partial(jax.jit, compiler_options=marl_vad.compiler_options())
    return jit(start), jit(update), jit(evaluate)


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--loss", choices=("none", "vad", "recon"), default="vad")  # loss
    parser.add_argument("--encoder", choices=ENCODERS, default="slots")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--total-steps", type=float, default=249_600, help="rounded up to whole updates")
    parser.add_argument("--out", type=Path, help="a folder for eval.csv [runs/pqn_vdn_rnn/ENCODER-LOSS/seed_SEED]")
    parser.add_argument("--wandb", choices=("disabled", "offline", "online"), default="disabled")
    config = parser.parse_args(argv)
    out = config.out or Path("runs/pqn_vdn_rnn", f"{config.encoder}-{config.loss}", f"seed_{config.seed}")
    if not (1 <= config.total_steps <= 1e10 and 0 <= config.seed < 2**32):
        parser.error("--total-steps must be from 1 to 1e10, and --seed from 0 to 2**32 - 1")
    if (out / "eval.csv").exists():
        parser.error(f"{out / 'eval.csv'} exists; delete it, or choose another --out")
    out.mkdir(parents=True, exist_ok=True)

    num_updates = int(-(-config.total_steps // (NUM_ENVS * NUM_STEPS)))
    start, update, evaluate = make_train(config.encoder, config.loss, num_updates)
    start_key, train_key, eval_key = jax.random.split(jax.random.key(config.seed), 3)
    state, evaluated = start(start_key), {num_updates * part // EVALUATIONS for part in range(EVALUATIONS + 1)}
    logger = wandb.init(project="marl-vad", config=vars(config), mode=config.wandb, dir=out)
    with logger, (out / "eval.csv").open("w", buffering=1, newline="") as file:
        (rows := csv.DictWriter(file, ["env_steps", "return_mean"])).writeheader()
        for done in range(num_updates + 1):
            state = update(state, jax.random.fold_in(train_key, done)) if done else state
            if done in evaluated:
                row = {"env_steps": done * NUM_ENVS * NUM_STEPS, "return_mean": float(evaluate(state, eval_key))}
                rows.writerow(row)
                logger.log(row)
                print("{env_steps:>10,} steps: return {return_mean:.2f}".format(**row), flush=True)


if __name__ == "__main__":
    main()
