"""One gradient step, for one learner or for several that share an objective."""

import functools
import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import PRNGKeyArray

from marl_vad.algorithms.execution import largest_divisor, scan
from marl_vad.algorithms.learner import Learner, LearnerState, Terms
from marl_vad.config.settings import UsageError
from marl_vad.losses.interface import Scalar

Objective = Callable[[Any, Any, Any], tuple[Scalar, Terms]]
"""The table [ppo], the learners' outputs and some data, to a loss and its terms. It must be a mean over episodes."""
Learners = dict[str, Learner]
States = dict[str, LearnerState]
ALONE = ""
"""The name of a learner that comes without one."""


def gradient_step(
    objective: Objective, learners: Any, states: Any, experience: Any, data: Any, key: PRNGKeyArray, progress: Scalar
) -> tuple[Any, Terms]:
    """Step down `objective(config, outputs, data)` plus any auxiliary loss, and return the new states and the terms.

    `learners` is a `Learner` or a dict of them, and `states`, `experience` and `outputs` are likewise one or a dict.
    An output is the head's, such as a policy and a value, for each row. Every array of `data` has B as its second axis.
    """
    if alone := isinstance(learners, Learner):
        learners, states, experience = ({ALONE: own} for own in (learners, states, experience))
    shape = _layout(learners, experience)
    if shape[0] == 1:
        grads, states, terms = gradient(objective, shape[1], learners, states, (experience, data), key, progress)
    else:
        grads, states, terms = _piecewise(objective, shape, learners, states, (experience, data), key, progress)
    states = _apply(learners, states, grads, progress)
    return states[ALONE] if alone else states, terms


@functools.partial(jax.jit, static_argnums=(0, 1))
def gradient(
    objective: Objective,
    groups: int,
    learners: Learners,
    states: States,
    piece: Any,
    key: PRNGKeyArray,
    progress: Scalar,
) -> tuple[Any, States, Terms]:
    """The mean gradient of a piece of so many groups; the states, with the losses' new collections; and the terms."""
    execution = next(iter(learners.values())).execution

    def total(params: dict[str, Any], group: tuple, key: PRNGKeyArray) -> tuple[Scalar, tuple]:
        outputs, loss, terms, held = {}, jnp.zeros(()), Terms(), {}
        for name, learner in learners.items():
            outputs[name], auxiliary = learner.forward(params[name], states[name], group[0][name], key, progress)
            terms |= {f"{name}/{term}".lstrip("/"): value for term, value in auxiliary.terms.items()}
            loss, held[name] = loss + auxiliary.loss, auxiliary.state
        own, named = objective(learner.config, outputs.get(ALONE, outputs), group[1])
        return own + loss, (named | terms, held)

    def mean_total(params: dict[str, Any], piece: tuple, key: PRNGKeyArray) -> tuple[Scalar, tuple]:
        keys = key if key.ndim else jax.random.split(key, groups)
        totals, (terms, held) = jax.vmap(total, (None, 0, 0))(params, execution.spread(_cut(piece, groups), 0), keys)
        return totals.mean(), (jax.tree.map(jnp.mean, terms), jax.tree.map(lambda x: x[0], held))

    params = {name: state.params for name, state in states.items()}
    if groups == 1:
        grads, (terms, held) = jax.grad(total, has_aux=True)(params, execution.spread(piece, 1), key.reshape(()))
    else:
        grads, (terms, held) = jax.grad(mean_total, has_aux=True)(params, piece, key)
    return grads, {name: replace(state, loss_state=held[name]) for name, state in states.items()}, terms


def _piecewise(
    objective: Objective,
    shape: tuple[int, int],
    learners: Learners,
    states: States,
    batch: Any,
    key: Any,
    progress: Any,
) -> tuple[Any, States, Terms]:
    """`gradient`, a piece at a time. Each group has the key that it would have in one large piece."""
    pieces, groups = shape

    def add(carry: tuple, piece: tuple) -> tuple[tuple, Terms]:
        grads, states, terms = gradient(objective, groups, learners, carry[1], *piece, progress)
        return (jax.tree.map(lambda so_far, new: so_far + new / pieces, carry[0], grads), states), terms

    zeros = {name: jax.tree.map(jnp.zeros_like, state.params) for name, state in states.items()}
    (grads, states), terms = scan(add, (zeros, states), (_cut(batch, pieces), jax.random.split(key, shape)))
    return grads, states, jax.tree.map(jnp.mean, terms)


@jax.jit
def _apply(learners: Learners, states: States, grads: Any, progress: Scalar) -> States:
    return {name: learner.apply(states[name], grads[name], progress) for name, learner in learners.items()}


def _layout(learners: Learners, experience: dict[str, Any]) -> tuple[int, int]:
    """The pieces of a minibatch, and the groups in each. No setting of memory or hardware changes a group's size."""
    episodes = next(iter(experience.values())).first.shape[1]
    piece_size = min(learner.piece_size for learner in learners.values())
    if not (limits := [learner.group_size for learner in learners.values() if learner.group_size]):
        return episodes // largest_divisor(episodes, piece_size), 1
    least = max(
        -(-((learner.loss and learner.loss.clip_episodes) or 1) // math.prod(experience[name].first.shape[2:]))
        for name, learner in learners.items()
    )
    if least > episodes:
        raise UsageError(f"the loss asks for clips of {least} episodes, and a gradient step has only {episodes}")
    size = next(n for n in range(max(least, largest_divisor(episodes, min(limits))), episodes + 1) if episodes % n == 0)
    groups = largest_divisor(episodes // size, max(1, piece_size // size))
    return episodes // (size * groups), groups


def _cut(batch: Any, count: int) -> Any:
    """Its episodes in so many equal parts, along a new first axis."""
    return jax.tree.map(
        lambda x: jnp.moveaxis(x.reshape(len(x), count, x.shape[1] // count, *x.shape[2:]), 1, 0), batch
    )
