"""IPPO with a GRU, in the style of JaxMARL's baselines: three agents learn Simple Spread from agent-centred pixels.

    python baselines/ippo_rnn.py --loss vad --seed 0 --out runs/ippo-vad

The lines that add the auxiliary loss end in `# loss`.
"""

import argparse
import csv
import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import distrax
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
GAMMA, LAMBDA, CLIP, VALUE_WEIGHT, ENTROPY_WEIGHT = 0.9, 0.8, 0.2, 0.5, 0.03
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
    log_prob: Float[Array, "T B"]
    value: Float[Array, "T B"]
    reward: Float[Array, "T B"]


class ScannedRNN(nn.Module):
    @functools.partial(nn.scan, variable_broadcast="params", split_rngs={"params": False})
    @nn.compact
    def __call__(self, carry: Float[Array, "B H"], x: tuple[Array, Array]) -> tuple[Array, Array]:
        return nn.GRUCell(WIDTH)(jnp.where(x[1][:, None], 0, carry), x[0])


class ActorCritic(nn.Module):
    encoder: str
    loss: str  # loss

    @nn.compact
    def __call__(self, carry: tuple, x: Inputs) -> tuple[tuple, distrax.Categorical, Float[Array, "T B"], Array]:
        slots, seen = ENCODERS[self.encoder]()(carry[0], (x.frames, x.first))
        auxiliary, _ = marl_vad.Loss(self.loss)(seen, x.frames, x.first)  # loss
        features = jnp.concatenate([seen.features, x.last_action], -1)
        memory, remembered = ScannedRNN()(carry[1], (features, x.first))

        def head(outputs: int, gain: float) -> Float[Array, "T B outputs"]:
            hidden = jnp.concatenate([features, remembered], -1)
            for _ in range(2):
                hidden = nn.relu(nn.Dense(WIDTH, kernel_init=nn.initializers.orthogonal(2**0.5))(hidden))
            return nn.Dense(outputs, kernel_init=nn.initializers.orthogonal(gain))(hidden)

        policy, value = distrax.Categorical(logits=head(NUM_ACTIONS, 0.01)), head(1, 1.0)[..., 0]
        return (slots, memory), policy, value, auxiliary  # loss

    @nn.nowrap
    def initialize_carry(self, actors: int) -> tuple:
        return ENCODERS[self.encoder].initialize_carry(actors), jnp.zeros((actors, WIDTH))


def batchify(by_agent: dict[str, Array]) -> Array:
    return jnp.concatenate([by_agent[agent] for agent in env.agents])


def first_inputs(key: PRNGKeyArray, num_envs: int) -> tuple[Inputs, Any]:
    obs, state = jax.vmap(env.reset)(jax.random.split(key, num_envs))
    actors = env.num_agents * num_envs
    return Inputs(batchify(obs)[None], jnp.ones((1, actors), bool), jnp.zeros((1, actors, NUM_ACTIONS))), state


def play(network: Any, params: Any, key: PRNGKeyArray, num_envs: int) -> Transition:
    """An episode in each environment, and one more row, whose value is bootstrapped from."""

    def step(runner: tuple, key: PRNGKeyArray) -> tuple[tuple, Transition]:
        (carry, inputs, state), (action_key, step_key) = runner, jax.random.split(key)
        carry, policy, value, *_ = network.apply(params, carry, inputs)
        action, log_prob = policy.sample_and_log_prob(seed=action_key)
        actions = dict(zip(env.agents, action.reshape(-1, num_envs), strict=True))
        obs, state, reward, _, _ = jax.vmap(env.step_env)(jax.random.split(step_key, num_envs), state, actions)
        after = Inputs(batchify(obs)[None], jnp.zeros_like(inputs.first), nn.one_hot(action, NUM_ACTIONS))
        row = Transition(inputs, action, log_prob, value, batchify(reward)[None])
        return (carry, after, state), jax.tree.map(lambda x: x[0], row)

    reset_key, key = jax.random.split(key)
    runner = network.initialize_carry(env.num_agents * num_envs), *first_inputs(reset_key, num_envs)
    return jax.lax.scan(step, runner, jax.random.split(key, NUM_STEPS + 1))[1]


def estimate_advantages(rollout: Transition) -> Float[Array, "T B"]:
    errors = (rollout.reward[:-1] + REWARD_SHIFT) * REWARD_SCALE + GAMMA * rollout.value[1:] - rollout.value[:-1]
    return jax.lax.scan(
        lambda later, error: (error + GAMMA * LAMBDA * later,) * 2, errors[0] * 0, errors, reverse=True
    )[1]


def ppo_loss(params: Any, network: Any, rollout: Transition, advantages: Float[Array, "T B"]) -> Array:
    carry = network.initialize_carry(advantages.shape[1])
    _, policy, value, auxiliary = network.apply(params, carry, rollout.inputs)  # loss
    ratio, scaled = jnp.exp(policy.log_prob(rollout.action) - rollout.log_prob)[:-1], nn.standardize(advantages, (0, 1))
    loss = -jnp.minimum(ratio * scaled, ratio.clip(1 - CLIP, 1 + CLIP) * scaled).mean()
    loss += VALUE_WEIGHT * optax.l2_loss(value[:-1], rollout.value[:-1] + advantages).mean()
    loss += auxiliary  # loss
    return loss - ENTROPY_WEIGHT * policy.entropy()[:-1].mean()


@functools.cache
def make_train(encoder: str, loss: str, num_updates: int) -> tuple[Callable, Callable, Callable]:
    """Compiled functions to start, to take an update, and to evaluate."""
    network = ActorCritic(encoder, loss)  # loss
    rate = optax.linear_schedule(RATE, 0, num_updates * EPOCHS * MINIBATCHES)
    optimiser = optax.chain(marl_vad.clip_apart(MAX_GRAD_NORM), optax.adam(rate, eps=1e-5))  # loss

    def start(key: PRNGKeyArray) -> TrainState:
        params = network.init(key, network.initialize_carry(env.num_agents), first_inputs(key, 1)[0])
        return TrainState.create(apply_fn=None, params=params, tx=optimiser).replace(step=jnp.int32(0))

    def update(state: TrainState, key: PRNGKeyArray) -> TrainState:
        play_key, *epoch_keys = jax.random.split(key, 1 + EPOCHS)
        rollout = play(network, state.params, play_key, NUM_ENVS)
        batch = rollout, estimate_advantages(rollout)

        def learn(state: TrainState, actors: Int[Array, " minibatch"]) -> tuple[TrainState, None]:
            grads = jax.grad(ppo_loss)(state.params, network, *jax.tree.map(lambda x: x[:, actors], batch))
            return state.apply_gradients(grads=grads), None

        orders = jnp.stack([jax.random.permutation(own, env.num_agents * NUM_ENVS) for own in epoch_keys])
        return jax.lax.scan(learn, state, orders.reshape(EPOCHS * MINIBATCHES, -1))[0]

    def evaluate(state: TrainState, key: PRNGKeyArray) -> Float[Array, ""]:
        return play(network, state.params, key, EVAL_EPISODES).reward[:-1].sum(0).mean()

    jit = functools.partial(jax.jit, compiler_options=marl_vad.compiler_options())
    return jit(start), jit(update), jit(evaluate)


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--loss", choices=("none", "vad", "recon"), default="vad")  # loss
    parser.add_argument("--encoder", choices=ENCODERS, default="slots")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--total-steps", type=float, default=166_400, help="rounded up to whole updates")
    parser.add_argument("--out", type=Path, help="a folder for eval.csv [runs/ippo_rnn/ENCODER-LOSS/seed_SEED]")
    parser.add_argument("--wandb", choices=("disabled", "offline", "online"), default="disabled")
    config = parser.parse_args(argv)
    out = config.out or Path("runs/ippo_rnn", f"{config.encoder}-{config.loss}", f"seed_{config.seed}")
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
