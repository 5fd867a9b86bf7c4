"""`bench`, `tune`, `verify`, `pack` and `reproduce`."""

import argparse
import shlex
import sys
from collections.abc import Callable
from pathlib import Path

from marl_vad.cli.flags import Parser, add_flags, given
from marl_vad.cli.outs import hinting
from marl_vad.cli.train import FIRST_COMPARISON, FIRST_OUT, FIRST_STUDY, show_failures, show_report
from marl_vad.config.settings import UsageError, validate
from marl_vad.config.suite import SEEDS, TASKS, TRIALS, TUNING_SEEDS
from marl_vad.launch.dispatch import train_studies
from marl_vad.launch.job import Failures, LaunchConfig
from marl_vad.storage.folder import RunFolder
from marl_vad.storage.published import locate_results
from marl_vad.studies.entries import Suite, load_suite, with_references
from marl_vad.studies.shipped import RESULTS, published_studies

OUT = Path("runs/suite")
MOST_TRIALS = 100


def add_commands(add: Callable[[str, str, Callable[[argparse.Namespace], int | None]], Parser]) -> None:
    quiet = argparse.SUPPRESS
    arms = (
        "a built-in arm, a sum such as vad+recon, one that --config defines, "
        "or a loss as [NAME=]file.py:Class[-ENCODER], such as mine.py:Mine-cnn"
    )

    tasks = f"{', '.join(TASKS)} [all]; or any other, or file.py:Class, for a score of its own"
    bench = add("bench", "train arms on the suite, and set them beside the published ones", _bench)
    bench.add_argument("--arms", nargs="+", dest="run.arms", metavar="ARM", default=quiet, help=arms)
    bench.add_argument("--tasks", nargs="+", metavar="TASK", help=tasks)
    bench.add_argument("--encoder.kind", dest="run.encoder.kind", metavar="NAME", default=quiet, help="for all [slots]")
    bench.add_argument("--seeds", nargs="+", type=int, dest="run.seeds", metavar="N", default=quiet, help="[0 1 2]")

    tune = add("tune", "find an arm's one setting for the suite, by the search that every arm gets", _tune)
    tune.add_argument("--arm", "--arms", nargs="+", action="extend", dest="arms", metavar="ARM", help=arms)
    tune.add_argument("--trials", type=int, default=TRIALS, metavar="N", help=f"the protocol allows no more [{TRIALS}]")
    tune.add_argument(
        "--seeds", nargs="+", type=int, default=list(TUNING_SEEDS), metavar="N", help="[{} {}]".format(*TUNING_SEEDS)
    )
    for own in (bench, tune):
        own.add_argument("--config", type=Path, metavar="FILE", help="a study file that defines arms, such as tune's")
        own.add_argument("--preset", help="another budget than the suite's, such as smoke to try an arm out")
        own.add_argument("--out", type=Path, metavar="DIR", help=f"[{OUT}, or {OUT}-PRESET]")

    verify = add("verify", "check that a folder of bench followed the suite's protocol", _verify)
    verify.add_argument("folder", nargs="?", type=Path, default=OUT, metavar="DIR", help=f"[{OUT}]")

    pack = add("pack", "add a folder's runs to a published study, which is a few files", _pack)
    pack.add_argument("folder", type=Path, metavar="DIR", help="an output folder of compare or bench")
    pack.add_argument("into", type=Path, metavar="STUDY", help="the study's folder, such as results/suite")

    again = add("reproduce", "run a published study again, and test it against the published curves", _reproduce)
    again.add_argument("study", nargs="?", metavar="STUDY", help="[what compare runs with no flags]")
    again.add_argument("--arms", nargs="+", dest="run.arms", metavar="ARM", default=quiet, help="[the study's]")
    again.add_argument("--tasks", nargs="+", dest="run.tasks", metavar="TASK", default=quiet, help="[likewise]")
    again.add_argument("--seeds", nargs="+", type=int, dest="run.seeds", metavar="N", default=quiet, help="[likewise]")
    again.add_argument("--out", type=Path, metavar="DIR", help="[runs/STUDY, or runs/STUDY-again for a suite]")
    for own in (bench, tune, again):
        add_flags(own, LaunchConfig, "Where and how runs are trained.", "launch")


def _train(suite: Suite, out: Path, arguments: argparse.Namespace) -> Failures:
    """Each study into its subfolder of `out`."""
    from marl_vad.launch.forecast import forecast

    launch = validate(LaunchConfig, given(arguments, "launch"))
    studies = {out / folder: study for folder, study in suite.items()}
    if sentence := forecast(studies, launch):
        print(sentence, file=sys.stderr, flush=True)
    return train_studies(studies, out, launch)


def _budget(arguments: argparse.Namespace) -> tuple[str | None, Path]:
    preset = arguments.preset and arguments.preset.strip().lower()
    return preset, arguments.out or (OUT.with_name(f"{OUT.name}-{preset}") if preset else OUT)


def _bench(arguments: argparse.Namespace) -> int:
    from marl_vad.storage.protocol import check_entries

    (preset, out), settings = _budget(arguments), given(arguments, "run")
    with hinting(arguments.line):
        suite = load_suite(arguments.tasks, preset, arguments.config, settings)
    check_entries(suite, preset, out)
    suite = {task: with_references(own, preset) if preset or task not in TASKS else own for task, own in suite.items()}
    failures = _train(suite, out, arguments)
    status = show_failures(failures)
    if _stopped(failures) < sum(len(study.runs) for study in suite.values()):
        show_report([out], None)
    return status


def _stopped(failures: Failures) -> int:
    """How many a fault of the machine stopped. The others failed by their own numbers, and count."""
    return sum(not RunFolder(path).diverged() for path in failures)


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
        if _stopped(failures):
            raise OSError("the search has stopped, as the next trials depend on those runs")

    preset, out = _budget(arguments)
    trials = Search(preset, arguments.config, arguments.seeds, arguments.trials, out, train).run(arguments.arms)
    rows = trials.map(lambda x: f"{x:.3g}" if isinstance(x, float) else str(x)).replace("nan", "–")
    options = ["--config", str(out / "tuned.toml"), "--out", str(out), *(["--preset", preset] if preset else [])]
    print(f"{table(list(rows), rows.to_numpy().tolist())}\n\nEnter the best with: marl-vad bench {shlex.join(options)}")
    return 0


def _verify(arguments: argparse.Namespace) -> int:
    from marl_vad.storage.protocol import read_entries
    from marl_vad.storage.results import find_runs

    folder = locate_results(arguments.folder)
    if not (found := find_runs([folder])).is_suite:
        raise UsageError(f"{folder} holds no runs of the suite; expected {folder / '<task>' / '<arm>' / 'seed_<n>'}")
    faults = read_entries(found, [folder]).faults
    for arm, own in faults.items():
        print(f"{arm} {'breaks' if own else 'follows'} the protocol", *(f"  {fault}" for fault in own), sep="\n")
    return int(any(faults.values()))


def _pack(arguments: argparse.Namespace) -> None:
    from marl_vad.storage.packed import pack

    new, known = pack(arguments.folder, arguments.into)
    print(f"Added {new} runs to {arguments.into}." + f" It had {known} already, which stay as they were." * bool(known))


def _reproduce(arguments: argparse.Namespace) -> int:
    from marl_vad.launch.reproducing import published_suite
    from marl_vad.reporting.reproduction import write_reproduction
    from marl_vad.storage.results import as_table, find_runs, load_results

    first = {"tasks": [FIRST_COMPARISON["task"]], "arms": FIRST_COMPARISON["arms"], "seeds": FIRST_COMPARISON["seeds"]}
    name, chosen = (arguments.study.strip().lower(), {}) if arguments.study else (FIRST_STUDY, first)
    if name not in published_studies():
        raise UsageError(f"{name!r} is no study with published runs; choose from {', '.join(published_studies())}")
    published = load_results(RESULTS / name)
    suite = published_suite(name, published, **chosen | given(arguments, "run"))
    suite = suite if arguments.study or len(suite) > 1 else {".": next(iter(suite.values()))}  # as compare lays it out
    usual = Path("runs", name if "." in suite else f"{name}-again")  # runs/suite is bench's
    out = arguments.out or (usual if arguments.study else FIRST_OUT)
    failures = _train(suite, out, arguments)
    if show_failures(failures) and _stopped(failures):
        return 1
    new = find_runs(RunFolder.of(out / folder, run).path for folder, study in suite.items() for run in study.runs)
    for path, why in new.left_out.items():
        raise UsageError(f"{path} can't be compared: {why}")
    digest, agrees = write_reproduction(name, as_table(new.runs), published, out / "report")
    print(f"{digest}\n\nThe curves are in {out / 'report' / 'reproduction.png'}")
    return 0 if agrees and not failures else 1
