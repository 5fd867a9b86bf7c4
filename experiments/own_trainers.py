"""Train the two scripts of baselines/ with each loss, and store their curves. It goes on where it stopped.

python experiments/own_trainers.py [SCRIPT ...]
"""

import runpy
import sys
from pathlib import Path

import pandas as pd
from published import RESULTS, ROOT

from marl_vad.evaluation.intervals import mean_interval
from marl_vad.reporting.wording import bracketed, table

SCRIPTS, LOSSES, SEEDS = ("ippo_rnn", "pqn_vdn_rnn"), ("none", "recon", "vad"), range(5)
STORED = RESULTS / "baselines"


def train(script: str) -> None:
    """In one process, so that the seeds of a loss share its compiled code."""
    main, curves = runpy.run_path(str(ROOT / f"baselines/{script}.py"))["main"], []
    for loss in LOSSES:
        for seed in SEEDS:
            curve = Path("runs/baselines", script, loss, f"seed_{seed}", "eval.csv")
            if not (done := curve.with_name("finished")).exists():
                curve.unlink(missing_ok=True)
                main(["--loss", loss, "--seed", str(seed), "--out", str(curve.parent)])
                done.touch()
            curves.append(pd.read_csv(curve).assign(loss=loss, seed=seed))
    STORED.mkdir(exist_ok=True)
    pd.concat(curves).to_csv(STORED / f"{script}.csv", index=False, float_format="%.4f")


def baselines() -> str:
    rows = []
    for script in SCRIPTS:
        curves = pd.read_csv(STORED / f"{script}.csv")
        last = (
            curves[curves.env_steps == (steps := curves.env_steps.max())]
            .pivot(index="seed", columns="loss")
            .return_mean
        )
        columns = [*(last[loss] for loss in LOSSES), last.vad - last.recon]
        rows.append(
            [f"`{script}.py`", f"{steps:,}", *(bracketed(mean_interval(own.to_numpy()), ".1f") for own in columns)]
        )
    return table(["Script", "Steps", *(f"`{loss}`" for loss in LOSSES), "`vad` − `recon`"], rows)


TABLES = (baselines,)

if __name__ == "__main__":
    for name in sys.argv[1:] or SCRIPTS:
        train(name)
