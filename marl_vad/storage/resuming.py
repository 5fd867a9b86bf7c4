"""Whether a folder holds the very run that is asked for, wherever it and the user's files have moved to."""

import re
import shlex
from pathlib import Path
from typing import Any

from marl_vad.config.run import Run
from marl_vad.config.settings import UsageError, flatten
from marl_vad.legacy.formats import VIDEO
from marl_vad.storage.conditions import DIGESTED, VERSION, Conditions, placeless
from marl_vad.storage.fingerprints import check_files
from marl_vad.storage.folder import RunFolder
from marl_vad.storage.integrity import check_folder

LISTED = 3


def check_resumable(folder: RunFolder, config: Run) -> None:
    """Refuse a folder that holds anything but this run, or holds it damaged."""
    if not (folder.path / "config.toml").exists():
        if any(not entry.name.startswith(".") for entry in folder.path.glob("*")):
            raise UsageError(f"{folder.path} holds files but no config.toml; choose another --out")
        return
    record, settings = folder.record(), _relocated(folder.settings(), _moves(folder, config))
    changed: dict[str, tuple[Any, Any]] = {"algorithm": (settings.get("algorithm"), config.algorithm)}
    if config.opens(settings.get("algorithm")):
        stored = folder.config(type(config), settings)
        facts = {"env_steps": stored.env_steps, "task_version": record.get("task_version")}
        facts["versions"] = {} if folder.finished() else record.get("versions", {})  # a report tells those apart
        changed = Conditions.stored(stored.model_dump(mode="json"), facts).against(Conditions.asked(config))
    if changed:
        changes = [f"{name.removeprefix(VERSION)} is {old} there, {new} here" for name, (old, new) in changed.items()]
        remedy = "" if any(name.startswith(VERSION) for name in changed) else resume_hint(folder.path)
        listed = "; ".join(changes[:LISTED])
        raise UsageError(f"{folder.path} holds a run with other settings ({listed}); choose another --out{remedy}")
    if folder.finished() or folder.has_checkpoint():
        check_files(config, record)
    check_folder(folder)


def resume_hint(out: Path) -> str:
    """The end of a refusal, with the command that resumes a run in `out`. Empty if none is unfinished."""
    found = [
        RunFolder(file.parent) for own in ("", "*/seed_*/", "*/*/seed_*/") for file in out.glob(f"{own}config.toml")
    ]
    if not (paths := sorted(folder.path for folder in found if folder.is_run() and not folder.finished())):
        return ""
    verb = VIDEO if RunFolder(paths[0]).stored_settings().get("algorithm") == VIDEO else "train"
    command = shlex.join(["marl-vad", verb, "--config", str(paths[0].absolute() / "config.toml")])
    return f". Each unfinished run goes on with the settings that it began with, by its own config.toml: {command}"


def follow_moves(folder: RunFolder, config: Run) -> None:
    """Point config.toml at where the user's files are now, so that it still repeats the run."""
    if moves := _moves(folder, config):
        folder.write_settings(_relocated(folder.stored_settings(), moves))


def _moves(folder: RunFolder, config: Run) -> dict[str, str]:
    """From each stored path to the one that is asked for. Without hashes, a file has moved only if it is gone."""
    here, hashed, moves = flatten(config.model_dump()), "fingerprints" in folder.record(), {}
    for name, old in flatten(folder.settings()).items():
        if isinstance(old, str) and isinstance(new := here.get(name), str) and new != old:
            is_told_apart = hashed or not Path(re.sub(r":\w+$", "", old)).exists()
            if name in DIGESTED or (is_told_apart and placeless(name, old) == placeless(name, new)):
                moves[old] = new
    return moves


def _relocated(value: Any, moves: dict[str, str]) -> Any:
    if isinstance(value, dict):
        return {key: _relocated(inner, moves) for key, inner in value.items()}
    return moves.get(value, value) if isinstance(value, str) else value
