"""JaxMARL's own scripts, from a clone, as references for speed.py. Each runs as its authors wrote it."""

import contextlib
import io
import runpy
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest.mock import MagicMock, patch

import distrax
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from marl_vad import PixelWrapper, RunConfig

FROM_STATE, FROM_PIXELS = Path("baselines/IPPO/ippo_ff_mpe.py"), Path("baselines/IPPO/ippo_cnn_overcooked.py")
LEARNING_LOOPS = ("_update_step", "_update_epoch", "_update_minbatch")


class Layers(nn.Module):
    """The convolution of `cnn`, as a user would write it."""

    @nn.compact
    def __call__(self, images: Float[Array, "B H W 3"]) -> Float[Array, "B h w C"]:
        return nn.relu(nn.Conv(16, (4, 4), 4)(images))


class Network(nn.Module):
    """Our agent on `Layers`, with no memory, in the place of the script's own."""

    action_dim: int
    activation: str

    @nn.compact
    def __call__(self, frames: Array) -> tuple[distrax.Categorical, Float[Array, " B"]]:
        features = nn.relu(nn.Dense(128)(Layers()(frames / 255).reshape(len(frames), -1)))
        logits, value = (
            nn.Sequential([nn.Dense(64), nn.relu, nn.Dense(64), nn.relu, nn.Dense(outputs)])(features)
            for outputs in (self.action_dim, 1)
        )
        return distrax.Categorical(logits=logits), value[:, 0]


class LikeOvercooked(PixelWrapper):
    """What the script expects of its game."""

    def action_space(self) -> Any:
        return self._env.action_space(self.agents[0])

    def step(self, *arguments: Any) -> tuple:  # type: ignore[override]
        *stepped, _ = super().step(*arguments)
        return *stepped, {"shaped_reward": dict.fromkeys(self.agents, 0.0)}


def from_state(clone: Path, steps: int) -> dict[str, float]:
    """ippo_ff_mpe, with its own config."""
    script, config = _load(clone / FROM_STATE)
    return _timed(script["make_train"], config | {"TOTAL_TIMESTEPS": steps})


def from_pixels(clone: Path, like: RunConfig, updates: int, unrolled: bool) -> dict[str, float]:
    """ippo_cnn_overcooked, given this run's game, frames, batch and epochs. `unrolled`: learning has no `scan`."""
    script, config = _load(clone / FROM_PIXELS)
    game = script["jaxmarl"].make("MPE_simple_spread_v3")
    env = LikeOvercooked(game, game.agents, like.render)
    script["make_train"].__globals__.update(ActorCritic=Network, jaxmarl=MagicMock(make=lambda *_, **__: env))
    config |= {"NUM_ENVS": like.num_envs, "NUM_STEPS": like.rollout_steps, "UPDATE_EPOCHS": like.ppo.epochs}
    config |= {"NUM_MINIBATCHES": like.ppo.minibatches, "TOTAL_TIMESTEPS": updates * like.steps_per_update}
    scan = jax.lax.scan

    def looping(step: Any, carry: Any, xs: Any, length: int | None = None, **options: Any) -> Any:
        if not (unrolled and getattr(step, "__name__", "") in LEARNING_LOOPS):
            return scan(step, carry, xs, length, **options)
        outputs = []
        step = jax.jit(step) if step.__name__ == LEARNING_LOOPS[0] else step
        for turn in range(length or len(jax.tree.leaves(xs)[0])):
            carry, output = step(carry, jax.tree.map(lambda x: x[turn], xs))  # noqa: B023
            outputs.append(output)
        return carry, jax.tree.map(lambda *each: jnp.stack(each), *outputs)

    with patch.object(jax.lax, "scan", looping):
        return _timed(script["make_train"], config, (lambda train: train) if unrolled else jax.jit)


def _load(path: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    import wandb
    import yaml  # type: ignore[import-untyped]

    sys.modules.update(hydra=MagicMock(), omegaconf=MagicMock())  # only its command line needs them
    wandb.init(mode="disabled")
    config = yaml.safe_load((path.parent / "config" / f"{path.stem}.yaml").read_text())
    return runpy.run_path(str(path)), config | {"REW_SHAPING_HORIZON": 1}


def _timed(make_train: Callable, config: dict[str, Any], jit: Callable = jax.jit) -> dict[str, float]:
    """By the script's own calls of `wandb.log`, one after each update."""
    began, logged = time.perf_counter(), list[float]()
    log = patch("wandb.log", lambda *_: logged.append(time.perf_counter()))
    with log, contextlib.redirect_stdout(io.StringIO()):
        jax.block_until_ready(jit(make_train(config))(jax.random.PRNGKey(0)))
    seconds = float(np.median(np.diff(logged)))
    return {
        "microseconds": 1e6 * seconds / (config["NUM_ENVS"] * config["NUM_STEPS"]),
        "first_seconds": logged[0] - began,
    }
