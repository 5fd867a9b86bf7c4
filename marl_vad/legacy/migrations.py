"""Checkpoints of formats 1 and 2, as today's.

In format 1, IPPO called its moving average `slow`, and MAPPO and VDN had networks and optimisers of their own.
In format 2, each agent had its own memory, where today those that share weights have one with an axis of agents.
In both, video's optimiser kept its moments by parameter.
"""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from marl_vad.config.settings import merge

Tree = dict[str, Any]
Arrange = Callable[[Tree], Tree]
"""A tree shaped like the stored parameters, to its parts by learner."""


def upgrade_checkpoint(stored: Tree, like: Any = None) -> Tree:
    """`stored` is a checkpoint as nested dicts, and `like` the state that it is to fill, if there is one."""
    if stored.keys() == {"seed", "updates", "params", "optimiser"} and "context" in stored["params"]:
        return stored | _learners(stored, lambda parts: {"": parts})[""]
    if like is not None and not hasattr(like, "learners"):  # a user's own kind of state
        return stored
    state = _from_format_1(stored, like)
    return state if like is None else _from_format_2(state, like)


def _from_format_2(stored: Tree, like: Any) -> Tree:
    if like.environments is not None:
        old = stored["environments"].get("memories", {})
        for members in like.environments.carries:
            own = jax.tree.map(lambda *each: np.stack(each, 1), *(old.get(agent, {}) for agent in members.split("+")))
            actions = {"past_actions": {members: own.pop("actions", {})}}
            stored = merge(stored, {"environments": actions | {"carries": {members: {"seen": own}}}})
    if "buffer" in stored.get("extra", {}) and "rewards" in (kept := stored["extra"]["buffer"].get("experience", {})):
        stored = merge(stored, {"extra": {"buffer": {"experience": {"bonus": np.zeros_like(kept["rewards"])}}}})
    return stored


def _from_format_1(stored: Tree, like: Any) -> Tree:
    if "learners" in stored:
        learners = {name: _renamed(own, {"slow": "target_params"}) for name, own in stored["learners"].items()}
        return stored | {"learners": learners}
    if "key" not in stored or not {"critic", "head"} & stored.get("params", {}).keys():
        return stored
    arrange = _vdn_parts if "head" in stored["params"] else _mappo_parts
    state = {"updates": stored["updates"], "learners": _learners(stored, arrange)}
    if like is not None:  # they kept a key that was made from the seed
        state["seed"] = like.seed
    if "buffer" in stored:
        state["extra"] = {"target": arrange(stored["target"]), "buffer": _with_flags(stored["buffer"])}
    return state


def _learners(stored: Tree, arrange: Arrange) -> Tree:
    leaves = jax.tree.leaves_with_path(stored["optimiser"])
    count = next(leaf for path, leaf in leaves if path[-1].key == "count")  # every part took every step
    moments = {name: arrange(_gathered(leaves, name)) for name in ("mu", "nu")}

    def adam(learner: str, part: str) -> Tree:
        trees = {name: jax.tree.leaves(own[learner][part]) for name, own in moments.items()}
        return {"1": {"count": count} | {name: np.concatenate(tree, None) for name, tree in trees.items()}}

    return {
        learner: {"params": parts, "optimiser": {part: adam(learner, part) for part in parts}}
        for learner, parts in arrange(stored["params"]).items()
    }


def _gathered(leaves: list[tuple[tuple, Any]], moment: str) -> Tree:
    """One of Adam's moments, shaped like the parameters, from the partitions that each held some of it."""
    tree: Tree = {}
    for path, leaf in leaves:
        if moment in (names := [key.key for key in path]):
            branch = tree
            for name in names[names.index(moment) + 1 : -1]:
                branch = branch.setdefault(name, {})
            branch[names[-1]] = leaf
    return tree


def _mappo_parts(old: Tree) -> Tree:
    learners = {"critic": {"policy": _policy(old["critic"]["params"], "critic")}}
    for agent in (name.removeprefix("actor_") for name in old if name.startswith("actor_")):
        actor = dict(old[f"actor_{agent}"]["params"])
        parts = {"encoder": actor.pop("encoder", None), "loss": old.get(f"vad_{agent}", {}).get("params")}
        learners[f"agent_{agent}"] = {"policy": _policy(actor, "actor")} | {k: v for k, v in parts.items() if v}
    return learners


def _vdn_parts(old: Tree) -> Tree:
    """Its last layer gave the value, and then the advantages."""
    learners = {}
    for agent, head in old["head"].items():
        policy = _policy(head["params"], "actor")
        last = policy["heads"]["actor_out"]
        for name, columns in (("critic_out", slice(1)), ("actor_out", slice(1, None))):
            policy["heads"][name] = {kind: array[..., columns] for kind, array in last.items()}
        parts = {new: old.get(name, {}).get(agent) for name, new in (("encoder", "encoder"), ("vad", "loss"))}
        learners[f"agent_{agent}"] = {"policy": policy} | {name: own["params"] for name, own in parts.items() if own}
    return learners


def _policy(old: Tree, role: str) -> Tree:
    names = {"Dense_0": f"{role}_0", "Dense_1": f"{role}_1", "Dense_2": f"{role}_out"}
    return {"heads": {new: old[name] for name, new in names.items()}} | {k: v for k, v in old.items() if k not in names}


def _with_flags(buffer: Tree) -> Tree:
    """Every stored rollout was one whole episode that ran out of time."""
    old = buffer["experience"]
    rows = np.indices(old["actions"].shape[:-1])[-1]
    flags = {"first": rows == 0, "last": rows == rows.max(), "terminated": rows < 0}
    return buffer | {"experience": old | flags | {"rewards": old["rewards"][:, :, :-1]}}


def _renamed(tree: Tree, names: dict[str, str]) -> Tree:
    return {names.get(name, name): value for name, value in tree.items()}
