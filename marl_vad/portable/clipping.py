"""An auxiliary loss's gradient is larger than a policy's, so one clip for both would slow the policy down."""

from typing import Any

import jax
import optax

ENCODER, LOSS, REST = "marl_vad_encoder", "marl_vad_loss", "rest"
"""The first two are the names under which our modules keep their parameters."""


def clip_apart(max_norm: float, *encoder: str) -> optax.GradientTransformation:
    """`optax.clip_by_global_norm`, for the encoder, the `Loss` and all else, each on its own.

    `encoder` names the flax modules of an encoder of your own, such as "CNN_0".
    """

    def part(path: tuple, _: Any) -> str:
        names = {getattr(step, "key", None) for step in path}
        return LOSS if LOSS in names else ENCODER if names & {ENCODER, *encoder} else REST

    def parts(params: Any) -> Any:
        found = {getattr(step, "key", None) for path, _ in jax.tree.leaves_with_path(params) for step in path}
        if missing := sorted(set(encoder) - found):
            raise ValueError(f"no module of these parameters is called {missing[0]!r}")
        return jax.tree.map_with_path(part, params)

    return optax.partition(dict.fromkeys((ENCODER, LOSS, REST), optax.clip_by_global_norm(max_norm)), parts)
