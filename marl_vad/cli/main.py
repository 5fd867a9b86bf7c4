"""The `marl-vad` command."""

import argparse
import contextlib
import json
import sys
from collections.abc import Callable, Sequence
from importlib import metadata
from pathlib import Path

import jax

from marl_vad.cli import discover, suite
from marl_vad.cli.catalogue import catalogue
from marl_vad.cli.flags import Parser, given
from marl_vad.cli.outs import ON_GAMES, hinting, run_of
from marl_vad.cli.train import add_study_flags, show_report, train
from marl_vad.config.files import check_writable
from marl_vad.config.run import RunConfig
from marl_vad.config.settings import UsageError
from marl_vad.discovery.config import DiscoveryConfig
from marl_vad.launch.job import LaunchConfig
from marl_vad.storage.folder import DamagedRun, RunFolder
from marl_vad.storage.integrity import check_folder
from marl_vad.storage.published import shipped_agent
from marl_vad.studies.layers import located


def main(argv: Sequence[str] | None = None) -> int:
    """Exit status: 0 done, 1 a run or a write failed, 2 a mistake of the user's, 130 interrupted."""
    try:
        arguments = _parsed(list(sys.argv[1:] if argv is None else argv))
        if arguments.line[0] in ON_GAMES:  # resolving a study starts JAX here, and the GPU is a worker's
            jax.config.update("jax_platforms", "cpu")
        return arguments.command(arguments) or 0
    except UsageError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except OSError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("Interrupted. The same command goes on from the last checkpoint.", file=sys.stderr)
        return 130


def make_parser() -> Parser:
    parser = Parser(prog="marl-vad", description="Does an auxiliary loss help an agent that sees pixels?")
    parser.add_argument("--version", action="version", version=metadata.version("marl-vad"))
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def add(name: str, summary: str, command: Callable[[argparse.Namespace], int | None]) -> Parser:
        own = commands.add_parser(
            name,
            help=summary,
            description=summary,
            usage="%(prog)s [options]" if name in ("compare", "train", "bench", "tune") else None,
        )
        own.set_defaults(command=command)
        return own

    add_study_flags(add("compare", "train several arms, then report", lambda a: train(a, report=True)), True)
    add_study_flags(add("train", "train one arm", train), False)

    suite.add_commands(add)
    add("list", "the tasks, encoders, arms, algorithms and published studies", lambda _: print(catalogue()))

    report = add("report", "tables and figures from stored runs", _report)
    report.add_argument(
        "folders",
        nargs="+",
        type=Path,
        metavar="DIR",
        help="output folders of train, compare or bench; or published studies",
    )
    report.add_argument("--out", type=Path, metavar="DIR", help="[report/ in the first DIR]")
    report.add_argument(
        "--baseline", metavar="ARM", help="judge each arm against this, whatever else differs [no loss]"
    )
    report.add_argument("--arms", nargs="+", metavar="ARM", help="report these and the baseline [all]")
    report.add_argument("--until", type=_steps, metavar="STEPS", help="judge only the steps up to here [all]")

    score = add("eval", "score a run's latest checkpoint, as JSON", _evaluate)
    watch = add("watch", "an episode as a GIF, with the slots beside it", _watch)
    folder = "a run folder, such as runs/quick/vad/seed_0"
    for own in (score, watch):
        own.add_argument("run", type=Path, metavar="RUN", help=f"{folder}; or a task, for the agent that ships with it")
        own.add_argument("--num-agents", type=int, metavar="N", help="play among this many agents instead")
    score.add_argument("--diagnose", action="store_true", help="add its loss's terms, and its gradient beside PPO's")
    score.add_argument("--partners", type=Path, metavar="RUN", help="play beside that run's other agents")
    backgrounds = score.add_mutually_exclusive_group()
    backgrounds.add_argument(
        "--render.images", dest="render.images", metavar="PATH", help="on these pictures or videos"
    )
    backgrounds.add_argument("--render.background", dest="render.background", metavar="NAME", help="on this instead")
    watch.add_argument("--out", type=Path, metavar="FILE.gif", help="[episode.gif in RUN, or TASK.gif]")
    watch.add_argument("--episode", type=int, default=0, metavar="N", help="which evaluation episode [0]")

    watch.add_argument("--agent", type=int, metavar="N", help="whose view, of the agents under test [the first]")

    probe = add("probe", "what linear probes can read from an agent, or from a model of discover", _probe)
    discover.add_run_flags(probe)
    discover.add_commands(add)

    observe = add("observer", "a Bayesian observer's verdicts on whether an agent is a cop or a robber", _observe)
    observe.add_argument("--trials", type=Path, metavar="FILE.csv", help="your trials, with any counts [all trials]")
    observe.add_argument("--out", type=Path, default=Path("runs/observer"), metavar="DIR", help="[runs/observer]")
    observe.add_argument("--sigma", type=_positive, default=1.0, metavar="X", help="the exponent of uncertainty [1]")
    observe.add_argument(
        "--softmax", type=_positive, metavar="T", help="agents choose by a softmax at this temperature [in proportion]"
    )
    return parser


def _parsed(line: list[str]) -> argparse.Namespace:
    """`train` resumes any run by its config.toml, so it hands one on video to `discover`."""
    with hinting(line):
        arguments = make_parser().parse_args(line, argparse.Namespace(line=line))
    folder = run_of(arguments.config) if line[0] == "train" else None
    if folder and DiscoveryConfig.opens(folder.settings().get("algorithm")):
        return _parsed(["discover", f"--out={folder.path}", *line[1:]])
    return arguments


def _positive(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 1e-6 <= float(text) <= 1e6:
            return float(text)
    raise argparse.ArgumentTypeError(f"{text!r} is not a number from 1e-6 to 1e6")


def _steps(text: str) -> int:
    with contextlib.suppress(ValueError):
        if float(text) >= 1 and float(text).is_integer():
            return int(float(text))
    raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of steps, such as 200000 or 2e5")


def _report(arguments: argparse.Namespace) -> None:
    choices = {name: getattr(arguments, name) for name in ("baseline", "arms", "until")}
    show_report(arguments.folders, arguments.out, **choices)


def _playable(run: Path) -> RunConfig:
    """Playing needs only the checkpoint, so damage to the logs is said and doesn't stop it."""
    LaunchConfig().adopt()  # as in training, so that the numbers are the log's
    config = RunFolder(run).playable(RunConfig)
    try:
        check_folder(RunFolder(run))
    except DamagedRun as damage:
        print(f"warning: {damage}", file=sys.stderr)
    return config


def _observe(arguments: argparse.Namespace) -> None:
    from marl_vad.reporting.observe import observe

    print(observe(arguments.trials, arguments.out, arguments.sigma, arguments.softmax))


def _evaluate(arguments: argparse.Namespace) -> None:
    _playable(path := shipped_agent(arguments.run) or arguments.run)
    from marl_vad.reporting.diagnose import diagnose
    from marl_vad.storage.trained import TrainedRun

    background = located({name: value for name, value in given(arguments, "render").items() if value}, Path())
    run = TrainedRun(path, arguments.num_agents, arguments.diagnose, background)
    if arguments.partners:
        if arguments.diagnose:
            raise UsageError("--diagnose is of a run as it trained, so it doesn't go with --partners")
        run = run.beside(TrainedRun(arguments.partners, arguments.num_agents, background=background))
    print(json.dumps(run.scores() | (diagnose(run) if arguments.diagnose else {}), indent=2))


def _probe(arguments: argparse.Namespace) -> None:
    folders = [
        RunFolder(file.parent.resolve()) for path in arguments.runs for file in sorted(path.rglob("config.toml"))
    ]
    if empty := [path for path in arguments.runs if not any(path.rglob("config.toml"))]:
        raise UsageError(f"{empty[0]} holds no run; give a folder such as OUT/vad/seed_0, or OUT")
    if not (agents := [folder for folder in folders if RunConfig.opens(folder.settings().get("algorithm"))]):
        return discover.measure("probe", arguments.runs, arguments.out)
    if len(agents) < len(folders):
        raise UsageError("these folders hold both agents and runs of discover; probe each kind on its own")
    LaunchConfig().adopt()
    from marl_vad.reporting.probing import probe

    out = arguments.out or arguments.runs[0] / "report"
    learned = [own for own in agents if not own.settings()["agent"]["scripted"]]
    print(f"{probe(learned or agents, out)}\n\nThe tables are in {out}")
    return None


def _watch(arguments: argparse.Namespace) -> None:
    shipped = shipped_agent(arguments.run)
    config = _playable(path := shipped or arguments.run)
    out = arguments.out or (Path(f"{config.task}.gif") if shipped else path / "episode.gif")
    if out.suffix.lower() != ".gif" or out.is_dir():
        raise UsageError(f"--out must be a .gif file, not {out}")
    if not 0 <= arguments.episode < config.eval_episodes:
        raise UsageError(f"--episode must be from 0 to {config.eval_episodes - 1}")
    check_writable(out.parent)
    from marl_vad.reporting.watch import write_gif
    from marl_vad.storage.trained import TrainedRun

    write_gif(TrainedRun(path, arguments.num_agents), out, arguments.episode, arguments.agent)
    print(f"Wrote {out}")
