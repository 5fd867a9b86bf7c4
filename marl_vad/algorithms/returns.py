"""What a value is trained toward."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from marl_vad.algorithms.settings import ReturnConfig


def estimate_advantages(
    rewards: Float[Array, "T B *agents"],
    values: Float[Array, "T+1 B *agents"],
    last: Bool[Array, "T+1 B"],
    terminated: Bool[Array, "T+1 B"],
    config: ReturnConfig,
    trace_decay: float | None = None,
) -> Float[Array, "T B *agents"]:
    """GAE (Schulman et al., 2016): A_t = δ_t + γλ A_t+1, with δ_t = r_t + γ V_t+1 - V_t, on shaped rewards.

    V is 0 once the game is over, and A is 0 in an episode's last row, so that nothing crosses to the next episode.
    A_t + V_t is the λ-return. λ is `config.gae_lambda`, unless it is given as `trace_decay`.
    """
    decay = config.gamma * (config.gae_lambda if trace_decay is None else trace_decay)  # type: ignore[attr-defined]
    last, terminated = (flags.reshape(flags.shape + (1,) * (values.ndim - flags.ndim)) for flags in (last, terminated))
    next_values = jnp.where((terminated if config.bootstrap else last)[1:], 0, values[1:])
    errors = (rewards + config.reward_shift) * config.reward_scale + config.gamma * next_values - values[:-1]

    def accumulate(later: Array, row: tuple[Array, Array]) -> tuple[Array, Array]:
        advantage = jnp.where(row[1], 0, row[0] + decay * later)
        return advantage, advantage

    return jax.lax.scan(accumulate, jnp.zeros_like(errors[0]), (errors, last[:-1]), reverse=True)[1]


def row_weights(played: Bool[Array, " T *batch"]) -> Float[Array, " T *batch"]:
    """Times these, the mean over all rows is the mean over those that were played. So is the mean of pieces' means."""
    return played * (played.size / jnp.maximum(played.sum(), 1))
