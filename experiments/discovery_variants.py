"""Train and measure the variants of the model on video. Run it again to resume.

python experiments/discovery_variants.py runs/discovery-variants
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

from marl_vad.cli.main import main

SEEDS = "--seeds 0 1 2 3 4"
BOTH = "--model vad savi"
DENSE = f"discover {BOTH} --encoder.kind slots --updates 800 --episodes 256"
GROUPING = "--encoder.grouping learned"
GOALS = f"discover {BOTH} --goals --horizon 8"
CONTINUOUS = "--vad.latent gaussian"
SEES_THE_WALL = "--context sum --vad.forward-context"
VARIANTS = {
    "goals/mpe": f"{GOALS} --world mpe",
    "goals/minigrid": f"{GOALS} --world minigrid",
    "jump/both": f"rational {CONTINUOUS} {SEES_THE_WALL}",
    "jump/continuous": f"discover --world jump {CONTINUOUS}",
    "jump/sees-the-wall": f"discover --world jump {SEES_THE_WALL}",
    "dense/mpe": f"{DENSE} --world mpe",
    "dense/textured": f"{DENSE} --world mpe --scenery texture",
    "dense/minigrid": f"{DENSE} --world minigrid --scenery walls",
    "dense/overcooked": f"{DENSE} --world overcooked --scenery walls",
    "dense/balls": f"{DENSE} --world balls --scenery texture",
    "grouping/mpe": f"{DENSE} {GROUPING} --world mpe",
    "grouping/textured": f"{DENSE} {GROUPING} --world mpe --scenery texture",
}


def commands(out: Path, names: list[str]) -> Iterator[list[str]]:
    for name in names:
        if name in VARIANTS:
            yield [*f"{VARIANTS[name]} {SEEDS}".split(), "--out", str(out / name)]
        if name.startswith("goals"):
            yield ["probe", str(out / name)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("--only", nargs="+", choices=list(VARIANTS), default=list(VARIANTS))
    arguments = parser.parse_args()
    for line in commands(arguments.out, arguments.only):
        if status := main(line):
            raise SystemExit(status)
