"""Store what `marl-vad eval` says of each run of a study, as its scores.json. The runs need their checkpoints.

python experiments/score.py runs/plain --diagnose --num-agents 4 5
"""

import argparse
import json
from pathlib import Path
from typing import Any

import numpy as np

import marl_vad


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("study", type=Path, help="an output folder of marl-vad compare")
    parser.add_argument("--diagnose", action="store_true", help="add the loss's terms and gradient")
    parser.add_argument("--num-agents", type=int, nargs="+", default=[], help="also play among this many agents")
    parser.add_argument("--cross", action="store_true", help="also play beside each other seed of the arm")
    parser.add_argument("--background", metavar="NAME", help="also play on this background, such as texture")
    arguments = parser.parse_args()
    if not (folders := sorted(path.parent for path in arguments.study.glob("*/seed_*/checkpoints"))):
        parser.error(f"{arguments.study} holds no runs with checkpoints")
    marl_vad.LaunchConfig().adopt()
    from marl_vad.reporting.diagnose import diagnose

    for folder in folders:
        sees = (run := marl_vad.TrainedRun(folder)).config.sees_pixels
        scores: dict[str, Any] = run.scores() | (diagnose(run) if sees and arguments.diagnose else {})
        for count in arguments.num_agents:
            among = marl_vad.TrainedRun(folder, count)
            scores[f"return_among_{count}"] = float(among.trainer.evaluate(among.state)["return_mean"].mean())
        if sees and (name := arguments.background):
            moved = marl_vad.TrainedRun(folder, background={"background": name})
            scores[f"return_on_{name}"] = float(moved.trainer.evaluate(moved.state)["return_mean"].mean())
        if arguments.cross:
            teams = (
                run.beside(marl_vad.TrainedRun(other))
                for other in folders
                if other.parent == folder.parent and other != folder
            )
            scores["return_crossed"] = np.mean([team.trainer.evaluate(team.state)["return_mean"] for team in teams])
        rounded = {name: float(f"{value:.7g}") for name, value in scores.items()}
        (folder / "scores.json").write_text(json.dumps(rounded, indent=2) + "\n")
        print(folder)


if __name__ == "__main__":
    main()
