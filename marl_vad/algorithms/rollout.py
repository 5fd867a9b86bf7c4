"""Playing: the one rollout, which every algorithm trains and is evaluated by."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import distrax
import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from marl_vad.agents.agent import Carry, Inputs, rows
from marl_vad.agents.heads import Policy
from marl_vad.algorithms.experience import Episodes
from marl_vad.algorithms.team import Group
from marl_vad.encoders.interface import restarted
from marl_vad.rendering.backgrounds import Backdrop, Background
from marl_vad.tasks.interface import Task

STEPS, BACKDROP, RESTART, PARTNERS = range(2**31, 2**31 + 4)
SCRIPTS = 2**31 + 2**16
"""Streams of an environment's randomness. They are far from the small numbers that `split` folds in."""

Behaviour = Callable[[Policy, Float[Array, ""]], Policy]
"""An agent's policy, and how much to explore, to the distribution that it acts by."""


@struct.dataclass
class Environments:
    """B environments between two steps."""

    states: Any
    backdrop: Backdrop | None
    scripts: dict[int, Any]
    """What each scripted agent remembers."""
    past_actions: dict[str, Float[Array, "B N count A"] | None]
    """By group, as its agents' numbers joined by +."""
    steps: Int[Array, " B"]
    """Taken in this episode."""
    terminated: Bool[Array, " B"]
    earned: Float[Array, " B"]
    """This episode's return so far, as a mean over agents."""
    last_earned: Float[Array, " B"]
    """That of the last whole episode; until there is one, the same as `earned`."""
    has_ended: Bool[Array, " B"]
    carries: dict[str, Carry]
    """By group. An agent wipes its own when it is told that an episode begins."""


@dataclass(frozen=True)
class Rollout:
    """Equal rollouts share their compiled code, as those of arms that differ only in their loss do."""

    task: Task
    team: tuple[Group, ...]
    background: Background
    steps: int
    restarts: bool
    """Whether an episode can end before the last row. If not, no step computes a reset."""
    behaviour: Behaviour
    scripted: tuple[int, ...]
    """The agents that a script acts for."""

    def start(self, params: dict[str, Any], key: PRNGKeyArray, numbers: Int[Array, " B"]) -> Environments:
        """The numbered environments at the start of an episode. `params` are by learner."""
        envs, carries = self.reset(self._keys(key, numbers)[:, 0]), {}
        for group in self.team:
            network, batch = group.network.bind({"params": params[group.name]}), (len(numbers), len(group.agents))
            carries[_members(group)] = network.start(self.observe(group, envs)[1].observation, batch)
        return replace(envs, carries=carries)

    def play(
        self,
        params: dict[str, Any],
        key: PRNGKeyArray,
        numbers: Int[Array, " B"],
        exploration: Float[Array, ""],
        progress: Float[Array, ""],
        start: Environments | None = None,
    ) -> tuple[Episodes, Environments]:
        """Play the numbered environments, from `start` or from a new episode. Returns where they stop, too.

        An environment depends only on `key` and its number, so a batch can be played in pieces of any size.
        """
        keys, count = self._keys(key, numbers), self.steps + 1
        # Drawn at once, random numbers keep the generator out of the time loop.
        noise = [
            jax.vmap(jax.vmap(lambda key, heads=group.network.heads: heads.noise(key, count), out_axes=1), out_axes=1)(
                keys[:, jnp.array(group.agents) + 1]
            )
            for group in self.team
        ]
        step_keys = jax.vmap(lambda key: jax.random.split(key, count), out_axes=1)(_streams(keys[:, 0], STEPS))

        def step(envs: Environments, inputs: tuple[list, PRNGKeyArray]) -> tuple[Environments, tuple]:
            acted, actions, sides = self._act(params, envs, *inputs, exploration)
            after, rewards = self._step(acted, inputs[1], actions, progress)
            if self.restarts:
                last, fresh = self._last(envs), self.reset(_streams(inputs[1], RESTART))
                fresh = replace(fresh, last_earned=envs.last_earned, has_ended=envs.has_ended, carries=after.carries)
                after = restarted(last, fresh, after)
                rewards = jax.tree.map(lambda x: jnp.where(last[:, None], 0, x), rewards)
            return after, (envs, actions, sides, rewards)

        start = self.start(params, key, numbers) if start is None else start
        _, (envs, actions, sides, rewards) = jax.lax.scan(step, start, (noise, step_keys))
        flags = envs.steps == 0, self._last(envs), envs.terminated
        raw, bonus = rows(rewards, slice(-1))
        episodes = Episodes({}, actions, raw, bonus, *flags, envs.states, envs.backdrop)
        sides = {group.name: replace(group.side(episodes), **own) for group, own in zip(self.team, sides, strict=True)}
        return replace(episodes, sides=sides), rows(envs, -1)

    def score(self, episodes: Episodes) -> dict[str, Float[Array, " B"]]:
        """Of each environment's first episode."""
        played = jnp.cumsum(episodes.last[:-1], 0) == 0
        return self.task.score(rows(episodes.states, slice(1, None)), episodes.rewards, played)

    def reset(self, keys: PRNGKeyArray) -> Environments:
        """New episodes, as yet without the agents' carries."""
        states, count = jax.vmap(self.task.reset)(keys), len(keys)
        backdrop = jax.vmap(self.background.first_backdrop)(_streams(keys, BACKDROP))
        scripts = {
            agent: _for_each(self.task.script_start, agent, _streams(keys, SCRIPTS + agent), states)
            for agent in self.scripted
        }
        past: dict[str, Any] = {}
        for group in self.team:
            shape = count, len(group.agents), group.past_actions, group.network.heads.num_actions
            past[_members(group)] = jnp.zeros(shape) if group.past_actions else None
        steps, no, nothing = (jnp.zeros(count, kind) for kind in (jnp.int32, bool, jnp.float32))
        return Environments(states, backdrop, scripts, past, steps, no, nothing, nothing, no, {})

    def observe(self, group: Group, envs: Environments) -> tuple[Any, Inputs]:
        """A group's `B N` records, and its inputs."""
        records = jax.vmap(group.record)(envs.states, envs.backdrop)
        observation = records if group.display is None else group.display(records, 2)
        return records, Inputs(observation, envs.past_actions[_members(group)], jax.vmap(group.available)(envs.states))

    def _act(
        self, params: dict[str, Any], envs: Environments, noise: list[Array], keys: PRNGKeyArray, exploration: Array
    ) -> tuple[Environments, tuple[Array, ...], list[dict[str, Any]]]:
        """What all agents remember after acting, each one's action, and each group's fields of `Experience`."""
        actions, scripts, carries, past, sides = {}, {}, {}, dict(envs.past_actions), []
        for agent, memory in envs.scripts.items():
            own = _streams(keys, PARTNERS + agent)
            actions[agent], scripts[agent] = _for_each(self.task.script_step, agent, own, envs.states, memory)
        for group, draws in zip(self.team, noise, strict=True):
            (records, inputs), name = self.observe(group, envs), _members(group)
            first = (envs.steps == 0)[None, :, None].repeat(len(group.agents), 2) if self.restarts else None
            carry, network = envs.carries[name], group.network.bind({"params": params[group.name]})
            carries[name], step = network(carry, rows(inputs, None), first)
            policy = self.behaviour(step.outputs.policy, exploration)
            if inputs.available is not None:  # whatever an algorithm's own way to explore has made of the mask
                policy = distrax.Categorical(logits=jnp.where(inputs.available, policy.logits, -jnp.inf))
            chosen = group.network.heads.sample(policy, draws[None])
            actions = dict(zip(group.agents, jnp.unstack(chosen[0], axis=1), strict=True)) | actions
            if inputs.actions is not None:
                past[name] = jnp.concatenate([inputs.actions[:, :, 1:], group.vectors(chosen[0])[:, :, None]], 2)
            made = {"log_probs": policy.log_prob(chosen), "values": step.outputs.value}
            made |= {"carries": Carry(step.brought, carry.memory[None]), "seen": step.brought and step.seen}
            sides.append(rows(made, 0) | {"records": records, "past_actions": inputs.actions})
        acted = replace(envs, scripts=scripts, carries=carries, past_actions=past)
        return acted, tuple(actions[agent] for agent in range(self.task.num_agents)), sides

    def _step(
        self, envs: Environments, keys: PRNGKeyArray, actions: tuple[Array, ...], progress: Array
    ) -> tuple[Environments, tuple[Float[Array, "B N"], Float[Array, "B N"] | None]]:
        """The environments after a step; and its raw rewards, with any bonus."""
        states, rewards = jax.vmap(self.task.step)(keys, envs.states, list(actions))
        if rewards.shape[1:] != (self.task.num_agents,):
            raise TypeError(f"a task's step must give a reward per agent; got shape {rewards.shape[1:]}")
        earned, steps = envs.earned + rewards.mean(-1), envs.steps + 1
        backdrop = None if envs.backdrop is None else replace(envs.backdrop, time=steps)
        terminated = jax.vmap(self.task.terminated)(states) if self.task.ends_early else envs.terminated
        after = replace(envs, states=states, backdrop=backdrop, steps=steps, terminated=terminated, earned=earned)
        last = self._last(after)
        last_earned = jnp.where(last | ~envs.has_ended, earned, envs.last_earned)
        after = replace(after, last_earned=last_earned, has_ended=envs.has_ended | last)
        return after, (rewards, jax.vmap(self.task.bonus, (0, None))(states, progress))

    def _last(self, envs: Environments) -> Bool[Array, "*batch"]:
        return envs.terminated | (envs.steps >= self.task.config.episode_length)

    def _keys(self, key: PRNGKeyArray, numbers: Int[Array, " B"]) -> PRNGKeyArray:
        """For each environment, its own key and one for each agent."""
        count = self.task.num_agents + 1
        return jax.vmap(lambda number: jax.random.split(jax.random.fold_in(key, number), count))(numbers)


def _members(group: Group) -> str:
    return "+".join(map(str, group.agents))


def _for_each(method: Callable[..., Any], agent: int, *batches: Any) -> Any:
    return jax.vmap(lambda *own: method(*own, agent))(*batches)


def _streams(keys: PRNGKeyArray, purpose: int) -> PRNGKeyArray:
    return jax.vmap(jax.random.fold_in, (0, None))(keys, jnp.uint32(purpose))
