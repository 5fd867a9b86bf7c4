"""`discover`, and the commands that measure its runs."""

import argparse
import importlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from marl_vad.cli.flags import add_flags, given
from marl_vad.cli.outs import hinting
from marl_vad.cli.train import show_failures
from marl_vad.config.extras import require_video
from marl_vad.config.settings import merge, validate
from marl_vad.discovery.config import MODELS, PRESETS, DiscoveryConfig, load_discovery
from marl_vad.discovery.worlds.catalogue import WORLDS
from marl_vad.launch.job import LaunchConfig
from marl_vad.storage.folder import RunFolder
from marl_vad.studies.study import Study

QUIET = argparse.SUPPRESS


def add_commands(add: Callable[..., argparse.ArgumentParser]) -> None:
    find = add("discover", "find the agents in video, and their actions", _discover)
    find.add_argument("--world", dest="run.world", metavar="W", default=QUIET, help=", ".join(WORLDS))
    clips = "your own clips: movies, GIFs or folders of images"
    find.add_argument("--video", nargs="+", dest="run.video.files", metavar="PATH", default=QUIET, help=clips)
    models = {"metavar": "{" + ",".join(MODELS) + "}", "help": "[vad]"}
    find.add_argument("--model", nargs="+", dest="run.arms", default=QUIET, **models)  # type: ignore[arg-type]
    _add_training_flags(find, "[0]", "[runs/discover- and the world's or the clip's name]")

    summary = "mirror scores, on runs of discover --world mpe"
    add_run_flags(add("mirror", summary, lambda arguments: measure("mirror", arguments.runs, arguments.out)))

    rational = add("rational", "train on a ball that jumps a wall, then take the wall away", _rational)
    _add_training_flags(rational, "[0 1 2]", "[runs/discover-jump]")


def add_run_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("runs", nargs="+", type=Path, metavar="RUN", help="run folders, or folders that hold them")
    parser.add_argument("--out", type=Path, metavar="DIR", help="[report/ in the first RUN]")


def _add_training_flags(parser: argparse.ArgumentParser, seeds: str, out: str) -> None:
    parser.usage = "%(prog)s [options]"
    parser.epilog = "Flags override --config, which overrides the preset."
    parser.add_argument("--preset", dest="run.preset", metavar="P", default=QUIET, help=f"{', '.join(PRESETS)} [quick]")
    parser.add_argument("--config", type=Path, metavar="FILE", help="a TOML file of settings, or a run's config.toml")
    parser.add_argument("--seeds", nargs="+", type=int, dest="run.seeds", metavar="N", default=QUIET, help=seeds)
    parser.add_argument("--out", type=Path, metavar="DIR", help=out)
    parser.add_argument(
        "--wandb", dest="run.wandb", metavar="{disabled,offline,online}", default=QUIET, help="[disabled]"
    )
    skip = ("algorithm", "arm", "seed", "world", "files", "digest")
    add_flags(parser, DiscoveryConfig, "Settings of a run.", "run", skip)
    add_flags(parser, LaunchConfig, "Where and how runs are trained.", "launch", ("devices",))


def _train(arguments: argparse.Namespace, settings: dict[str, Any]) -> tuple[Study[DiscoveryConfig], Path, int]:
    with hinting(arguments.line):
        study = load_discovery(arguments.config, settings)
    launch, first = validate(LaunchConfig, given(arguments, "launch")), study.runs[0]
    out = arguments.out or Path("runs", f"discover-{first.world or Path(first.video.files[0]).stem}")
    from marl_vad.discovery.train import discover

    return study, out, show_failures(discover(study, out, launch))


def _discover(arguments: argparse.Namespace) -> int:
    require_video("discover")
    study, out, status = _train(arguments, given(arguments, "run"))
    for folder in (RunFolder.of(out, config) for config in study.runs):
        if folder.finished():
            print(f"{folder.path}: slots.png, overlay.gif and tracks.csv show what it found.")
            if (scores := folder.path / "scores.json").exists():
                for condition, own in json.loads(scores.read_text()).items():
                    print(f"  {condition}: " + ", ".join(f"{name} {value:.2f}" for name, value in own.items()))
    return status


def _rational(arguments: argparse.Namespace) -> int:
    require_video("rational")
    usual = {} if arguments.config else {"arms": list(MODELS), "seeds": [0, 1, 2], "context": "cost"}
    study, out, status = _train(arguments, merge(usual, given(arguments, "run"), {"world": "jump"}))
    if not status:
        measure("rational", [RunFolder.of(out, config).path for config in study.runs], out / "report")
    return status


def measure(name: str, runs: list[Path], out: Path | None) -> None:
    require_video(name)
    out = out or runs[0] / "report"
    page = getattr(importlib.import_module(f"marl_vad.discovery.{name}"), name)(runs, out)
    print(f"{page}\n\nThe tables and figures are in {out}")
