import jax
import jax.numpy as jnp
import numpy as np
import pytest

from marl_vad.discovery.worlds.catalogue import Stage
from marl_vad.discovery.worlds.episodes import episodes
from marl_vad.discovery.worlds.recording import draw, record, true_masks
from marl_vad.rendering.scene import BLUE, RED


def steps(recording):
    return np.diff(recording.position, axis=0)


def test_shapes_have_their_areas_and_the_last_is_in_front():
    position = jnp.array([[[-0.5, 0.5], [0.5, 0.5], [-0.5, -0.5], [-0.5, 0.5], [0.5, -0.5]]])
    size = jnp.array([[0.25, 0.25], [0.25, 0.125], [0.25, 0.25], [0.0625, 0.0625], [0.0, 0.0]])
    colour = jnp.array([RED, RED, RED, BLUE, RED])
    scene = record(("disc", "box", "triangle", "box", "disc"), position, size, colour, jnp.zeros((1, 1), int))
    masks, frame = np.asarray(true_masks(scene))[0], np.asarray(draw(scene))[0]
    areas = [(masks == thing).sum() for thing in range(5)]
    assert areas == pytest.approx([np.pi * 8**2 - 4 * 4, 16 * 8, 16 * 16 / 2, 4 * 4, 0], rel=0.04)
    assert frame[16, 16].tolist() == [26, 77, 255]
    assert not frame[32:, 32:].any()


@pytest.mark.parametrize(("condition", "count"), [("familiar", 2), ("novel", 3)])
def test_in_mpe_an_action_is_the_push_that_the_next_frame_shows_and_agents_reach_their_goals(condition, count):
    played = episodes(Stage("mpe"), condition, 0)
    velocity = steps(played)[:, :, :count] * 1.2 / 0.1
    push = (velocity[1:] - 0.75 * velocity[:-1]) / 0.5
    expected = np.array([[0, 0], [-1, 0], [1, 0], [0, -1], [0, 1]])[played.actions[1:-1]]
    assert np.isclose(push, expected, atol=0.01).all(-1).mean() > 0.85  # the rest are collisions
    agents, landmarks = np.split(np.asarray(played.position[-1]), 2, 1)
    from_left = np.take_along_axis(landmarks, landmarks[..., :1].argsort(1), 1)
    goals = np.take_along_axis(from_left, np.asarray(played.goals[-1])[..., None], 1)
    assert np.median(np.linalg.norm(agents - goals, axis=-1)) < 0.06


def test_in_minigrid_the_expert_fetches_the_goal_whose_quadrant_is_the_label():
    played = episodes(Stage("minigrid"), "familiar", 0)
    last = np.asarray(played.real).sum(0) - 1, np.arange(32)
    agent, goal = np.moveaxis(np.asarray(played.position)[last][:, :2], 1, 0)
    assert agent + 6 / 32 * np.asarray(played.heading)[last][:, 0] == pytest.approx(goal, abs=1e-6)
    assert (np.asarray(played.size)[last][:, 1] == 0).all() and (played.size[0, :, 1] > 0).all()
    assert played.goals[0, :, 0].tolist() == (2 * (goal[:, 1] < 0) + (goal[:, 0] > 0)).tolist()
    assert set(played.goals[0, :, 0].tolist()) == {0, 1, 2, 3}
    moves = np.abs(steps(played)[:, :, 0]).sum(-1) > 0
    assert (moves == (played.actions[:-1, :, 0] == 0))[played.real[1:]].all()


def test_in_the_flipped_kitchen_the_plates_are_on_top_and_soup_is_served():
    played = episodes(Stage("overcooked"), "novel", 0)
    assert (played.position[0, 0, 4:6, 1] > 0).all() and (played.position[0, 0, 2:4, 1] < 0).all()
    serving = (played.goals[:-1, :, 1] == 2) & (played.actions[:-1, :, 1] == 5)
    assert serving.sum() >= 3
    assert (played.size[:-1, :, -1][serving] > 0).all() and (played.size[1:, :, -1][serving] == 0).all()


@pytest.mark.parametrize("fixed_margin", [False, True])
def test_the_ball_clears_the_wall_and_goes_straight_without_one(fixed_margin):
    walled, free = (episodes(Stage("jump", fixed_margin=fixed_margin), own, 0) for own in ("familiar", "novel"))
    top, height = walled.position[0, :, 2, 1] + walled.size[0, :, 2, 1], 2 * np.asarray(walled.size[0, :, 2, 1])
    margin = 0.2 if fixed_margin else 0.3 * height
    assert np.asarray(walled.position[:, :, 0, 1].max(0) - 0.09 - top) == pytest.approx(margin, abs=1e-5)
    assert height.min() >= 0.04 and (height.min() < 0.15) != fixed_margin
    assert not steps(free)[..., 1].any() and not (true_masks(free) == 2).any()
    assert np.asarray(free.position[-1, :, :2]) == pytest.approx(np.asarray(walled.position[-1, :, :2]))


def test_among_the_balls_objects_move_as_much_as_agents():
    speed = np.linalg.norm(steps(episodes(Stage("balls"), "familiar", 0)), axis=-1).mean(0)
    assert (speed[:, 2] > 0.01).mean() > 0.8  # the ball that is pushed
    assert speed[:, 3].mean() > speed[:, :2].mean()


def test_scenery_is_drawn_behind_the_same_episodes_and_is_no_thing():
    bare, walled, textured = (episodes(Stage("minigrid", own), "familiar", 0) for own in ("none", "walls", "texture"))
    first = [jax.tree.map(lambda x: x[0, :2], played) for played in (bare, walled, textured)]
    frames, masks = zip(*(jax.jit(lambda one: (draw(one), true_masks(one)))(one) for one in first), strict=True)
    assert np.array_equal(masks[0], masks[1]) and np.array_equal(masks[0], masks[2])
    ring = np.pad(np.pad(np.zeros((48, 48)), 6, constant_values=102), 2)  # grey, around 8 cells of 6 pixels
    assert np.abs(np.asarray(frames[1], int) - frames[0] - ring[..., None]).max() <= 1
    assert (frames[2].max(-1) > 0).mean() > 0.99 and not np.array_equal(*frames[2][:, :2])
