"""Episodes drawn by other projects' renderers, with each thing's place taken from their simulators.

Needs the `footage` extra, and OpenGL with EGL for Level-Based Foraging.
"""

import functools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np
import pandas as pd
from jaxtyping import Float, UInt8

STEPS, FRAME_RATE = 64, 10
STUMBLE = 0.3
"""The share of a scripted agent's moves that are random."""


class Thing(NamedTuple):
    """As drawn, in pixels from the top left."""

    thing: str
    agent: bool
    x: float
    y: float
    radius: float


Episode = Iterator[tuple[UInt8[np.ndarray, "H W 3"], list[Thing]]]


def tag(seed: int) -> Episode:
    """JaxMARL's Simple Tag: three chasers that look alike, their prey and two obstacles."""
    import jax
    from jaxmarl.environments.mpe import MPEVisualizer
    from matplotlib import pyplot

    env, rng, key = _jaxmarl("MPE_simple_tag_v3"), np.random.default_rng(seed), jax.random.key(seed)
    state = env.reset(key)[1]
    viewer = MPEVisualizer(env, [state])
    for _ in range(STEPS):
        viewer.state_seq = [state]
        viewer.update(0)
        places = np.asarray(state.p_pos)
        yield _plotted(viewer.ax, [(str(i), i < 4, *places[i], env.rad[i]) for i in range(env.num_entities)])
        away = places[3] - places[:3]
        flight = (away / (away**2).sum(-1, keepdims=True)).sum(0) - 3 * places[3] ** 3
        moves = [_push(way, rng) for way in (*away, flight)]
        state = env.step_env(key, state, dict(zip(env.agents, moves, strict=True)))[1]
    pyplot.close(viewer.fig)


def spread(seed: int) -> Episode:
    """MPE2's Simple Spread: three agents that look alike and three landmarks, in a view that zooms to hold them."""
    from mpe2 import simple_spread_v4

    env, rng = simple_spread_v4.parallel_env(max_cycles=STEPS, render_mode="rgb_array"), np.random.default_rng(seed)
    env.reset(seed=seed)
    world = env.unwrapped.world
    for _ in range(STEPS):
        picture, places = env.render(), np.array([entity.state.p_pos for entity in world.entities])
        drawn = len(picture) / 2 * (1 + 0.9 * places * (1, -1) / np.abs(places).max())
        zoom = 350 * 0.9 * env.unwrapped.original_cam_range / np.abs(places).max()
        things = zip(world.entities, drawn, strict=True)
        yield picture, [Thing(entity.name, entity.movable, x, y, zoom * entity.size) for entity, (x, y) in things]
        env.step({name: _push(places[3 + i] - places[i], rng) for i, name in enumerate(env.agents)})


def foraging(seed: int) -> Episode:
    """Level-Based Foraging: three players that differ only in a digit, and four apples, on 8×8 cells."""
    import pyglet

    pyglet.options["headless"] = True
    import gymnasium
    from lbforaging.foraging.rendering import Viewer

    env: Any = gymnasium.make("lbforaging:Foraging-8x8-3p-4f-v3").unwrapped
    env.reset(seed=seed)
    viewer, rng = Viewer((env.rows, env.cols)), np.random.default_rng(seed)
    cell, load = viewer.grid_size + 1, 5
    for _ in range(STEPS):
        food = np.argwhere(env.field)
        cells: list[Any] = [(f"player {i}", True, *player.position) for i, player in enumerate(env.players)]
        cells += [(f"food {row} {column}", False, row, column) for row, column in food]
        things = [Thing(name, agent, (x + 0.5) * cell, (y + 0.5) * cell, cell / 2) for name, agent, y, x in cells]
        yield viewer.render(env, return_rgb_array=True), things
        moves = []
        for player in env.players:
            down, right = min(food - player.position, key=lambda way: abs(way).sum(), default=(0, 0))
            move = 1 + (down > 0) if abs(down) > abs(right) else 3 + (right > 0)
            move = load if abs(down) + abs(right) <= 1 else move
            moves.append(int(rng.integers(5) if rng.random() < STUMBLE else move))
        env.step(moves)
    viewer.close()


def overcooked(seed: int) -> Episode:
    """JaxMARL's Overcooked: two cooks act at random in the ring kitchen, and carry and put down what they find."""
    import jax
    from jaxmarl.environments.overcooked import overcooked_layouts
    from jaxmarl.viz.overcooked_visualizer import TILE_PIXELS, OvercookedVisualizer

    env = _jaxmarl("overcooked", layout=overcooked_layouts["coord_ring"])
    rng, key = np.random.default_rng(seed), jax.random.key(seed)
    state, margin = env.reset(key)[1], env.agent_view_size - 1
    items = (3, 4, 5, 6, 8, 9)  # onions, plates, their piles, pots and dishes
    for _ in range(STEPS):
        grid = np.asarray(state.maze_map[margin - 1 : 1 - margin, margin - 1 : 1 - margin])
        picture = OvercookedVisualizer._render_grid(
            grid, TILE_PIXELS, None, agent_dir_idx=state.agent_dir_idx, agent_inv=state.agent_inv
        )
        cells = [(f"cook {i}", True, x + 1, y + 1) for i, (x, y) in enumerate(np.asarray(state.agent_pos))]
        cells += [(f"item {x} {y}", False, x, y) for y, x in np.argwhere(np.isin(grid[..., 0], items))]
        half = TILE_PIXELS / 2
        yield picture, [Thing(name, agent, (2 * x + 1) * half, (2 * y + 1) * half, half) for name, agent, x, y in cells]
        state = env.step(key, state, {name: rng.integers(6) for name in env.agents})[1]


def smax(seed: int) -> Episode:
    """JaxMARL's SMAX, 2s3z: five units a side close in and shoot. Every other tick of the simulator is a frame."""
    import jax
    from matplotlib import pyplot

    env = _smax()
    rng, key, east, steps = np.random.default_rng(seed), jax.random.key(seed), 1, []
    state, ticks = env.reset(key)[1], env.world_steps_per_env_step
    for _ in range(2 * STEPS // ticks):
        moves = {}
        for name, allowed in env.get_avail_actions(state).items():
            allowed = np.flatnonzero(allowed)
            sensible = allowed[-1] if allowed[-1] >= env.num_movement_actions or east not in allowed else east
            moves[name] = np.int32(rng.choice(allowed) if rng.random() < STUMBLE else sensible)  # one type to compile
        key, step_key = jax.random.split(key)
        steps.append((step_key, state, moves))
        _, state, _, done, _ = env.step(step_key, state, moves)
        if done["__all__"]:
            break
    figure, axes = pyplot.subplots(figsize=(6, 5))
    for tick, moment in list(enumerate(env.expand_state_seq(steps)))[::2]:
        with jax.disable_jit():  # the renderer would compile a branch anew for each unit of each frame
            env.init_render(axes, moment, tick % ticks, tick // ticks)
        units = moment[1]
        radii, alive = np.asarray(env.unit_type_radiuses[units.unit_types]), np.flatnonzero(units.unit_alive)
        things = [(str(i), True, *np.asarray(units.unit_positions)[i], radii[i]) for i in alive]
        # Shots exist only in the renderer.
        for i, shot in enumerate(axes.patches[len(alive) :]):
            things.append((f"shot {tick // ticks} {i}", False, *shot.get_center(), shot.get_width()))  # type: ignore[attr-defined]
        yield _plotted(axes, things)
    pyplot.close(figure)


def jaxnav(seed: int) -> Episode:
    """JaxMARL's JaxNav: five square robots turn and drive to their goals, and stop at what they hit. Every other step
    is a frame, drawn without the lidar's beams and the lines to the goals."""
    import jax
    from matplotlib import pyplot

    env, rng, key = _jaxnav(), np.random.default_rng(seed), jax.random.key(seed)
    state, (figure, axes) = env.reset(key)[1], pyplot.subplots(figsize=(5, 5))
    for step in range(2 * STEPS):
        places = np.asarray(state.pos)
        if step % 2 == 0:
            axes.clear()
            env.init_render(axes, state, lidar=False, goal=False)
            yield _plotted(axes, [(str(i), True, *place, 0.25) for i, place in enumerate(places)])
        turns = np.angle((np.asarray(state.goal) - places) @ (1, 1j) * np.exp(-1j * np.asarray(state.theta)))
        moves = np.c_[np.abs(turns) < 0.3, 2 * turns]
        moves = np.where(rng.random((len(moves), 1)) < STUMBLE, rng.uniform(-1, 1, moves.shape), moves)
        state = env.step_env(key, state, dict(zip(env.agents, moves, strict=True)))[1]
        if state.ep_done:
            break
    pyplot.close(figure)


SOURCES: dict[str, Callable[[int], Episode]] = {
    play.__name__: play for play in (tag, spread, foraging, overcooked, smax, jaxnav)
}


def record(source: str, seed: int, path: Path) -> None:
    """Write an episode as H.264 at its usual quality, and the truth beside it as CSV."""
    rows = []
    with av.open(path, "w") as movie:
        stream = movie.add_stream("libx264", FRAME_RATE)
        for frame, (picture, things) in enumerate(SOURCES[source](seed)):
            height, width = (length // 2 * 2 for length in picture.shape[:2])
            if not frame:
                stream.height, stream.width = height, width
            movie.mux(stream.encode(av.VideoFrame.from_ndarray(np.ascontiguousarray(picture[:height, :width]))))
            rows += [{"frame": frame} | thing._asdict() for thing in things]
        movie.mux(stream.encode())
    pd.DataFrame(rows).to_csv(path.with_suffix(".csv"), index=False, float_format="%.1f")


def _jaxmarl(name: str, **options: Any) -> Any:
    import jaxmarl

    return jaxmarl.make(name, **options)


@functools.cache
def _smax() -> Any:
    """Its episodes share compiled code."""
    from jaxmarl.environments.smax import map_name_to_scenario

    return _jaxmarl("HeuristicEnemySMAX", scenario=map_name_to_scenario("2s3z"))


@functools.cache
def _jaxnav() -> Any:
    return _jaxmarl("jaxnav", num_agents=5, map_params={"map_size": (11, 11), "fill": 0.1})


def _push(way: Float[np.ndarray, " 2"], rng: np.random.Generator) -> int:
    """The MPE action that pushes most nearly this way, unless the agent stumbles."""
    axis = int(np.abs(way).argmax())
    return int(rng.integers(5) if rng.random() < STUMBLE else 1 + 2 * axis + (way[axis] > 0))


def _plotted(axes: Any, things: list[Any]) -> tuple[UInt8[np.ndarray, "H W 3"], list[Thing]]:
    """A matplotlib figure's pixels, and those of the things, given in the axes' units, that lie within the axes."""
    axes.figure.canvas.draw()
    picture, seen = np.array(axes.figure.canvas.buffer_rgba())[..., :3], []
    for name, agent, x, y, radius in things:
        (left, up), (right, _) = axes.transData.transform([(x, y), (x + radius, y)])
        if axes.bbox.contains(left, up):
            seen.append(Thing(name, agent, left, len(picture) - up, right - left))
    return picture, seen
