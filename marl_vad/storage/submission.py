"""Whether a folder of `bench` followed the protocol, so that its arms can be published."""

from pathlib import Path

from marl_vad.config.entries import search_centre
from marl_vad.config.settings import UsageError, flatten
from marl_vad.config.suite import SEEDS, TASKS, TRIAL, TRIALS, TUNING_TASKS
from marl_vad.storage.conditions import under
from marl_vad.storage.folder import RunFolder
from marl_vad.storage.protocol import OF_THE_ARM, read_entries, task_folders
from marl_vad.storage.stored_run import StoredRun

OF_THE_SCENE = ("encoder.num_slots", "encoder.num_patches")
"""A task brings these, for the number of things that it shows."""


def faults(folder: Path) -> dict[str, list[str]]:
    """By arm, what keeps it from being published."""
    if not task_folders(folder):
        raise UsageError(f"{folder} holds no runs of the suite; expected {folder / '<task>' / '<arm>' / 'seed_<n>'}")
    entries, trials = read_entries([folder]), read_entries([folder / "tuning"]).runs
    found: dict[str, list[str]] = {run.identity.arm: [] for run in entries.runs}
    for arm, own in found.items():
        runs = [run for run in entries.runs if run.identity.arm == arm]
        own += _missing(runs) + _unequal(runs) + _tuning(runs[0], folder / "tuning", trials)
    for path, why in entries.left_out.items():
        found.setdefault(path.parent.name, []).append(f"{path}: {why}")
    return found


def _missing(runs: list[StoredRun]) -> list[str]:
    seeds = {task: {run.identity.seed for run in runs if run.identity.task == task} for task in TASKS}
    lacking = {task: [str(seed) for seed in SEEDS if seed not in own] for task, own in seeds.items()}
    others = sorted({seed for own in seeds.values() for seed in own} - set(SEEDS))
    lines = [f"{task} lacks the seeds {' '.join(own)}" for task, own in lacking.items() if own]
    return lines + [f"seed {seed} is not one of the published ones" for seed in others]


def _unequal(runs: list[StoredRun]) -> list[str]:
    """An arm has one setting, and one version of its code, for all tasks."""
    names = {name for run in runs for name in run.conditions.against(runs[0].conditions)}
    chosen = (*OF_THE_ARM, "ppo.learning_rate")
    return [f"its tasks differ in {name}" for name in sorted(names) if under(name, chosen) and name not in OF_THE_SCENE]


def _tuning(run: StoredRun, home: Path, trials: list[StoredRun]) -> list[str]:
    config = RunFolder(run.path).config()
    centre, prefix = search_centre(config), config.arm + TRIAL
    begun = [path for path in home.glob("*/*/seed_*") if path.parent.name.startswith(prefix)]
    lines = []
    if (count := len({path.parent.name for path in begun})) > TRIALS:
        lines.append(f"it had {count} trials, and every arm gets {TRIALS}")
    if {path.name for path in begun} & {f"seed_{seed}" for seed in SEEDS}:
        lines.append("it was tuned on a published seed")
    if others := sorted({path.parents[1].name for path in begun} - set(TUNING_TASKS)):
        lines.append(f"it was tuned on {others[0]}, which is held out")
    tried = [trial.conditions.values for trial in trials if trial.identity.arm.startswith(prefix)]
    settings = flatten(config.model_dump())
    if not any(all(settings[name] == values[name] for name in centre) for values in [centre, *tried]):
        lines.append(f"its {' and '.join(centre)} are neither the untuned ones nor those of a trial in {home}")
    return lines
