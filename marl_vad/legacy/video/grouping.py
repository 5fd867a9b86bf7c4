"""The grouping term, which teaches slots how near and how alike the parts of one thing are."""

import jax.numpy as jnp
from jax.lax import stop_gradient
from jaxtyping import Array, Float

from marl_vad.encoders.slot_attention import Attention
from marl_vad.encoders.tokens import Tokens
from marl_vad.losses.decoders import COLOUR_SPREAD, NARROWEST_BLOB
from marl_vad.losses.interface import Scalar

GROUPING_WEIGHT = 3.0
TINY = 1e-6


def grouping_error(attention: Attention, tokens: Tokens) -> Scalar:
    """EM's bound on a mixture of Gaussians over place and colour, with the attention as the posterior, in nats a token.

    The means, shares and spreads are those that fit best, so it holds no size for a thing. Without the attention's
    entropy the slots would sharpen without end, and go by place alone.
    """
    assert tokens.colour is not None
    weight, position, colour = stop_gradient((tokens.weight, tokens.position, tokens.colour))
    won = attention * (weight / (weight.sum(-1, keepdims=True) + TINY))[..., None, :]
    shares = won.sum(-1)
    naming = (won * jnp.log(attention + TINY)).sum((-2, -1)) - (shares * jnp.log(shares + TINY)).sum(-1)
    return naming.mean() + _log_volume(won, position, NARROWEST_BLOB) + _log_volume(won, colour, COLOUR_SPREAD)


def _log_volume(won: Attention, points: Float[Array, "*batch C N"], least_spread: float) -> Scalar:
    """Of the points about their slots' means, with one spread for all slots and frames."""
    means, axes = stop_gradient(won @ points.mT / (won.sum(-1, keepdims=True) + TINY)), points.shape[-2]
    distances = (points**2).sum(-2, keepdims=True) - 2 * means @ points + (means**2).sum(-1, keepdims=True)
    return axes / 2 * jnp.log((won * distances).sum((-2, -1)).mean() / axes + least_spread**2)
