import pickle
import subprocess
import sys

import pytest

from marl_vad import UsageError, load_study
from marl_vad.config.sources import load_class
from marl_vad.losses.summed import make_loss

WAYS = {
    "at the top": ("helper.py", "import helper\ndef weight(): return helper.WEIGHT"),
    "when called": ("helper.py", "def weight():\n    from helper import WEIGHT\n    return WEIGHT"),
    "from a package": ("parts/helper.py", "import parts.helper\ndef weight(): return parts.helper.WEIGHT"),
    "by name": ("named.py", "import importlib\nown = importlib.import_module('named')\nweight = lambda: own.WEIGHT"),
    "from a folder that it puts on the path": (
        "lib/far.py",
        "import sys\nsys.path.append(__file__[:-7] + 'lib')\nimport far\ndef weight(): return far.WEIGHT",
    ),
}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text + "\n")


@pytest.mark.parametrize(("helper", "code"), WAYS.values(), ids=WAYS)
def test_two_versions_each_import_their_own_helper(tmp_path, helper, code):
    for weight in (1, 7):
        mine = f"{code}\nclass Mine:\n    weight = staticmethod(weight)"
        write(tmp_path / f"v{weight}.0", {helper: f"WEIGHT = {weight}", "mine.py": mine})
    old, new = (load_class(f"{tmp_path}/v{weight}.0/mine.py:Mine", "loss") for weight in (1, 7))
    assert (old.weight(), new.weight()) == (1, 7)


def test_two_arms_each_have_the_weight_of_their_own_helper(tmp_path):
    mine = "import helper, marl_vad\nclass Mine(marl_vad.AuxiliaryLoss):\n    weight: float = helper.WEIGHT"
    for name, weight in (("v1", 1), ("v2", 7)):
        write(tmp_path / name, {"helper.py": f"WEIGHT = {weight}", "mine.py": mine})
    arms = [f"old={tmp_path}/v1/mine.py:Mine", f"new={tmp_path}/v2/mine.py:Mine"]
    runs = pickle.loads(pickle.dumps(load_study("smoke", settings={"arms": arms}).runs))
    assert [make_loss(run).weight for run in runs] == [1, 7]


def test_a_file_is_one_class_however_it_is_reached_and_in_another_process(tmp_path):
    folder = tmp_path / "50% é [x]"
    write(folder, {"base.py": "class Base: ...", "my.loss.py": "from base import Base\nclass Mine(Base): ..."})
    mine = load_class(f"{folder}/my.loss.py:Mine", "loss")
    assert mine.__bases__ == (load_class(f"{folder}/../{folder.name}/base.py:Base", "loss"),)
    code = (
        "import pickle, sys; from marl_vad.config.sources import load_class;"
        "print(pickle.load(sys.stdin.buffer) is load_class(sys.argv[1], 'loss'))"
    )
    line = [sys.executable, "-c", code, f"{folder}/my.loss.py:Mine"]
    assert subprocess.run(line, input=pickle.dumps(mine), capture_output=True).stdout == b"True\n"


def test_a_file_beside_it_does_not_hide_a_library(tmp_path):
    mine = "import random, numpy\nMine = numpy.add(random.randrange(1), 2)"
    write(tmp_path, {"numpy.py": "", "random.py": "", "mine.py": mine})
    assert load_class(f"{tmp_path}/mine.py:Mine", "loss") == 2


def test_a_helper_that_fails_is_named_with_its_line(tmp_path):
    write(tmp_path, {"helper.py": "\n1 / 0", "mine.py": "import helper"})
    with pytest.raises(UsageError, match="helper.py, line 2: ZeroDivisionError"):
        load_class(f"{tmp_path}/mine.py:Mine", "loss")
