import ast
import subprocess
import sys
import tomllib
from importlib import metadata

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from marl_vad.cli.main import main


@pytest.fixture(scope="module")
def project(root):
    return tomllib.loads((root / "pyproject.toml").read_text())["project"]


@pytest.fixture(scope="module")
def providers():
    """By module, its distributions. One that isn't installed or listed here has its module's name."""
    return {"cv2": ["opencv-python-headless"]} | metadata.packages_distributions()


@pytest.fixture(scope="module")
def pins(root):
    """By name, for Python 3.11."""
    lines = [Requirement(line) for line in (root / "constraints.txt").read_text().splitlines() if line[:1].isalpha()]
    oldest = {"python_full_version": "3.11.0"}
    return {pin.name: str(pin.specifier) for pin in lines if pin.marker is None or pin.marker.evaluate(oldest)}


def test_every_lower_bound_is_a_version_that_is_tested(project, pins):
    bounded = map(Requirement, project["dependencies"] + project["optional-dependencies"]["video"])
    bounds = {own.name: str(own.specifier).replace(">=", "==") for own in bounded}
    assert bounds == {name: pins.get(name) for name in bounds}


@pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="CI runs Python 3.11")
def test_everything_that_ci_installs_is_pinned(project, pins):
    extras = project["optional-dependencies"]
    waiting = list(map(Requirement, project["dependencies"] + extras["dev"] + extras["video"]))
    needed = {("marl-vad", "video"), ("marl-vad", "")}
    while waiting:
        name = canonicalize_name((own := waiting.pop()).name)
        for extra in [extra for extra in ("", *own.extras) if (name, extra) not in needed]:
            needed.add((name, extra))
            below = map(Requirement, metadata.requires(name) or [])
            waiting += [other for other in below if other.marker is None or other.marker.evaluate({"extra": extra})]
    assert {name for name, _ in needed} - pins.keys() == {"marl-vad"}


def test_only_discovery_needs_the_extra(root):
    script = """
import importlib, pathlib, sys
sys.modules.update(dict.fromkeys(["av", "sklearn", "xminigrid"]))
from marl_vad import *
for path in pathlib.Path("marl_vad").glob("*/**/*.py"):
    if path.parts[1] != "discovery" and path.name != "movies.py":
        importlib.import_module(".".join(path.with_suffix("").parts))
"""
    subprocess.run([sys.executable, "-c", script], cwd=root, check=True)


@pytest.mark.parametrize(
    "line", ["discover --world mpe", "mirror .", "rational", "train --task partners --render.images a.mp4"]
)
def test_without_the_extra_a_command_says_how_to_install_it(line, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "av", None)
    (tmp_path / "a.mp4").touch()
    assert main(line.split()) == 2
    [said] = capsys.readouterr().err.splitlines()
    assert "marl-vad[video]" in said and said.endswith('pip install ".[video]"')
    assert [path.name for path in tmp_path.iterdir()] == ["a.mp4"]


@pytest.mark.parametrize(("folder", "extras"), [("marl_vad", ["video"]), ("experiments", ["dev", "footage", "video"])])
def test_every_import_is_declared(root, project, providers, folder, extras):
    lines = project["dependencies"] + [line for extra in extras for line in project["optional-dependencies"][extra]]
    declared, files = {Requirement(line).name for line in lines}, list((root / folder).rglob("*.py"))
    nodes = [node for file in files for node in ast.walk(ast.parse(file.read_text("utf-8")))]
    names = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    names += [node.module for node in nodes if isinstance(node, ast.ImportFrom) and not node.level]
    foreign = {name.partition(".")[0] for name in names} - {
        "marl_vad",
        *sys.stdlib_module_names,
        *(f.stem for f in files),
    }
    assert {
        name for name in foreign if not declared & set(map(canonicalize_name, providers.get(name, [name])))
    } == set()
