"""Importing the user's code. Each folder is a package of its own, so two folders may each hold a `helper.py`."""

import builtins
import importlib
import importlib.util
import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any
from urllib.parse import quote, unquote_to_bytes

from marl_vad.config import reads

PREFIX = "folder@"
"""A folder's package is called this and its path, so that any process can find a class by its pickled name."""
_on_path: list[str] = []


def import_source(source: str) -> ModuleType:
    """A module by name, or by file. Either can import what lies beside it, as a script can."""
    if is_built_in(source):
        return importlib.import_module(source)
    reads.watch(__name__)
    if not source.endswith(".py"):
        reads.watch(source.partition(".")[0])
        _put_first(Path.cwd())
        return importlib.import_module(source)
    file = Path(source).resolve(strict=True)
    _put_first(file.parent)
    return importlib.import_module(f"{PREFIX}{_quoted(file.parent)}.{_quoted(file.stem)}")


def is_built_in(source: str) -> bool:
    return source.partition(".")[0] == "marl_vad" and not source.endswith(".py")


def _put_first(folder: Path) -> None:
    """Among the user's folders on `sys.path`, for what imports by a plain name, as `pickle` and `importlib` do."""
    others = [other for other in _on_path if other != str(folder)]
    for name in {file.stem for file in folder.glob("*.py")} & sys.modules.keys():
        if str(Path(getattr(sys.modules[name], "__file__", None) or "").parent) in others:
            del sys.modules[name]
    usual = [place for place in sys.path if place not in _on_path]
    _on_path[:] = [place for place in (str(folder), *others) if place not in usual]
    sys.path[:] = usual + _on_path


class _Folders:
    """Finds the folders' packages, and the modules in them."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: Any = None) -> ModuleSpec | None:
        if not name.startswith(PREFIX):
            return None
        last = os.fsdecode(unquote_to_bytes(name.removeprefix(PREFIX).rpartition(".")[2]))
        if path is None:
            reads.watch(name)
            package = ModuleSpec(name, None, is_package=True)
            package.submodule_search_locations = [last]
            return package
        for file in (Path(path[0], f"{last}.py"), Path(path[0], last, "__init__.py")):
            if file.is_file():
                return importlib.util.spec_from_file_location(name, file, loader=_Loader(name, str(file)))
        return PathFinder.find_spec(name, path)


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        """From the source itself: bytecode passes for current after an edit within the same second."""
        vars(module)["__builtins__"] = vars(builtins) | {"__import__": _import}
        exec(self.source_to_code(self.get_data(self.path), self.path), vars(module))


def _import(name: str, globals: Any = None, locals: Any = None, fromlist: Any = None, level: int = 0) -> ModuleType:
    """The `import` statement in a file of the user's. Compiled code calls this too, with an empty list."""
    top, is_statement = name.partition(".")[0], globals and not level and fromlist != []
    if is_statement and (home := _home(top, Path(sys.modules[globals["__name__"].partition(".")[0]].__path__[0]))):
        package = PREFIX + _quoted(home)
        module = builtins.__import__(f"{package}.{name}", fromlist=fromlist)
        module, name = module if fromlist else sys.modules[f"{package}.{top}"], f"{package}.{name}"
    else:
        module = builtins.__import__(name, globals, locals, fromlist, level)
    if is_statement and not reads.is_library(file := getattr(sys.modules.get(name), "__file__", None) or "<none>"):
        reads.opened[globals["__file__"]].add(file)  # another file may have imported it first
    return module


def _home(name: str, folder: Path) -> Path | None:
    """The folder to import from: this one, or the nearest of several on the path. None leaves it to Python."""
    usual = importlib.util.find_spec(name) if name not in sys.modules else sys.modules[name].__spec__
    places = [] if usual is None else [usual.origin] if usual.origin else [*(usual.submodule_search_locations or ())]
    if name in sys.stdlib_module_names or name == "__main__" or any(map(reads.is_library, places)):
        return None
    found = {
        place: PathFinder.find_spec(name, [str(place)]) for place in (folder, *(Path(p).resolve() for p in sys.path))
    }
    holders = [place for place, spec in found.items() if spec and spec.origin] or [folder] * bool(found[folder])
    if folder not in holders and len(holders) < 2:
        return None
    return max(holders, key=lambda place: len(os.path.commonpath([place, folder])))


def _quoted(path: str | Path) -> str:
    return quote(os.fsencode(path)).replace(".", "%2E")


sys.meta_path.insert(0, _Folders())
