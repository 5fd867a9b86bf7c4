"""The study files that ship in the package: presets, and the published studies."""

import tomllib
from importlib import resources
from pathlib import Path

from marl_vad.config.settings import Table

HOME = Path(str(resources.files("marl_vad.config")))


def shipped(name: str) -> Table:
    return tomllib.loads((HOME / "presets" / f"{name}.toml").read_text("utf-8"))


def published_studies() -> dict[str, Path]:
    return {path.stem: path for path in sorted((HOME / "studies").glob("*.toml"))}
