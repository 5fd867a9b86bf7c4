"""Frames are too large to store, so a rollout keeps a record of each, and a display draws it when it is needed."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import jax
from flax import struct

from marl_vad.rendering.backgrounds import Backdrop, Background
from marl_vad.rendering.frames import Frames
from marl_vad.rendering.render import BLACK, SIZE, render, render_grid, render_patches
from marl_vad.rendering.scene import Scene

Form = Literal["image", "grid", "patches"]


@struct.dataclass
class FrameRecord:
    """All that it takes to draw a frame again."""

    content: Any
    """A scene or, for a task that draws its own pixels, its state and who looks."""
    backdrop: Backdrop | None = None


@dataclass(frozen=True)
class Display:
    form: Form = "image"
    size: int = SIZE
    background: Background = BLACK
    num_patches: int = 0
    """How many lit patches to draw, in the form "patches"."""
    draw: Callable[[Any], Any] | None = None
    """That content to its pixels, for a task that draws its own."""

    def __call__(self, record: FrameRecord, batch_axes: int) -> Frames:
        if self.draw is not None:
            draw = self.draw
            for _ in range(batch_axes):
                draw = jax.vmap(draw)
            return draw(record.content)
        assert isinstance(record.content, Scene)
        if self.form == "patches":
            return render_patches(record.content, self.num_patches, self.size)
        return (render_grid if self.form == "grid" else render)(
            record.content, self.size, self.background, record.backdrop
        )
