"""Simple Spread, and the suite's tasks that are built on it."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray
from pydantic import Field

from marl_vad.config.settings import Positive, Table, UsageError, merge
from marl_vad.config.world import CLUTTER, TEXTURE, RenderConfig, TaskConfig
from marl_vad.tasks.camera import Camera
from marl_vad.tasks.decoys import drifted, with_decoys
from marl_vad.tasks.lookahead import best_action
from marl_vad.tasks.mpe import MPE
from marl_vad.tasks.partners import LEARNER_WEIGHT, STAY, competent_actions

NEAREST_LANDMARKS, NEAREST_TEAMMATES = 3, 2
"""A sorted observation keeps this many, so that one network plays among any number of agents."""
DECOYS = 2**30
"""The stream of a reset's key that places them, so that agents and landmarks lie as they would without."""
TIE_BREAK = 0.1
"""Beside a sparse reward, the expert counts this much of the dense one."""
MOST_SCRIPTED = 6
"""Agents. Competent partners and experts try every assignment of them to landmarks."""
CENTRED = RenderConfig(camera="agent", size=32, min_radius=0.1)
REMEMBERING = {"policy": {"memory": "gru"}}
"""Things leave a frame that follows the agent."""


class SimpleSpread(MPE):
    """Agents cover as many landmarks, without colliding."""

    teammates: Literal["learn", "competent", "random"] = "learn"
    """How all agents but agent 0 act: they learn too, follow a competent rule, or move at random."""
    sort_observations: bool = True
    """State observations list the nearest landmarks and teammates first."""
    cover_radius: Positive | None = None
    """Pay 1 for each step in which every landmark has an agent this near, and nothing else."""
    decoys: Annotated[int, Field(ge=0, le=8)] = 0
    """Discs that look like teammates and only drift."""

    jaxmarl_id, cooperative = "MPE_simple_spread_v3", True

    def __init__(self, config: TaskConfig) -> None:
        super().__init__(config)
        self.num_things, self.scales = 2 * self.num_agents + self.decoys, self.sort_observations
        if self.teammates != "learn":
            self.partners = tuple(range(1, self.num_agents))
            self._check_scripts(plans=self.teammates == "competent")

    def options(self) -> dict[str, Any]:
        return super().options() | {"num_agents": self.num_agents, "num_landmarks": self.num_agents}

    def camera(self, agent: int) -> Camera:
        return self.camera_of(self.env, agent, self.render, self.decoys)

    def reset(self, key: PRNGKeyArray) -> Any:
        state = super().reset(key)
        return with_decoys(state, jax.random.fold_in(key, DECOYS), self.decoys) if self.decoys else state

    def step(self, key: PRNGKeyArray, state: Any, actions: Sequence[Array]) -> tuple[Any, Float[Array, " N"]]:
        state, rewards = super().step(key, state, actions)
        if self.cover_radius:
            rewards = jnp.full_like(rewards, self.covered(state, self.cover_radius).all())
        return drifted(state, self.env.dt) if self.decoys else state, rewards

    def observe(self, state: Any, agent: int) -> Float[Array, " F"]:
        observation = super().observe(state, agent)
        if not self.sort_observations:
            return observation
        offsets = observation[4 : 2 + 4 * self.num_agents].reshape(-1, 2)
        landmarks = _nearest(offsets[: self.num_agents], NEAREST_LANDMARKS)
        teammates = _nearest(offsets[self.num_agents :], NEAREST_TEAMMATES)
        return jnp.concatenate([observation[:4], landmarks.ravel(), teammates.ravel()])

    def partner_action(self, key: PRNGKeyArray, state: Any, agent: int) -> Array:
        if self.teammates == "random":
            return jax.random.randint(key, (), 0, self.num_actions(agent))
        n = self.num_agents
        return competent_actions(state.p_pos[:n], state.p_vel[:n], state.p_pos[n:])[agent]

    def expert_action(self, key: PRNGKeyArray, state: Any, agent: int) -> Array:
        """It knows the competent partners' rule, takes fellow experts to follow it too, and random ones to stay."""
        self._check_scripts(plans=True)
        n, weight = self.num_agents, LEARNER_WEIGHT if self.teammates == "competent" else 1

        def model(state: Any, own: Array) -> tuple[Any, Array]:
            actions = competent_actions(state.p_pos[:n], state.p_vel[:n], state.p_pos[n:], weight)
            actions = jnp.full_like(actions, STAY) if self.teammates == "random" else actions
            state, rewards = MPE.step(self, key, state, list(actions.at[agent].set(own)))
            if self.cover_radius:
                return state, self.covered(state, self.cover_radius).all() + TIE_BREAK * rewards.mean()
            return state, rewards.mean()

        return best_action(model, state, agent, state.p_pos[n:])

    def _check_scripts(self, plans: bool) -> None:
        self.check_discrete()
        if plans and self.num_agents > MOST_SCRIPTED:
            raise UsageError(f"num_agents must be at most {MOST_SCRIPTED} with competent partners or the expert")


class Spread(SimpleSpread):
    """Simple Spread, where all three agents learn."""


class Partners(SimpleSpread):
    """Simple Spread beside two fixed, competent partners."""

    teammates = "competent"


class Centred(Partners):
    """partners, in small frames that are centred on the agent."""

    render = CENTRED

    def settings(self) -> Table:
        return merge(super().settings(), REMEMBERING, {"total_steps": 208_000})


class Cluttered(Centred):
    """centred, on a moving background with fine detail."""

    render = RenderConfig(**CENTRED.model_dump(exclude_unset=True), background=CLUTTER)

    def settings(self) -> Table:
        return merge(super().settings(), _drifting(self.render), {"total_steps": 312_000})


class Team(SimpleSpread):
    """Simple Spread, where all three agents are under test, share weights, and see frames like centred's."""

    render = CENTRED

    def settings(self) -> Table:
        together = {"pixel_agents": list(range(self.num_agents)), "share_parameters": True}
        return merge(super().settings(), REMEMBERING, together, {"total_steps": 124_800})


class Novices(SimpleSpread):
    """Simple Spread beside two partners who act at random."""

    teammates = "random"


class Textured(Partners):
    """partners, on a drifting texture that is new each episode."""

    render = RenderConfig(background=TEXTURE)

    def settings(self) -> Table:
        return merge(super().settings(), _drifting(self.render))


class Sparse(Partners):
    """partners, paid only while every landmark is closely covered."""

    cover_radius, reward_shift = 0.1, 0.0


class Decoys(Partners):
    """partners, among discs that look like them and drift."""

    decoys = 2

    def settings(self) -> Table:
        return merge(super().settings(), {"encoder": {"num_patches": 48}})


class Lookalikes(Partners):
    """partners, with all agents drawn alike."""

    render = RenderConfig(own_colour=False)


def _drifting(render: RenderConfig) -> Table:
    return {} if render.is_plain else {"render": {"drift": 0.5}}


def _nearest(offsets: Float[Array, "E 2"], count: int) -> Float[Array, "count 2"]:
    """The `count` shortest offsets in order, padded with zeros. Ranking by comparisons beats a sort here."""
    length, place = (offsets**2).sum(-1), jnp.arange(len(offsets))
    ahead = (length < length[:, None]) | ((length == length[:, None]) & (place < place[:, None]))
    chosen = ahead.sum(-1) == jnp.arange(count)[:, None]
    return (chosen[..., None] * offsets).sum(1)
