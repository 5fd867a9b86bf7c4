"""Make the most of 45 minutes on a GPU: tests, then speed, then as much of the thesis study as there is time for.

    python experiments/gpu.py --out runs/gpu

Each step has a share of the time, and its output is kept in OUT/logs. One that fails doesn't stop the rest.
OUT/summary.md is rewritten after each. The same command goes on where it stopped.
"""

import argparse
import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

from marl_vad.reporting.wording import table
from marl_vad.storage.atomic import replace_text
from marl_vad.storage.folder import EVALUATIONS, METRICS, RunFolder

ROOT = Path(__file__).parents[1]
TESTS = ("tests/launch/test_devices.py", "tests/storage/test_checkpoints.py", "tests/algorithms")
TEST_VARIABLES = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
"""Tests start other processes on the same GPU."""
REPORT_SHARE = 0.03


class Loan:
    def __init__(self, out: Path, minutes: float) -> None:
        self.out, self.seconds, self.began = out, 60 * minutes, time.monotonic()
        self.rows: list[list[str]] = []

    def step(self, name: str, until: float, *arguments: str | Path, **variables: str) -> None:
        """Run `python -m` with these arguments, at most until this share of the loan has passed."""
        log, began = self.out / "logs" / f"{name}.log", time.monotonic()
        if (left := self.began + until * self.seconds - began) <= 0:
            return self.note(name, "no time left")
        log.parent.mkdir(parents=True, exist_ok=True)
        with log.open("a") as file:
            line = [sys.executable, "-m", *arguments]
            process = psutil.Popen(line, cwd=ROOT, stdout=file, stderr=file, env=os.environ | variables)
        try:
            outcome = "failed" if process.wait(left) else "done"
        except psutil.TimeoutExpired:
            outcome = "stopped"
            for own in [*process.children(recursive=True), process]:  # a run survives this
                with suppress(psutil.NoSuchProcess):
                    own.kill()
            process.wait()
        return self.note(name, f"{outcome} after {time.monotonic() - began:.0f} s")

    def train(self, name: str, until: float, *flags: str, study: str = "") -> None:
        self.step(name, until, "marl_vad", "train", "--path", "gpu", "--out", self.out / (study or name), *flags)

    def note(self, name: str, outcome: str) -> None:
        print(f"{name}: {outcome}", flush=True)
        self.rows.append([name, outcome])
        parts = [table(["Step", "Outcome"], self.rows), table(["Run", "Device", "Steps", "Steps/s"], self.speeds())]
        replace_text(self.out / "summary.md", "\n\n".join(parts) + "\n")

    def records(self, study: str = "*") -> dict[Path, dict]:
        return {file.parent: RunFolder(file.parent).record() for file in sorted(self.out.glob(f"{study}/*/*/run.json"))}

    def speeds(self) -> list[list[str]]:
        return [
            [str(path.relative_to(self.out)), own["device"], f"{steps:,}", f"{steps / own['train_seconds']:,.0f}"]
            for path, own in self.records().items()
            if (steps := own["env_steps"]) and own["train_seconds"]
        ]

    def same_logs(self, *studies: str) -> str:
        finished = [
            path for study in studies for path, own in self.records(study).items() if own["status"] == "finished"
        ]
        logs = {tuple((path / name).read_bytes() for name in (METRICS, EVALUATIONS)) for path in finished}
        return "unknown" if len(finished) < len(studies) else "yes" if len(logs) == 1 else "no"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--out", type=Path, default=Path("runs/gpu"))
    parser.add_argument("--minutes", type=float, default=45, help="how long you have the GPU for [45]")
    parser.add_argument("--rehearse", action="store_true", help="take the same steps on a CPU, with tiny runs")
    arguments = parser.parse_args()
    loan, platforms = Loan(arguments.out.resolve(), arguments.minutes), "cpu" if arguments.rehearse else "cuda,cpu"
    probe = [sys.executable, "-c", "import jax; raise SystemExit(jax.default_backend() == 'cpu')"]
    if not arguments.rehearse and subprocess.run(probe).returncode:
        parser.error('JAX finds no GPU; install it with pip install -e ".[cuda,dev]", or try --rehearse')
    tiny = ("--preset", "smoke", "--arm", "blind", "--seeds", "0") if arguments.rehearse else ()

    loan.train("smoke", 0.07, "--preset", "smoke", "--arm", "vad", *tiny)
    tests = TESTS[1:2] if arguments.rehearse else TESTS
    loan.step("tests", 0.2, "pytest", "-n0", *tests, MARL_VAD_TEST_PLATFORMS=platforms, **TEST_VARIABLES)

    one_run = ("--preset", "wide", "--arm", "vad", "--seeds", "0")
    loan.train("speed", 0.27, *one_run, *tiny)
    for name, until in (("deterministic", 0.34), ("deterministic-again", 0.4)):
        loan.train(name, until, *one_run, "--deterministic", *tiny)
    loan.note("the same bits twice", loan.same_logs("deterministic", "deterministic-again"))

    # Arms train in turn, so each gets a share. The two that the thesis compares come first.
    for arm, until in (("vad", 0.68), ("pixel", 0.9), ("state", 0.94), ("blind", 1 - REPORT_SHARE)):
        flags = ("--preset", "thesis", "--precision", "bfloat16", "--arm", arm, *tiny)
        loan.train(f"thesis-{arm}", until, *flags, study="thesis")
    if reached := min(filter(None, (own["env_steps"] for own in loan.records("thesis").values())), default=0):
        loan.step("report", 1, "marl_vad", "report", loan.out / "thesis", "--until", str(reached))


if __name__ == "__main__":
    main()
