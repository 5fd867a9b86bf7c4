"""An episode as a GIF, with each slot's mask, and its inferred action or goal, beside it."""

from dataclasses import replace
from pathlib import Path

import imageio.v3 as iio
import jax
import numpy as np
from jaxtyping import Float, Int, UInt8
from PIL import Image, ImageDraw, ImageFont

from marl_vad.algorithms.team import make_display
from marl_vad.config.settings import UsageError
from marl_vad.encoders.slot_attention import VELOCITY
from marl_vad.losses.imitation import Lesson
from marl_vad.rendering.frames import as_images
from marl_vad.storage.atomic import replacing
from marl_vad.storage.trained import TrainedRun

TILE, MARGIN, CAPTION = 128, 8, 20
CELL = (TILE + MARGIN, TILE + CAPTION + MARGIN)
BACKGROUND, INK = (38, 38, 42), (235, 235, 235)
MILLISECONDS = 250
ARROW = 60
"""Pixels of arrow per unit of change in a slot's velocity."""
COPIED = 0.5
"""A slot is shown as copied from this weight on."""


def write_gif(run: TrainedRun, path: Path, episode: int = 0, agent: int | None = None) -> None:
    """Draw one of the evaluation's episodes, as an agent under test sees it: by default, the first."""
    if (agent := run.agents[0] if agent is None else agent) not in run.agents:
        raise UsageError(f"--agent must be one that is under test: {', '.join(map(str, run.agents))}")
    size = min(getattr(run.trainer, "play_size", 1), 16)  # the others only show what each code does on average
    episodes = run.play(episode + np.arange(size))
    own, group = run.trainer.side(episodes, agent), run.trainer.group_of(agent)
    steps, all_slots = 1 + int(own.last[:, 0].argmax()), own.seen and own.seen.slots  # the first episode's
    states, backdrop, slots = jax.tree.map(lambda x: x[:steps, 0], (episodes.states, episodes.backdrop, all_slots))
    display = make_display(run.trainer.task, (agent,), "image")
    looking = replace(group, agents=(agent,), display=display)
    records = jax.tree.map(lambda x: x[:, 0], jax.vmap(looking.record)(states, backdrop))
    frames = np.asarray(255 * as_images(display(records, 1))).round().astype(np.uint8)
    returns = np.concatenate([[0], episodes.rewards[:, 0].mean(-1).cumsum()])
    masks = np.zeros((*frames.shape[:-1], 0))
    if slots is not None:
        encoder = group.network.encoder.bind({"params": run.learner_state(agent).params.get("encoder", {})})
        masks = np.asarray(encoder.masks(group.display(jax.tree.map(lambda x: x[:steps, 0], own.records), 1), slots))
    codes = run.explain(agent, own, "codes")
    effects = None if codes is None else _effects(codes, np.asarray(all_slots))
    lesson = run.explain(agent, own, "watch")

    pictures = []
    for step, frame in enumerate(frames):
        caption = f"{run.config.arm}, step {step}, return {returns[step]:.1f}"
        actions = None
        if codes is not None and effects is not None and step:
            actions = [(code, effects[code]) for code in codes[step - 1, 0]]
        roles = {slot: f"action {code}" for slot, (code, _) in enumerate(actions or ())}
        roles |= {} if lesson is None else _roles(lesson, step)
        pictures.append(_picture(frame, caption, masks[step], roles, [effect for _, effect in actions or ()]))
    with replacing(path) as draft:
        iio.imwrite(draft, np.stack(pictures), extension=".gif", duration=MILLISECONDS, loop=0)


def _roles(lesson: Lesson, step: int) -> dict[int, str]:
    """Its own slot, and those that it would copy, each with the slot that it is making for."""
    step = min(step, int(np.flatnonzero(np.r_[True, lesson.agency[1:, 0].any(-1)])[-1]))  # the last moves are unseen
    roles = {int(lesson.me[step, 0].argmax()): "me"}
    for who, weight, goals in zip(lesson.teachers[step, 0], lesson.agency[step, 0], lesson.goals[step, 0], strict=True):
        if lesson.trust * weight > COPIED:
            roles[int(who.argmax())] = f"copied, to {goals.argmax()}"
    return roles


def _effects(codes: Int[np.ndarray, "T B K"], slots: Float[np.ndarray, "T+1 B K D"]) -> dict[int, np.ndarray]:
    """Each code's median change in a slot's velocity. No true action goes into it."""
    change = np.diff(slots[..., VELOCITY], axis=0)
    return {code: np.median(change[codes == code], 0) for code in np.unique(codes)}


def _picture(
    frame: UInt8[np.ndarray, "H W 3"],
    caption: str,
    masks: Float[np.ndarray, "H W K"],
    roles: dict[int, str],
    effects: list[np.ndarray],
) -> UInt8[np.ndarray, "height width 3"]:
    """The frame on the left, and its slots in two rows on the right."""
    count = masks.shape[-1]
    columns, side = -(-count // 2), 2 * CELL[1] - CAPTION - MARGIN
    canvas = Image.new("RGB", (side + 2 * MARGIN + columns * CELL[0], 2 * CELL[1] + MARGIN), BACKGROUND)
    draw, font = ImageDraw.Draw(canvas), ImageFont.load_default(13)

    def place(image: np.ndarray, text: str, left: int, top: int, size: int) -> None:
        draw.text((left, top), text, INK, font)
        canvas.paste(Image.fromarray(image).resize((size, size), Image.Resampling.NEAREST), (left, top + CAPTION))

    place(frame, caption, MARGIN, MARGIN, side)
    for slot in range(count):
        left, top = side + 2 * MARGIN + slot % columns * CELL[0], MARGIN + slot // columns * CELL[1]
        claimed = (np.maximum(frame, 60) * masks[..., slot, None]).astype(np.uint8)  # grey shows the mask's extent
        place(claimed, f"slot {slot}" + (f": {roles[slot]}" if slot in roles else ""), left, top, TILE)
        if effects:
            base = np.array([left + TILE - 22, top + CAPTION + 22])
            tip = base + np.clip(effects[slot] * [ARROW, -ARROW], -18, 18)
            draw.line([*base, *tip], INK, 2)
            draw.circle(tuple(tip), 3, INK)
    return np.asarray(canvas)
