"""Settings that every task has: its episodes and its frames."""

from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from PIL import ImageColor
from pydantic import Field, field_validator, model_validator

from marl_vad.config.settings import Positive, Settings

TEXTURE, CLUTTER = PATTERNS = "texture", "clutter"


class FrameConfig(Settings):
    """How frames are drawn."""

    settings_table = "render"

    size: Annotated[int, Field(ge=16, le=256, multiple_of=4)] = 64
    """A frame's side, in pixels."""
    camera: Literal["fixed", "agent"] = "fixed"
    """agent: each frame is centred on the agent that looks."""
    background: str = "black"
    """A colour, such as white or #336699, or a pattern that is new each episode: texture is smooth, clutter fine."""
    images: str | None = None
    """A picture, a video, or a folder of them, as backgrounds instead: another part of one in each episode."""
    images_digest: str | None = None
    """Of their pixels, so that a run never goes on with other ones."""
    drift: Annotated[float, Field(ge=0, le=16)] = 0.0
    """Pixels by which a texture or an image moves each step."""

    @property
    def is_plain(self) -> bool:
        """Whether the background is one colour."""
        return self.images is None and self.background not in PATTERNS

    @property
    def on_black(self) -> bool:
        return self.is_plain and not any(self.colour)

    @property
    def colour(self) -> tuple[float, float, float]:
        """Of a plain background."""
        red, green, blue = ImageColor.getrgb(self.background)[:3]
        return red / 255, green / 255, blue / 255

    @field_validator("background")
    @classmethod
    def _colour_or_texture(cls, value: str) -> str:
        if (name := value.strip().lower()) not in PATTERNS:
            try:
                ImageColor.getrgb(name)
            except ValueError:
                raise ValueError(
                    f"not {TEXTURE}, {CLUTTER} or a colour; for your own pictures use render.images"
                ) from None
        return name

    @model_validator(mode="after")
    def _one_background(self) -> Self:
        if self.images is not None and self.background not in ("black", *PATTERNS):
            raise ValueError("give one of background and images")
        if self.drift and self.is_plain:
            raise ValueError(f'drift needs background = "{TEXTURE}" or "{CLUTTER}", or images')
        return self


class RenderConfig(FrameConfig):
    """How the frames of an MPE scenario are drawn."""

    view: Positive = 1.4
    """A frame shows the world from -view to +view. There are no walls, so agents can walk out of it."""
    min_radius: Positive = 0.08
    """Smaller things are drawn at this radius; a landmark's own is about one pixel."""
    own_colour: bool = True
    """Draw the agent that looks in a colour of its own."""
    swap_colours: bool = False
    """Draw it red, its teammates green and the landmarks blue, to show that nothing depends on which is which."""


class TaskConfig(Settings):
    """What a task is made from. The model of a task's settings adds that task's own fields to these."""

    task: str = "simple_spread"
    """One of marl-vad list's, or your own as file.py:Class."""
    episode_length: Annotated[int, Field(ge=1, le=10_000)] = 26
    """The most transitions in an episode. Each task brings its own."""

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...
