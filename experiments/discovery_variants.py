"""Train and measure the variants of docs/discovery-results.md. Run it again to resume.

python experiments/discovery_variants.py runs/discovery-variants
"""

import argparse
from collections.abc import Iterator
from itertools import product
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
STARTS = {
    "from-textured": ("textured", ("pixel", "vad"), ""),
    "from-balls": ("balls", ("pixel", "vad"), ""),
    "frozen-balls": ("balls", ("pixel",), "--ppo.encoder-rate 0"),
}
"""The dense variant whose encoder the suite's published runs are started from, their arms, and any other change."""
TASKS = ("textured", "spread")


def commands(out: Path, names: list[str]) -> Iterator[list[str]]:
    for name in names:
        if name in VARIANTS:
            yield [*f"{VARIANTS[name]} {SEEDS}".split(), "--out", str(out / name)]
        if name.startswith("goals"):
            yield ["probe", str(out / name)]
        if name in STARTS:
            scene, arms, flags = STARTS[name]
            for task, arm in product(TASKS, arms):
                start = out / "dense" / scene / "vad/seed_0"
                paths = [
                    "--config",
                    "suite",
                    "--task",
                    task,
                    "--arm",
                    arm,
                    "--init-from",
                    start,
                    "--out",
                    out / name / task,
                ]
                yield [*f"train {SEEDS} {flags}".split(), *map(str, paths)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("--only", nargs="+", choices=[*VARIANTS, *STARTS], default=[*VARIANTS, *STARTS])
    arguments = parser.parse_args()
    for line in commands(arguments.out, arguments.only):
        if status := main(line):
            raise SystemExit(status)
