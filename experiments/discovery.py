"""Train and measure the default models of docs/video.md. Run it again to resume.

python experiments/discovery.py runs/discovery
"""

import argparse
from pathlib import Path

from marl_vad.cli.main import main

SEEDS = ["--seeds", "0", "1", "2", "3", "4"]
BOTH = ["--model", "vad", "savi"]


def commands(out: Path) -> list[list[str]]:
    worlds = ("mpe", "minigrid", "overcooked", "balls")
    return [
        *(["discover", "--world", world, *BOTH, *SEEDS, "--out", str(out / world)] for world in worlds),
        ["rational", *SEEDS, "--out", str(out / "jump")],
        ["probe", str(out)],
        ["mirror", str(out)],
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path)
    for line in commands(parser.parse_args().out):
        if status := main(line):
            raise SystemExit(status)
