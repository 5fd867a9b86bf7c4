"""Why a loss helps or doesn't: its terms, and its gradient into the encoder beside PPO's."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Float, PRNGKeyArray

from marl_vad.algorithms.experience import Experience
from marl_vad.algorithms.ippo import IPPO
from marl_vad.algorithms.learner import Learner, LearnerState, Terms
from marl_vad.algorithms.ppo import normalised, ppo_loss, ppo_targets
from marl_vad.algorithms.weights import split_weights, with_weights
from marl_vad.config.settings import UsageError
from marl_vad.storage.trained import TrainedRun

TERMS = (".elbo_weight", ".recon_weight")
"""The weights of L_VAD's two terms."""


def diagnose(run: TrainedRun) -> dict[str, float]:
    """Means over the pixel agents' learners, and over pieces of their evaluation episodes as large as in training.

    The run must have been opened `with_loss`. Without a loss or an encoder, there is nothing to say.
    """
    config, trainer, rows = run.config, run.trainer, []
    if not (config.agent.losses and config.sees_pixels):
        return {}
    if not isinstance(trainer, IPPO):
        raise UsageError(f"--diagnose sets a loss beside the agent's own PPO loss, which {config.algorithm} lacks")
    for name in dict.fromkeys(trainer.group_of(agent).name for agent in run.agents):
        learner, own = trainer.learners[name], trainer.experience(run.evaluation, name)
        count, size = own.first.shape[1], config.num_envs * len(trainer.team[name].agents) // config.ppo.minibatches
        if (
            size := max(min(size, learner.piece_size, count), trainer.loss and trainer.loss.clip_episodes or 1)
        ) > count:
            raise UsageError(f"the loss asks for clips of {size} episodes, and the evaluation has {count}")
        for start in range(0, count - size + 1, size):
            piece = jax.tree.map(lambda x: x[:, start : start + size], own)  # noqa: B023
            progress = run.env_steps / config.env_steps
            rows.append(_row(learner, run.state.learners[name], piece, jax.random.key(start), progress))
    return {name: float(np.mean([row[name] for row in rows])) for name in rows[0]}


def _row(learner: Learner, *arguments: Any) -> Terms:
    """A weighted term's gradient is what is lost when its weight is 0. Its share is of the sizes of all, and PPO's."""
    (ppo, auxiliary), terms = _measure(learner, *arguments)
    template, weights = split_weights(learner)
    sizes = {"ppo": jnp.linalg.norm(ppo)}
    for path in (path for path in weights if path.startswith("loss.") and path.endswith(TERMS)):
        (_, rest), _ = _measure(with_weights(template, weights | {path: np.float32(0)}), *arguments)
        sizes[path.rpartition(".")[2].removesuffix("_weight")] = jnp.linalg.norm(auxiliary - rest)
    shares = {f"gradient_share_{name}": size / sum(sizes.values()) for name, size in sizes.items()}
    return (
        terms
        | (shares if len(sizes) == len(TERMS) + 1 else {})
        | {
            "gradient_ratio": jnp.linalg.norm(auxiliary) / jnp.maximum(sizes["ppo"], 1e-12),
            "gradient_cosine": optax.cosine_similarity(auxiliary, ppo, epsilon=1e-12),
        }
    )


@jax.jit
def _measure(
    learner: Learner, state: LearnerState, piece: Experience, key: PRNGKeyArray, progress: float
) -> tuple[Float[Array, "2 P"], Terms]:
    """PPO's gradient into the encoder and the loss's; and the loss's terms."""
    targets = normalised(ppo_targets(piece, piece.values, learner))
    weights, unravel = ravel_pytree(state.params["encoder"])

    def losses(weights: jax.Array) -> tuple[jax.Array, Terms]:
        params = state.params | {"encoder": unravel(weights)}
        outputs, auxiliary = learner.forward(params, state, piece, key, jnp.array(progress))
        return jnp.stack([ppo_loss(learner.config, outputs, targets)[0], auxiliary.loss]), auxiliary.terms

    return jax.jacrev(losses, has_aux=True)(weights)
