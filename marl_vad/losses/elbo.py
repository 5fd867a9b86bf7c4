"""The evidence lower bound of one slot's transition (thesis, eqs. 3.6 and 3.18)."""

import math

import distrax
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float


def slot_elbo(
    next_slots: Float[Array, "*batch K D"],
    predicted_slots: Float[Array, "*batch K D"],
    posterior_logits: Float[Array, "*batch K A"],
    prior_logits: Float[Array, "*batch K A"],
    *,
    scale: float = 1.0,
) -> Float[Array, "*batch K"]:
    """log N(next_slots; predicted_slots, scale² I) - KL(posterior ‖ prior). No gradient into `next_slots`."""
    if jnp.ndim(next_slots) < 2 or next_slots.shape != predicted_slots.shape:
        raise ValueError(
            "next_slots and predicted_slots must have the same axes ... K D; "
            f"got shapes {next_slots.shape} and {predicted_slots.shape}"
        )
    if posterior_logits.shape != prior_logits.shape or prior_logits.shape[:-1] != next_slots.shape[:-1]:
        raise ValueError(
            f"both logits must have the axes ... K A, starting {next_slots.shape[:-1]}; "
            f"got shapes {posterior_logits.shape} and {prior_logits.shape}"
        )
    kl = distrax.Categorical(logits=posterior_logits).kl_divergence(distrax.Categorical(logits=prior_logits))
    return transition_log_likelihood(next_slots, predicted_slots, scale) - kl


def transition_log_likelihood(
    next_slots: Float[Array, "*batch K D"],
    predicted_slots: Float[Array, "*batch K D"],
    scale: float,
    robust: bool = False,
) -> Float[Array, "*batch K"]:
    """log N(next_slots; predicted_slots, scale² I); if `robust`, its error goes through log(1 + x).

    The target is itself learned, so its gradient is stopped: otherwise both could shrink to a constant.
    """
    error = 0.5 * (((jax.lax.stop_gradient(next_slots) - predicted_slots) / scale) ** 2).sum(-1)
    normaliser = next_slots.shape[-1] * jnp.log(scale * math.sqrt(2 * math.pi))
    return -(jnp.log1p(error) if robust else error) - normaliser
