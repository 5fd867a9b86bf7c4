"""The files that a run's settings only point at: the user's code, what that reads, and an encoder to start from."""

import ast
import hashlib
import importlib.util
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

from marl_vad.config import reads
from marl_vad.config.importing import is_built_in
from marl_vad.config.run import Run
from marl_vad.config.settings import UsageError, flatten

READ_NATIVELY = (".safetensors", ".h5", ".hdf5", ".onnx", ".pt", ".pth", ".parquet")
"""Compiled libraries open these unseen by Python. So one counts if the code or a setting names it."""

Files = dict[str, dict[str, str]]
"""By setting, each file's digest. A name starts at that setting's folder, or with ./ at the working folder."""


class ChangedFile(UsageError):
    def __init__(self, what: str | Path) -> None:
        super().__init__(what)

    def __str__(self) -> str:
        return f"{self.args[0]} has changed or gone since the run began; put it back, or train into another --out"


def fingerprints(config: Run) -> dict[str, str]:
    """By setting, one digest of its code or checkpoint. It needs no import, and doesn't depend on where they lie."""
    return {setting: _joined(files) for setting, (_, files) in _sources(config).items()}


def files_read(config: Run, known: Files | None = None) -> Files:
    """The `known` files, and those that the run's parts have read here. Refuses one read since a change."""
    found = {setting: dict(own) for setting, own in (known or {}).items()}
    for setting, (root, sources) in _sources(config).items():
        own, waiting = found.setdefault(setting, {}), [*map(str, sources), *_named(sources, config)]
        for spelled in waiting:
            path = os.path.abspath(spelled)  # noqa: PTH100
            waiting += sorted(reads.opened.get(path, set()) - set(waiting))
            read = reads.contents.get(path, set())
            digest = None if path in reads.written else min(read, default=None) or reads.digest(path)
            if digest and read - {own.setdefault(_name(spelled, root), digest)}:
                raise ChangedFile(path)
    return found


def check_files(config: Run, record: Mapping[str, Any], but: tuple[str, ...] = ()) -> None:
    """Refuse files that aren't as a run.json has them, `but` for those of the settings that begin so."""
    for setting, (root, sources) in _sources(config).items():
        if setting.startswith(but):
            continue
        for name, digest in record.get("files", {}).get(setting, {}).items():
            path = os.path.abspath(name if name.startswith("./") else root / name)  # noqa: PTH100
            if reads.contents.get(path, set()) | {reads.digest(path)} != {digest}:
                raise ChangedFile(path)
        if record.get("fingerprints", {}).get(setting) not in (None, _joined(sources)):  # all that format 2 has
            raise ChangedFile(f"{sources[0]}, or a file that goes with it,")


def _sources(config: Run) -> dict[str, tuple[Path, list[Path]]]:
    """By setting, its folder and the files that can be found without running any."""
    found = {setting: _code(part.rpartition(":")[0]) for setting, part in config.own_parts.items()}
    if (start := getattr(config, "init_from", None)) and config.sees_pixels:
        found["init_from"] = Path(start), sorted(filter(Path.is_file, Path(start, "checkpoints").rglob("*")))
    return {setting: own for setting, own in found.items() if own[1]}


def _code(source: str) -> tuple[Path, list[Path]]:
    """The file or module, and all that it imports from beside it."""
    file = Path(source) if source.endswith(".py") else _module_file(source)
    if file is None or not file.is_file() or is_built_in(source):
        return Path(), []
    root = file.parents[0 if source.endswith(".py") else source.count(".") + (file.name == "__init__.py")]
    files = [file]
    for path in files:
        files += sorted(set(_imported(path, root, file.relative_to(root).parts[0])) - set(files))
    return root, files


def _module_file(name: str) -> Path | None:
    """Where importing would find it, without running any of it."""
    first, *rest = name.split(".")
    if not all(part.isidentifier() for part in (first, *rest)):
        return None
    spec = None
    with suppress(ValueError):  # a script's own __main__ has no spec
        spec = importlib.util.find_spec(first) or PathFinder.find_spec(first, [str(Path.cwd())])
    places = [Path(folder, *rest) for folder in (spec and spec.submodule_search_locations) or ()]
    files = [file for place in places for file in _files_of(place)] if rest else [spec and spec.origin]
    return next((Path(file) for file in files if file), None)


def _imported(path: Path, root: Path, package: str) -> Iterator[Path]:
    """The files under `root` that a source imports. Among installed packages, only its own counts."""
    for node in _nodes(path, ast.Import | ast.ImportFrom):
        level, module = getattr(node, "level", 0), getattr(node, "module", None)
        for alias in node.names:
            parts = ".".join(filter(None, [module, alias.name])).split(".")
            foreign = parts[0] == "marl_vad" or (root.name in reads.INSTALLED and parts[0] != package)
            if level < len(path.parents) and (level or not foreign):
                start = path.parents[level - 1] if level else root
                for length in range(1, len(parts) + 1):
                    yield from _files_of(start.joinpath(*parts[:length]))


def _named(sources: list[Path], config: Run) -> Iterator[str]:
    settings = list(flatten(config.model_dump()).values())
    for code in (source for source in sources if source.suffix == ".py"):
        for value in [*settings, *(node.value for node in _nodes(code, ast.Constant))]:
            if isinstance(value, str) and value.endswith(READ_NATIVELY):
                yield from [name for name in (str(code.parent / value), value) if reads.digest(name)][:1]


def _nodes(code: Path, kind: Any) -> list[Any]:
    with suppress(OSError, SyntaxError, ValueError):  # importing it gives the better message
        return [node for node in ast.walk(ast.parse(code.read_bytes())) if isinstance(node, kind)]
    return []


def _files_of(module: Path) -> list[Path]:
    return [file for file in (module / "__init__.py", module.with_name(f"{module.name}.py")) if file.is_file()]


def _name(spelled: str, root: Path) -> str:
    """A file that shares no project's folder with the code is taken to stay where it is when that moves."""
    if not Path(spelled).is_absolute():
        return f"./{Path(spelled).as_posix()}"
    is_apart = Path.home().is_relative_to(os.path.commonpath([spelled, root])) and root != Path.home()
    return spelled if is_apart else Path(os.path.relpath(spelled, root)).as_posix()


def _joined(files: list[Path]) -> str:
    contents = (file.read_bytes() for file in files)
    texts = (importlib.util.decode_source(own).encode() if files[0].suffix == ".py" else own for own in contents)
    return hashlib.sha256(b"\0".join(texts)).hexdigest()
