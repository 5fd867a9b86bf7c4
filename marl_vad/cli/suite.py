"""`bench`, `tune`, `verify` and `reproduce`."""

import argparse
import shlex
import sys
from collections.abc import Callable
from pathlib import Path

from marl_vad.cli.flags import Parser, add_flags, given
from marl_vad.cli.train import show_failures
from marl_vad.config.entries import Suite, load_suite
from marl_vad.config.settings import UsageError, validate
from marl_vad.config.shipped import published_studies
from marl_vad.config.study import load_study
from marl_vad.config.suite import EXPERT, FIRST_TUNING_SEED, FLOOR, SEEDS, TASKS, TRIALS
from marl_vad.launch.dispatch import train_studies
from marl_vad.launch.forecast import forecast
from marl_vad.launch.job import Failures, LaunchConfig
from marl_vad.storage.conditions import Conditions
from marl_vad.storage.folder import RunFolder
from marl_vad.storage.published import published_runs

OUT = Path("runs/suite")
FIRST_COMPARISON = "partners", {"arms": ["blind", "pixel", "vad"], "seeds": [0, 1, 2]}
"""What `reproduce` runs with no argument."""
MOST_TRIALS = 100


def add_commands(add: Callable[[str, str, Callable[[argparse.Namespace], int | None]], Parser]) -> None:
    quiet = argparse.SUPPRESS
    arms = "a built-in arm, a sum such as vad+recon, one that --config defines, or a loss as [NAME=]file.py:Class"

    bench = add("bench", "train arms on the suite, and set them beside the published ones", _bench)
    bench.add_argument("--arms", nargs="+", dest="run.arms", metavar="ARM", default=quiet, help=arms)
    bench.add_argument("--tasks", nargs="+", metavar="TASK", help=f"{', '.join(TASKS)} [all]")
    bench.add_argument("--seeds", nargs="+", type=int, dest="run.seeds", metavar="N", default=quiet, help="[0 1 2]")

    tune = add("tune", "find an arm's one setting for the suite, by the search that every arm gets", _tune)
    tune.add_argument("--arm", "--arms", nargs="+", action="extend", dest="arms", metavar="ARM", help=arms)
    tune.add_argument("--trials", type=int, default=TRIALS, metavar="N", help=f"the protocol allows no more [{TRIALS}]")
    tune.add_argument(
        "--seeds", nargs="+", type=int, default=[FIRST_TUNING_SEED], metavar="N", help=f"[{FIRST_TUNING_SEED}]"
    )
    for own in (bench, tune):
        own.add_argument("--config", type=Path, metavar="FILE", help="a study file that defines arms, such as tune's")
        own.add_argument("--preset", help="another budget than the suite's, such as smoke to try an arm out")
        own.add_argument("--out", type=Path, metavar="DIR", help=f"[{OUT}, or {OUT}-PRESET]")

    verify = add("verify", "check that a folder of bench followed the suite's protocol", _verify)
    verify.add_argument("folder", nargs="?", type=Path, default=OUT, metavar="DIR", help=f"[{OUT}]")

    again = add("reproduce", "run a published study again, and test it against the published curves", _reproduce)
    again.add_argument("study", nargs="?", metavar="STUDY", help="[blind, pixel and vad of partners, on 3 seeds]")
    again.add_argument("--arms", nargs="+", dest="run.arms", metavar="ARM", default=quiet, help="[the study's]")
    again.add_argument("--seeds", nargs="+", type=int, dest="run.seeds", metavar="N", default=quiet, help="[likewise]")
    again.add_argument("--out", type=Path, metavar="DIR", help="[runs/STUDY]")
    for own in (bench, tune, again):
        add_flags(own, LaunchConfig, "Where and how runs are trained.", "launch")


def _train(suite: Suite, out: Path, arguments: argparse.Namespace) -> Failures:
    """Each study into its subfolder of `out`."""
    launch = validate(LaunchConfig, given(arguments, "launch"))
    studies = {out / folder: study for folder, study in suite.items()}
    if sentence := forecast(studies, launch):
        print(sentence, file=sys.stderr, flush=True)
    return train_studies(studies, out, launch)


def _budget(arguments: argparse.Namespace) -> tuple[str | None, Path]:
    preset = arguments.preset and arguments.preset.strip().lower()
    return preset, arguments.out or (OUT.with_name(f"{OUT.name}-{preset}") if preset else OUT)


def _bench(arguments: argparse.Namespace) -> int:
    from marl_vad.storage.protocol import departures

    (preset, out), settings = _budget(arguments), given(arguments, "run")
    suite = load_suite(arguments.tasks, preset, arguments.config, settings)
    for task, study in suite.items():
        for run in {run.arm: run for run in study.runs}.values():
            for name, (own, fixed) in departures(Conditions.asked(run), task, preset).items():
                raise UsageError(f"{run.arm} has {name} = {own}, and {task} fixes it at {fixed}; compare can run that")
    if preset:  # no published run has this budget, so it needs a scale of its own
        seeds = sorted({run.seed for study in suite.values() for run in study.runs})
        ends = load_suite(list(suite), preset, settings={"arms": [FLOOR, EXPERT], "seeds": seeds})
        suite = {task: study.joined(ends[task]) for task, study in suite.items()}
    failures = _train(suite, out, arguments)
    status = show_failures(failures)
    if len(failures) < sum(len(study.runs) for study in suite.values()):
        from marl_vad.reporting.leaderboard import write_leaderboard

        report = write_leaderboard([out], preset=preset)
        print(f"{report.digest}\n\nThe report, with its figures, is {report.folder / 'report.md'}")
    return status


def _tune(arguments: argparse.Namespace) -> int:
    if not 1 <= arguments.trials <= MOST_TRIALS:
        raise UsageError(f"--trials must be from 1 to {MOST_TRIALS}")
    if set(arguments.seeds) & set(SEEDS):
        raise UsageError(f"seeds {SEEDS[0]} to {SEEDS[-1]} are the published ones; tune on others")
    from marl_vad.launch.tuning import Search
    from marl_vad.reporting.wording import table

    def train(suite: Suite, out: Path) -> None:
        failures = _train(suite, out, arguments)
        show_failures(failures)
        if not all(RunFolder(path).diverged() for path in failures):
            raise OSError("the search has stopped, as the next trials depend on those runs")

    preset, out = _budget(arguments)
    trials = Search(preset, arguments.config, arguments.seeds, arguments.trials, out, train).run(arguments.arms)
    rows = trials.map(lambda x: f"{x:.3g}" if isinstance(x, float) else str(x)).replace("nan", "–")
    options = ["--config", str(out / "tuned.toml"), "--out", str(out), *(["--preset", preset] if preset else [])]
    print(f"{table(list(rows), rows.to_numpy().tolist())}\n\nEnter the best with: marl-vad bench {shlex.join(options)}")
    return 0


def _verify(arguments: argparse.Namespace) -> int:
    from marl_vad.storage.submission import faults

    found = faults(arguments.folder)
    for arm, own in found.items():
        print(f"{arm} {'breaks' if own else 'follows'} the protocol", *(f"  {fault}" for fault in own), sep="\n")
    return int(any(found.values()))


def _reproduce(arguments: argparse.Namespace) -> int:
    name, settings = (arguments.study.strip().lower(), {}) if arguments.study else FIRST_COMPARISON
    published, out = published_runs(name), arguments.out or Path("runs", name)
    study = load_study(config=published_studies()[name], settings=settings | given(arguments, "run"))
    arms = dict.fromkeys(run.arm for run in study.runs)
    for arm in arms:
        if (count := len(list((published / arm).glob("seed_*")))) < 2:
            raise UsageError(f"{name} has {count} published runs of {arm}, and the test needs at least 2")
    if failures := _train({".": study}, out, arguments):
        return show_failures(failures)
    from marl_vad.reporting.reproduction import read_curves, write_reproduction

    new = read_curves([RunFolder.of(out, run).path for run in study.runs])
    digest, agrees = write_reproduction(name, new, read_curves([published / arm for arm in arms]), out / "report")
    print(f"{digest}\n\nThe curves are in {out / 'report' / 'reproduction.png'}")
    return 0 if agrees else 1
