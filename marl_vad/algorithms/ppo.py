"""PPO's loss and its epochs (Schulman et al., 2017)."""

from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float, Int, PRNGKeyArray

from marl_vad.agents.heads import Outputs
from marl_vad.algorithms.descent import Objective, gradient_step
from marl_vad.algorithms.execution import scan
from marl_vad.algorithms.experience import Experience
from marl_vad.algorithms.learner import Learner, LearnerState, Terms
from marl_vad.algorithms.returns import estimate_advantages, row_weights
from marl_vad.algorithms.settings import PPOConfig
from marl_vad.config.settings import UsageError
from marl_vad.losses.interface import Scalar


@struct.dataclass
class Targets:
    """What PPO holds fixed while it learns from `T B` transitions."""

    actions: Array
    log_probs: Float[Array, "T+1 B"]
    old_values: Float[Array, "T B"]
    advantages: Float[Array, "T B"]
    returns: Float[Array, "T B"]
    weights: Float[Array, "T B"] | None
    """As `row_weights` gives them; None if every row was played."""


def ppo_targets(experience: Experience, values: Float[Array, "T+1 B"], learner: Learner) -> Targets:
    """Under the critic that gave these values."""
    advantages = estimate_advantages(experience.rewards, values, experience.last, experience.terminated, learner.config)
    old = experience.actions, experience.log_probs, experience.values[:-1]
    weights = row_weights(experience.played) if learner.restarts else None
    return Targets(*old, advantages, advantages + values[:-1], weights)


def value_loss(values: Float[Array, "T B *agents"], targets: Targets, config: PPOConfig) -> Scalar:
    error = (values - targets.returns) ** 2
    if config.clip_value:
        near = targets.old_values + jnp.clip(values - targets.old_values, -config.clip, config.clip)
        error = jnp.maximum(error, (near - targets.returns) ** 2)
    return 0.5 * _mean(error, targets)


def actor_loss(config: PPOConfig, outputs: Outputs, targets: Targets) -> tuple[Scalar, Terms]:
    """The clipped surrogate minus the entropy bonus; and each as a named term."""
    terms = _actor_terms(config, outputs, targets)
    return terms["policy_loss"] - config.entropy_weight * terms["entropy"], terms


def ppo_loss(config: PPOConfig, outputs: Outputs, targets: Targets) -> tuple[Scalar, Terms]:
    """The same, plus the critic's error."""
    terms = _actor_terms(config, outputs, targets) | {"value_loss": value_loss(outputs[1][:-1], targets, config)}
    loss = terms["policy_loss"] + config.value_weight * terms["value_loss"]
    return loss - config.entropy_weight * terms["entropy"], terms


def normalised(targets: Targets) -> Targets:
    """A minibatch's targets, with advantages of mean 0 and spread 1 over the rows that were played."""
    if targets.weights is None:
        mean, spread = targets.advantages.mean(), targets.advantages.std()
    else:
        targets = replace(targets, weights=row_weights(targets.weights > 0))
        mean = _mean(targets.advantages, targets)
        spread = jnp.sqrt(_mean((targets.advantages - mean) ** 2, targets))
    return replace(targets, advantages=(targets.advantages - mean) / (spread + 1e-8))


def minibatches(key: PRNGKeyArray, episodes: int, config: PPOConfig) -> Int[Array, "steps minibatch"]:
    """The episodes of each gradient step. Every epoch uses every episode once."""
    orders = jax.vmap(lambda key: jax.random.permutation(key, episodes))(jax.random.split(key, config.epochs))
    return orders.reshape(-1, episodes // config.minibatches)


def ppo_epochs(
    objective: Objective,
    learner: Learner,
    state: LearnerState,
    experience: Experience,
    values: Float[Array, "T+1 B"],
    key: PRNGKeyArray,
    progress: Scalar,
) -> tuple[LearnerState, Terms]:
    """All gradient steps of one update, under the critic that gave `values`. The terms are means over the steps."""
    if values.shape[1] % (count := learner.config.minibatches):
        raise UsageError(f"num_envs must be a multiple of ppo.minibatches ({count})")
    everything = experience, ppo_targets(experience, values, learner)
    shuffle_key, loss_key = jax.random.split(key)
    schedule = minibatches(shuffle_key, values.shape[1], learner.config)

    def step(state: LearnerState, inputs: tuple[Array, PRNGKeyArray]) -> Any:
        own, targets = jax.tree.map(lambda x: x[:, inputs[0]], everything)
        return gradient_step(objective, learner, state, own, normalised(targets), inputs[1], progress)

    state, terms = scan(step, state, (schedule, jax.random.split(loss_key, len(schedule))))
    return state, jax.tree.map(jnp.mean, terms)


def _actor_terms(config: PPOConfig, outputs: Outputs, targets: Targets) -> Terms:
    log_ratios = (outputs[0].log_prob(targets.actions) - targets.log_probs)[:-1]
    ratios = jnp.exp(log_ratios)
    clipped = jnp.clip(ratios, 1 - config.clip, 1 + config.clip)
    return {
        "policy_loss": -_mean(jnp.minimum(ratios * targets.advantages, clipped * targets.advantages), targets),
        "entropy": _mean(outputs[0].entropy()[:-1], targets),
        "approx_kl": _mean(ratios - 1 - log_ratios, targets),
    }


def _mean(values: Float[Array, "T B *agents"], targets: Targets) -> Scalar:
    if (weights := targets.weights) is None:
        return values.mean()
    return (values * weights.reshape(weights.shape + (1,) * (values.ndim - weights.ndim))).mean()
