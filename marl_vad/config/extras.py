"""Packages that only some commands need."""

from importlib.util import find_spec

from marl_vad.config.settings import UsageError

VIDEO = ("av", "sklearn", "xminigrid")
"""The modules of the extra `video`."""


def require_video(purpose: str, modules: tuple[str, ...] = VIDEO) -> None:
    if not all(map(find_spec, modules)):
        raise UsageError(f'{purpose} needs marl-vad[video]; in your clone of marl-vad, run: pip install ".[video]"')
