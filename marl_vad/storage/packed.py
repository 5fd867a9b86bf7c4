"""Many runs in a few files, as results/ holds them. docs/run-folders.md describes the files."""

import hashlib
import json
import re
from collections.abc import Iterable
from pathlib import Path, PureWindowsPath
from typing import Any

import pandas as pd

from marl_vad.config.files import check_writable
from marl_vad.config.settings import UsageError
from marl_vad.storage.atomic import replace_table, replace_text
from marl_vad.storage.folder import EVALUATIONS, METRICS, RunFolder
from marl_vad.storage.published import CURVES, RUNS, SETTINGS, is_pack
from marl_vad.storage.stored_run import UNFINISHED, StoredRun, read_run

NOT_PACKED = (EVALUATIONS, METRICS, "tracks.csv", "run.json")
"""Any other table or JSON beside a run is a measurement of it, and is packed with it."""
_SOURCE = re.compile(r"(^|\+)((?:[A-Za-z]:)?[\\/].*?\.py)(?=:\w)", re.DOTALL)


def read_pack(home: Path) -> list[StoredRun]:
    """Each has the path that its folder would have."""
    try:
        settings, curves = json.loads((home / SETTINGS).read_bytes()), _tables_by_run(home / CURVES)
        return [
            StoredRun(
                home / line["run"],
                settings[line["settings"]]["arm"],
                line["seed"],
                settings[line["settings"]] | {"seed": line["seed"]},
                line["record"],
                curves[line["run"]],
            )
            for line in _lines(home)
        ]
    except (ValueError, KeyError, TypeError) as error:
        raise UsageError(f"the packed runs in {home} are damaged ({error!r}); restore them from a copy") from None


def pack(source: Path, home: Path) -> tuple[int, int]:
    """Add every run under `source` to the pack in `home`. Returns how many are new, and how many it had already.

    A run that is there stays as it is.
    """
    check_writable(home)
    paths = {path.parent.relative_to(source).as_posix(): path.parent for path in source.glob("*/**/seed_*/config.toml")}
    if not paths:
        raise UsageError(f"{source} holds no runs; give an output folder of compare or bench")
    lines = _lines(home) if is_pack(home) else []
    known = {line["run"] for line in lines}
    new = {name: _finished(path) for name, path in sorted(paths.items()) if name not in known}
    settings = json.loads((home / SETTINGS).read_bytes()) if lines else {}
    tables: dict[str, list[pd.DataFrame]] = {CURVES: []}
    for name, run in new.items():
        shared = _without_paths({key: value for key, value in run.stored_settings.items() if key != "seed"})
        settings[key := hashlib.sha256(json.dumps(shared, sort_keys=True).encode()).hexdigest()[:12]] = shared
        record = {key: value for key, value in run.record.items() if key != "last_evaluation"}
        lines.append({"run": name, "seed": run.seed, "settings": key, "record": _without_paths(record)})
        tables[CURVES].append(run.logged.assign(run=name))
        for file in (file for file in sorted(run.path.iterdir()) if file.name not in NOT_PACKED):
            if file.suffix == ".json":
                lines[-1].setdefault("files", {})[file.name] = json.loads(file.read_bytes())
            elif file.suffix == ".csv":
                tables.setdefault(file.name, []).append(pd.read_csv(file).assign(run=name))
    for name, parts in tables.items():
        earlier = [pd.read_csv(home / name).query("run in @known")] if known and (home / name).exists() else []
        replace_table(home / name, pd.concat([*earlier, *parts]).set_index("run").reset_index())
    entries = (f"{json.dumps(key)}:{_compact(own)}" for key, own in settings.items())
    replace_text(home / SETTINGS, "{\n" + ",\n".join(entries) + "\n}\n")
    replace_text(home / RUNS, "".join(f"{_compact(line)}\n" for line in lines))  # last, as it says what the pack holds
    return len(new), len(paths) - len(new)


def unpack(home: Path, out: Path, names: Iterable[str] = ("",)) -> None:
    """Write the folders of the runs whose names begin with any of these, without checkpoints or metrics."""
    tables = {file.name: _tables_by_run(file) for file in home.glob("*.csv")}
    for line, run in zip(_lines(home), read_pack(home), strict=True):
        if (name := line["run"]).startswith(tuple(names)):
            folder = RunFolder(out / name)
            folder.write_settings(run.stored_settings)
            for file, content in ({"run.json": run.record} | line.get("files", {})).items():
                folder.replace(file, json.dumps(content, indent=2) + "\n")
            for file in (file for file in tables if name in tables[file]):
                replace_table(folder.path / (EVALUATIONS if file == CURVES else file), tables[file][name])


def _lines(home: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in (home / RUNS).read_bytes().splitlines() if line.strip()]


def _tables_by_run(path: Path) -> dict[str, pd.DataFrame]:
    """Each with only the columns that its run has. A failed run keeps `return_mean`, even if that is all NaN."""
    table = pd.read_csv(path, index_col="run")
    has = table.notna().groupby("run").any() | (table.columns == "return_mean")
    parts = {columns: table.loc[own.index, list(columns)] for columns, own in has.groupby(list(has.columns))}
    return {str(name): own.reset_index(drop=True) for part in parts.values() for name, own in part.groupby("run")}


def _finished(path: Path) -> StoredRun:
    try:
        if (run := read_run(RunFolder(path))).status == UNFINISHED:
            raise UsageError(UNFINISHED)
    except UsageError as error:
        raise UsageError(f"{path} can't be packed: {error}") from None
    return run


def _compact(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"), default=str)


def _without_paths(value: Any) -> Any:
    """No folder of this machine is published. A run's hashes tell its files apart, wherever they lie."""
    if isinstance(value, dict):
        return {_without_paths(key): _without_paths(own) for key, own in value.items()}
    if isinstance(value, list):
        return list(map(_without_paths, value))
    if not isinstance(value, str):
        return value
    value = _SOURCE.sub(lambda found: found[1] + _from_here(found[2]), value)
    return _from_here(value) if PureWindowsPath(value).root else value


def _from_here(path: str) -> str:
    """From the working folder, if it lies in there; otherwise only its name."""
    if Path(path).is_relative_to(Path.cwd()):
        return Path(path).relative_to(Path.cwd()).as_posix()
    return PureWindowsPath(path).name
