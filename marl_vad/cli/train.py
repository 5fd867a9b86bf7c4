"""`train` and `compare`."""

import argparse
import shlex
import sys
from pathlib import Path
from typing import Any

from marl_vad.cli.catalogue import settings_groups
from marl_vad.cli.flags import Parser, add_flags, given
from marl_vad.cli.outs import hinting, own_folder, usual_out
from marl_vad.config.settings import Table, UsageError, validate
from marl_vad.config.suite import CURRENT
from marl_vad.launch.dispatch import train_study
from marl_vad.launch.job import Failures, LaunchConfig
from marl_vad.storage.folder import RunFolder
from marl_vad.storage.wandb_sweep import logging_trial, trial_folder
from marl_vad.studies.arms import ARM_NAMES
from marl_vad.studies.shipped import published_studies
from marl_vad.studies.study import PRESETS, load_study

FIRST_STUDY, FIRST_OUT = CURRENT.study, Path("runs/quick")
FIRST_COMPARISON: Table = {"task": "centred", "arms": ["state", "pixel", "cnn", "vad"], "seeds": [0, 1, 2]}
"""The runs of that study that `compare` trains if it is given no settings, and that `reproduce` then tests."""


def add_study_flags(parser: Parser, many_arms: bool) -> None:
    parser.epilog = "Flags override --config, and that the parts' defaults. Name a part of your own to see its flags."
    quiet = argparse.SUPPRESS
    if many_arms:
        parser.add_argument("--arms", nargs="+", dest="run.arms", metavar="ARM", default=quiet, help=ARM_NAMES)
    else:
        parser.add_argument("--arm", nargs=1, dest="run.arms", metavar="ARM", default=quiet, help=ARM_NAMES)
    parser.add_argument("--preset", help=f"{', '.join(PRESETS)} [quick]")
    parser.add_argument(
        "--config",
        type=Path,
        metavar="FILE",
        help="a TOML study file, a published study's name, or a run's config.toml",
    )
    parser.add_argument("--seeds", nargs="+", type=int, dest="run.seeds", metavar="N", default=quiet, help="[0 1 2]")
    parser.add_argument(
        "--out",
        type=Path,
        metavar="DIR",
        help="[runs/ and the config's or preset's name; for a run's config.toml, that run]",
    )
    parser.add_argument(
        "--wandb", dest="run.wandb", metavar="{disabled,offline,online}", default=quiet, help="[disabled]"
    )
    parser.run_settings = settings_groups
    add_flags(parser, LaunchConfig, "Where and how runs are trained.", "launch")


def train(arguments: argparse.Namespace, report: bool = False) -> int:
    config, settings = arguments.config, given(arguments, "run")
    if is_first := report and not (config or arguments.preset or settings.keys() - {"seeds", "wandb"}):
        config, settings = published_studies()[FIRST_STUDY], FIRST_COMPARISON | settings
    with hinting(arguments.line):
        study = load_study(arguments.preset, config, settings)
    if not report and len({run.arm for run in study.runs}) > 1:
        raise UsageError(f"say which arm to train, with --arm: {ARM_NAMES}")
    launch, first = validate(LaunchConfig, given(arguments, "launch")), study.runs[0]
    usual = FIRST_OUT if is_first else usual_out(first.algorithm, first.task, config, study.preset)
    out = trial_folder(arguments.out or own_folder(arguments.config, study.runs) or usual)
    folders = [RunFolder.of(out, run) for run in study.runs]

    with logging_trial(folders, out):
        failures = train_study(study, out, launch)
    status = show_failures(failures)
    for folder in folders:
        if sign := folder.record().get("unstable"):
            print(f"warning: {folder.path} is unstable: {sign}", file=sys.stderr)
    if report and any(folder.finished() or folder.diverged() for folder in folders):
        show_report([out], None)
    elif not failures:
        print(f"Runs are in {out}. Compare them with: marl-vad report {shlex.quote(str(out))}")
    return status


def show_failures(failures: Failures) -> int:
    """Returns the exit status."""
    for path, reason in failures.items():
        print(f"error: {path} failed: {reason}", file=sys.stderr)
    if failures:
        print("Each keeps its last good checkpoint; the same command goes on from there.", file=sys.stderr)
    return 1 if failures else 0


def show_report(folders: list[Path], out: Path | None, **choices: Any) -> None:
    from marl_vad.reporting.report import write_report

    report = write_report(folders, out, **choices)
    print(f"{report.digest}\n\nThe report, with its figures, is {report.folder / 'report.md'}")
