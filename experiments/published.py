"""The studies in results/, read for the docs' tables."""

import json
import tempfile
from functools import cache
from pathlib import Path

import pandas as pd

from marl_vad import load_results
from marl_vad.config.suite import CURRENT
from marl_vad.evaluation.intervals import mean_interval
from marl_vad.evaluation.scores import by_seed, leads, on_ranked_seeds, run_scores, scale_ends
from marl_vad.reporting.wording import bracketed
from marl_vad.storage.packed import unpack

ROOT = Path(__file__).parents[1]
RESULTS = ROOT / "results"
_SCRATCH = tempfile.TemporaryDirectory()


@cache
def results(study: str) -> pd.DataFrame:
    return load_results(RESULTS / study)


@cache
def scale() -> pd.DataFrame:
    """The suite's."""
    return scale_ends(on_ranked_seeds(results("suite"), CURRENT))


@cache
def scores(study: str) -> pd.DataFrame:
    """A row per run, on the suite's scale."""
    return run_scores(results(study), scale())


@cache
def folders(study: str) -> Path:
    """Its runs as folders again, for the code that reads what was measured beside each."""
    unpack(RESULTS / study, out := Path(_SCRATCH.name, study))
    return out


def evaluated(study: str, arms: str) -> pd.DataFrame:
    """What `eval` says of each run in the arms' folders, which may be a pattern, with its arm and seed."""
    files = sorted(folders(study).glob(f"{arms}/seed_*/scores.json"))
    return pd.DataFrame(
        {"arm": file.parts[-3], "seed": file.parts[-2]} | json.loads(file.read_text()) for file in files
    )


def lead(runs: pd.DataFrame, arm: str, other: str, column: str = "score", style: str = "+z.2f") -> str:
    return "–" if arm == other else bracketed(mean_interval(leads(runs, arm, other, column)), style)


def mean_of(runs: pd.DataFrame, arm: str, column: str = "score") -> str:
    return bracketed(mean_interval(by_seed(runs, arm, column).to_numpy()), "z.2f")
