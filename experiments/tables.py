"""Redraw every report in results/, and rewrite the tables of the README and docs from them.

    python experiments/tables.py

A table stands between the lines `<!-- table: NAME -->` and `<!-- end -->`.
"""

import json
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

from marl_vad import write_report
from marl_vad.analysis.merit import summarise
from marl_vad.runs.collect import collect
from marl_vad.runs.wording import interval, summary_tables, table, verdict

ROOT = Path(__file__).parents[1]
RESULTS = ROOT / "results"
REPORTS = {
    **{name: [name] for name in ("quick", "tuning", "wide", "jaxmarl", "mappo", "vdn", "tag", "continuous")},
    "rivals": ["rivals", "quick"],
}
"""The folders of results/ that each report compares."""
BLOCK = re.compile(r"<!-- table: (\w+) -->\n.*?<!-- end -->", re.DOTALL)


def curves(name: str) -> pd.DataFrame:
    (comparison,), left_out = collect([RESULTS / folder for folder in REPORTS[name]])
    if left_out:
        raise ValueError(f"a published study may leave no run out: {left_out}")
    return comparison.curves


def headline() -> str:
    summary = summarise(curves("quick"))
    return "\n\n".join([summary_tables(summary)[0], " ".join(verdict(summary[summary.arm.isin(["pixel", "vad"])]))])


def tuning() -> str:
    final = summarise(curves("tuning")).set_index("arm").final_return
    rows = []
    for arm in ("pixel", "vad", "recon", "savi", "spr", "inverse"):
        trials = [final[f"{arm}-{level}"] for level in ("low", "mid", "high")]
        rows.append([arm, *(f"**{value:.2f}**" if value == max(trials) else f"{value:.2f}" for value in trials)])
    return table(["Arm", "Low", "Middle", "High"], rows)


def baselines() -> str:
    rows = []
    for name in ("mappo", "vdn"):
        own = curves(name)
        returns = summarise(own).set_index("arm")
        # Differences are worked out against the arm called pixel, so lend blind that name.
        over_blind = summarise(own.assign(arm=own.arm.replace({"pixel": "no loss", "blind": "pixel"}))).set_index("arm")
        for arm, row in returns.iterrows():
            lead = over_blind.loc[{"pixel": "no loss", "blind": "pixel"}.get(str(arm), arm)]
            rows.append(
                [
                    name.upper(),
                    str(arm),
                    interval(row, "final_return"),
                    interval(lead, "final_difference", "+.2f"),
                ]
            )
    return table(["Algorithm", "Arm", "Final return", "Lead over blind"], rows)


def tag() -> str:
    own = curves("tag")
    summary = summarise(own.assign(return_mean=own.return_agent_0))
    rows = [[row.arm, interval(row, "final_return"), interval(row, "early_return")] for _, row in summary.iterrows()]
    return table(["Arm", "Agent 0's final return", "Its early return"], rows)


def latent_actions() -> str:
    names = ("action_information", "action_information_shuffled_max", "action_entropy")
    rows = []
    for path in sorted(RESULTS.glob("quick/vad/seed_*/scores.json")):
        scores = json.loads(path.read_text())
        rows.append(
            [
                path.parent.name[5:],
                f"{scores['agents_tracked']:.1%}",
                *(f"{scores[name]:.3f}" for name in names),
            ]
        )
    return table(["Seed", "Agents with a slot", "Mutual information", "Highest of 100 shuffles", "Ceiling"], rows)


def speed_tables(numbers: dict[str, Any]) -> str:
    """What experiments/speed.py measured, as ratios to the reference, and where the time goes."""
    reference, rates, compare, parts = (numbers[name] for name in ("reference", "rates", "compare", "parts"))
    seconds, short, long = reference["train_seconds"], numbers["short"], numbers["long"]
    theirs, ours = (
        1e6 * seconds / reference["env_steps"],
        {name: rate["microseconds"] for name, rate in rates.items()},
    )

    def share(time: float) -> str:
        return f"1/{seconds / time:.0f} ({time:.1f} s)"

    longer = long["train_seconds"] / long["env_steps"] / (short["train_seconds"] / short["env_steps"])
    whole = compare["seconds"] / (seconds + reference["compile_seconds"])
    ratios = [
        ["`state` steps/s over the reference's, at its settings", "2×", f"{theirs / ours['jaxmarl']:.2f}×"],
        [
            "`state`'s training time to the reference's final return, over the reference's",
            "1/50",
            share(compare["state_seconds_to_threshold"]),
        ],
        ["`vad`'s training time to −15, over the same", "1/15", share(compare["vad_seconds_to_threshold"])],
        [
            "`vad` steps/s from pixels, over the reference's from state",
            "0.4×",
            f"{theirs / ours['vad']:.2f}×",
        ],
        ["`vad`'s time over `pixel`'s", "at most 1.3×", f"{ours['vad'] / ours['pixel']:.2f}×"],
        [
            "Time per step at 4,096 pixel environments over that at 32",
            "at most 1.2×, under 4 GB",
            f"{ours['vad_4096'] / ours['vad']:.2f}×, {rates['vad_4096']['peak_gigabytes']:.1f} GB",
        ],
        [
            "Time per update, and memory, in a run ten times as long",
            "flat",
            f"{longer:.2f}×, {long['peak_gigabytes'] / short['peak_gigabytes']:.2f}×",
        ],
        [
            "`marl-vad compare` from a cold cache, over the reference's whole run",
            "1/2",
            f"{whole:.2f} ({compare['seconds']:.0f} s, {compare['peak_gigabytes']:.1f} GB a process)",
        ],
    ]
    labels = {
        "environment": "environment",
        "rendering": "rendering, to act",
        "encoder": "encoder, to act",
        "pixel_update": "pixel agent's update, without L_VAD",
        "l_vad": "L_VAD",
        "teammates_update": "both teammates' updates",
    }
    split = {label: parts[name] for name, label in labels.items()}
    split["the rest: policies acting, sampling, dispatch"] = ours["vad"] - sum(split.values())
    limits = [
        [
            name,
            f"{1e6 / ours[name]:,.0f}",
            f"{parts['environment'] / ours[name]:.0%}",
            f"{rates[name]['matmul_flops'] / ours[name] / 1e3 / parts['matmul_gigaflops']:.0%}",
        ]
        for name in ("jaxmarl", "pixel", "vad")
    ]
    return "\n\n".join(
        [
            f"Measured on {numbers['cores']} cores of an {numbers['cpu']}, with JAX {numbers['versions']['jax']}. "
            f"The reference is {reference['name']}, on one core: {1e6 / theirs:,.0f} steps/s, {seconds:.0f} s for "
            f"{reference['env_steps']:,} steps after {reference['compile_seconds']:.0f} s of compiling, and a "
            f"final return of {reference['final_return']:.2f}.",
            table(["Measure", "Goal", "Measured"], ratios),
            table(
                ["A step of `vad`", "µs", "Share"],
                [[k, f"{v:.1f}", f"{v / ours['vad']:.0%}"] for k, v in split.items()],
            ),
            f"On one core the bare environment makes {1e6 / parts['environment']:,.0f} steps/s, and large matrices "
            f"multiply at {parts['matmul_gigaflops']:.0f} GFLOP/s. The renderer draws "
            f"{1e6 / parts['whole_frames']:,.0f} whole frames/s, or {1e6 / parts['rendering']:,.0f} as lit patches.",
            table(["Training", "Steps/s", "Of the bare environment's rate", "Of the matmul rate"], limits),
        ]
    )


TABLES: dict[str, Callable[[], str]] = {
    "headline": headline,
    "tuning": tuning,
    "baselines": baselines,
    "tag": tag,
    "latent_actions": latent_actions,
    "speed": lambda: speed_tables(json.loads((RESULTS / "speed.json").read_text())),
}
"""Any other name is a report, and stands for its summary."""


def refreshed(page: str) -> str:
    """The page with each of its tables made anew."""

    def block(match: re.Match) -> str:
        name = match[1]
        text = TABLES[name]() if name in TABLES else "\n\n".join(summary_tables(summarise(curves(name))))
        return f"<!-- table: {name} -->\n{text}\n<!-- end -->"

    return BLOCK.sub(block, page)


def pages() -> list[Path]:
    return [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


if __name__ == "__main__":
    os.chdir(RESULTS)
    for folders in REPORTS.values():
        write_report(folders)
    for path in pages():
        path.write_text(refreshed(path.read_text("utf-8")), "utf-8")
