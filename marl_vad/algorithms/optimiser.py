"""The one optimiser: Adam, on each part of a model clipped on its own."""

from collections.abc import Mapping
from typing import Any

import optax
from jaxtyping import Array, Float

Parts = dict[str, Any]
"""Parameters, gradients or Adam's moments, by the part that is clipped on its own."""


def clipped_adam(max_grad_norm: float, **adam: float) -> optax.GradientTransformation:
    """Adam's direction, which has yet to be scaled by a rate."""
    return optax.chain(optax.clip_by_global_norm(max_grad_norm), optax.scale_by_adam(**adam))


def first_moments(params: Parts, max_grad_norm: float) -> Parts:
    return {part: _flat(max_grad_norm).init(own) for part, own in params.items() if own}


def descend(
    params: Parts,
    moments: Parts,
    grads: Parts,
    rates: Mapping[str, Float[Array, ""] | float],
    max_grad_norm: float,
    **adam: float,
) -> tuple[Parts, Parts]:
    """The parameters and the moments after one step."""
    params, after = dict(params), {}
    for part, before in moments.items():
        direction, after[part] = _flat(max_grad_norm, **adam).update(grads[part], before)
        params[part] = optax.tree.add_scale(params[part], -rates[part], direction)
    return params, after


def _flat(max_grad_norm: float, eps: float = 1e-5, **adam: float) -> optax.GradientTransformation:
    return optax.flatten(clipped_adam(max_grad_norm, eps=eps, **adam))  # one array: fewer kernels
