"""The suite's protocol: the one check of an arm, for `bench`, `tune`, `report` and `verify`."""

import functools
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from marl_vad.config.settings import UsageError
from marl_vad.config.suite import CURRENT, REFERENCE, SEEDS, TASKS, TRIAL, TRIALS, TUNING, Edition
from marl_vad.storage.collect import Contest, admitted, keep_alike, listed, too_short
from marl_vad.storage.conditions import TASK, Conditions, under
from marl_vad.storage.results import Found, find_runs
from marl_vad.storage.stored_run import StoredRun
from marl_vad.studies import shipped
from marl_vad.studies.entries import SEARCHED, Suite, load_suite, search_centre
from marl_vad.studies.study import PRESETS

OF_THE_ARM = (
    *("ppo.encoder_rate", "ppo.encoder_share", "ppo.loss_weight", "ppo.loss_fade"),
    *("policy.readout", "policy.readout_features"),
)
"""What an entry may choose, besides its parts and their tables. The suite fixes all else."""
OF_THE_SCENE = ("num_slots", "num_patches", "num_actions", "curl.shift", "drq.shift")
"""A part takes these from each task."""
YOURS = ".yours"
"""After the name of an entry that a published arm has too."""


def read_entries(found: Found, sources: Sequence[Path], until: int | None = None) -> Contest:
    """The runs of a suite that were `found` in `sources`, by task, with each arm's faults."""
    edition = max((run.edition for run in found.runs), key=lambda own: own.version, default=CURRENT)
    left_out, preset = dict(found.left_out), _budget(found.runs, edition)
    runs = admitted(found.runs, left_out, lambda run: _objection(run, edition, preset) or too_short(run, until))
    tasks = {path.parent.parent.name for path in left_out} | {run.task for run in runs}
    sections = {
        task: keep_alike([run for run in runs if run.task == task], left_out)
        for task in [*(task for task in edition.tasks if task in tasks), *sorted(tasks - set(edition.tasks))]
    }
    trials = find_runs((source / TUNING for source in sources), needed=False)
    kept = [run for task in edition.tasks for run in sections.get(task, [])]
    arms = {arm: [run for run in kept if run.arm == arm] for arm in dict.fromkeys(run.arm for run in kept)}
    mixed = {arm: _inconsistency(run.conditions for run in own) for arm, own in arms.items()}
    faults = {arm: [*mixed[arm], *_missing(own, edition), *_tuning(own, trials, edition)] for arm, own in arms.items()}
    for path, why in left_out.items():
        faults.setdefault(path.parent.name, []).append(f"{path}: {why}")
    for own in faults.values() if preset else ():
        own.insert(0, f"it has the budget of the preset {preset}")
    return Contest(sections, left_out, edition, faults=faults, mixed=frozenset(filter(mixed.get, arms)), preset=preset)


def beside_published(entries: Contest) -> Contest:
    """With the published arms on the same tasks, which come first and keep their names."""
    edition = entries.edition or CURRENT
    runs = find_runs([shipped.RESULTS / edition.study]).runs
    arms = frozenset(run.arm for run in runs)

    def name(arm: str) -> str:
        return arm + YOURS * (arm in arms)

    sections = {
        task: [run for run in runs if run.task == task] + [replace(run, arm=name(run.arm)) for run in own]
        if task in edition.tasks
        else own
        for task, own in entries.sections.items()
    }
    faults = {name(arm): own for arm, own in entries.faults.items()}
    return replace(entries, sections=sections, published=arms, faults=faults, mixed=frozenset(map(name, entries.mixed)))


def check_entries(suite: Suite, preset: str | None, out: Path | None = None) -> None:
    """Refuse, before it trains, an arm that could have no suite score beside the runs that `out` holds."""
    stored = find_runs([out] if out else [], needed=False).runs
    for version in {run.edition.version for run in stored} - {CURRENT.version}:
        raise UsageError(f"{out} holds runs of version {version} of the suite; choose another --out")
    stored = [run for run in stored if run.task in TASKS]
    firsts: dict[str, Conditions] = {}
    for task in (task for task in suite if task in TASKS):
        for arm, run in {run.arm: run for run in suite[task].runs}.items():
            asked = Conditions.asked(run)
            if why := _departure(asked, task, CURRENT, preset):
                raise UsageError(f"{arm} can't enter {task}: {why}; compare can run that")
            for why in _inconsistency([firsts.setdefault(arm, asked), asked]):
                raise UsageError(f"{arm} can't enter, as {why} from task to task; give it one value for all")
            for why in _inconsistency([asked, *(own.conditions for own in stored if own.arm == arm)]):
                raise UsageError(f"{out} holds another {arm}, so {why}; give it a new name, or choose another --out")


def _departure(conditions: Conditions, task: str, edition: Edition, preset: str | None) -> str:
    """What isn't as the suite fixes it."""
    observes = conditions.values["agent.observes"]
    fixed, free = _fixed(task, edition, preset, observes), tuple(SEARCHED.get(observes, ()))
    if conditions.values.get("encoder.kind") != fixed.values.get("encoder.kind"):  # it may have no slots
        free += ("policy.own_actions",)
    return listed({name: pair for name, pair in conditions.against(fixed).items() if not _is_the_arm_s(name, free)})


def _inconsistency(arm: Iterable[Conditions]) -> list[str]:
    """An arm has one setting, and one version of its code, for all tasks."""
    first, *others = arm
    names = {name for other in others for name in other.against(first)}
    free = tuple(SEARCHED.get(first.values["agent.observes"], ()))
    chosen = sorted(name for name in names if _is_the_arm_s(name, free) and not name.endswith(OF_THE_SCENE))
    return [f"its runs differ in {', '.join(chosen)}"] if chosen else []


def _objection(run: StoredRun, edition: Edition, preset: str | None) -> str | None:
    """A task outside the suite has no rules to keep."""
    if run.edition != edition:
        return f"it is of version {run.edition.version} of the suite"
    return _departure(run.conditions, run.task, edition, preset) if run.task in edition.tasks else None


def _budget(runs: list[StoredRun], edition: Edition) -> str | None:
    """The preset that `bench` was given, going by the runs; None if any is of the suite's own budget."""
    for preset in (None, *PRESETS):
        with suppress(UsageError):  # no task can be run at it
            if not all(_objection(run, edition, preset) for run in runs if run.task in edition.tasks):
                return preset
    return None


@functools.cache
def _fixed(task: str, edition: Edition, preset: str | None, observes: str) -> Conditions:
    plain = {"arms": ["plain"], "seeds": [0], "define": {"plain": {"like": REFERENCE, "agent": {"observes": observes}}}}
    return Conditions.asked(load_suite([task], preset, None, plain, edition)[task].runs[0])


def _is_the_arm_s(name: str, more: tuple[str, ...]) -> bool:
    of_a_part = "." in name and not under(name, (*TASK, "ppo", "policy", "init_from"))
    return of_a_part or name in (*OF_THE_ARM, *more)


def _missing(runs: list[StoredRun], edition: Edition) -> list[str]:
    """No seed may be skipped, on any task, as it might have been a bad one."""
    lacking: dict[str, list[str]] = {}
    due = SEEDS[: max(edition.ranked_seeds, *(run.seed + 1 for run in runs if run.seed in SEEDS), 0)]
    for task in edition.tasks:
        seeds = {run.seed for run in runs if run.task == task}
        lacking.setdefault(" ".join(str(seed) for seed in due if seed not in seeds), []).append(task)
    lines = [f"it lacks the seeds {seeds} of {', '.join(tasks)}" for seeds, tasks in lacking.items() if seeds]
    return lines + [f"seed {seed} is not a published one" for seed in sorted({run.seed for run in runs} - set(SEEDS))]


def _tuning(runs: list[StoredRun], trials: Found, edition: Edition) -> list[str]:
    first, prefix = runs[0], runs[0].arm + TRIAL
    tried = [trial for trial in trials.runs if trial.arm.startswith(prefix)]
    begun = [trial.path for trial in tried] + [path for path in trials.left_out if path.parent.name.startswith(prefix)]
    lines = []
    if (count := len({path.parent.name for path in begun})) > TRIALS:
        lines.append(f"it had {count} trials, and every arm gets {TRIALS}")
    if {path.name for path in begun} & {f"seed_{seed}" for seed in SEEDS}:
        lines.append("it was tuned on a published seed")
    if others := sorted({path.parents[1].name for path in begun} - set(edition.tuning_tasks)):
        lines.append(f"it was tuned on {others[0]}, which is held out")
    if all(_inconsistency([first.conditions, trial.conditions]) for trial in tried):
        try:
            changed = [
                name for name, value in search_centre(first.conditions.values).items() if first.setting(name) != value
            ]
        except UsageError as error:
            return [*lines, f"it is none of its trials, and can't be shown to be untuned: {error}"]
        lines += [f"it has a tuned {' and '.join(changed)}, and no trial had its settings and code"] * bool(changed)
    return lines
