"""Score `discover` and a classical tracker on footage that other projects drew. Run it again to resume.

    pip install -e ".[footage]"
    python experiments/footage.py runs/footage

It writes results/footage/.
"""

import argparse
import functools
import itertools
from pathlib import Path

import footage_classical
import numpy as np
import pandas as pd
from footage_sources import SOURCES, record
from footage_tables import FOOTAGE, KEPT_OUT, SIDES

from marl_vad.config.settings import Table, merge
from marl_vad.discovery.clips import TRACKS
from marl_vad.discovery.config import load_discovery
from marl_vad.discovery.measures.identity import IdentityCounts, followers, identity_counts
from marl_vad.discovery.outputs import write_outputs
from marl_vad.discovery.training import make_video_trainer
from marl_vad.launch.job import Job
from marl_vad.launch.worker import run_job

SEEDS, TUNING_SEEDS = range(8), range(100, 108)
MODEL_SEEDS, UPDATES = range(5), 800
TUNED_ON = [source for source in SOURCES if source != KEPT_OUT]


def clips(out: Path, source: str, seeds: range) -> list[Path]:
    paths = [out / "clips" / f"{source}-{seed}.mp4" for seed in seeds]
    for seed, path in zip(seeds, paths, strict=True):
        if not path.with_suffix(".csv").exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            record(source, seed, path)
    return paths


def truth(clip: Path) -> pd.DataFrame:
    return pd.read_csv(clip.with_suffix(".csv"), dtype={"thing": str})


def classical_settings(out: Path) -> dict[str, float]:
    """Those with the best mean IDF1 over the tuning sources."""

    def idf1(source: str, settings: dict[str, float]) -> float:
        own = clips(out, source, TUNING_SEEDS)
        counts = [identity_counts(truth(clip), footage_classical.track(clip, settings)) for clip in own]
        return IdentityCounts(*np.sum(counts, 0)).idf1

    if not (path := out / "tuning.csv").exists():
        trials = footage_classical.tune(lambda settings: float(np.mean([idf1(own, settings) for own in TUNED_ON])))
        trials.to_csv(path, index=False)
    write(trials := pd.read_csv(path), "tuning.csv")
    return trials.loc[trials.idf1.idxmax()].drop("idf1").to_dict()


def learned(source: str) -> Table:
    """The settings of a source's slots. A batch has about as many pixels at any side, and smax has ten agents."""
    side, slots = SIDES[source], 16 if source == "smax" else 10
    sizes = {"updates": UPDATES, "batch_size": round(8 * (64 / side) ** 2), "encoder": {"num_slots": slots}}
    return sizes | {"video": {"tracker": "slots", "side": side}}


def discovered(paths: list[Path], out: Path, settings: Table) -> dict[Path, pd.DataFrame]:
    """As `marl-vad discover --video` does, but in this process, so that the clips are read only once."""
    job = Job(
        load_discovery(settings=merge(settings, {"video": {"files": list(map(str, paths))}})).runs,
        out,
        factory=make_video_trainer,
    )
    if failures := run_job(job):
        raise SystemExit(str(failures))
    if not (table := job.folders[0].path / TRACKS).exists():
        write_outputs(table.parent)
    tracks = pd.read_csv(table)
    return {path: tracks[tracks["clip"] == number] for number, path in enumerate(paths, 1)}


def thing_scores(true: pd.DataFrame, tracks: pd.DataFrame) -> pd.DataFrame:
    """A row per thing, with the means along its track. One that no track follows scores 0, as an object would."""
    steps = tracks.groupby("slot")[["x", "y"]].diff()
    swerves = steps.groupby(tracks.slot).diff()
    values = tracks.assign(speed=np.hypot(steps.x, steps.y), acceleration=np.hypot(swerves.x, swerves.y))
    means = values.filter(["agency", "speed", "acceleration"]).groupby(tracks.slot).mean()
    things = true[["thing", "agent"]].drop_duplicates()
    slots = things.thing.map(followers(true, tracks))
    return things.assign(followed=slots.notna(), **{name: slots.map(own).fillna(0) for name, own in means.items()})


def write(table: pd.DataFrame, name: str) -> None:
    FOOTAGE.mkdir(exist_ok=True)
    table.to_csv(FOOTAGE / name, index=False, float_format="%.5g", lineterminator="\n")


def measure(out: Path) -> None:
    classical = functools.partial(footage_classical.track, settings=classical_settings(out))
    paths = {source: clips(out, source, SEEDS) for source in SOURCES}
    regions, counts, things = discovered([path for own in paths.values() for path in own], out, {}), [], []
    for source, own in paths.items():
        found = {("regions", 0): regions, ("classical", 0): {path: classical(path) for path in own}}
        for seed in MODEL_SEEDS:
            found["slots", seed] = discovered(own, out / source, learned(source) | {"seeds": [seed]})
        for ((tracker, seed), tracks), (clip, path) in itertools.product(found.items(), enumerate(own)):
            names = {"source": source, "clip": clip, "tracker": tracker, "seed": seed}
            counts.append(names | identity_counts(truth(path), tracks[path])._asdict())
            if tracker != "slots":
                things += [names | row for row in thing_scores(truth(path), tracks[path]).to_dict("records")]
    write(pd.DataFrame(counts), "identity.csv")
    write(pd.DataFrame(things), "agency.csv")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path)
    measure(parser.parse_args().out)
