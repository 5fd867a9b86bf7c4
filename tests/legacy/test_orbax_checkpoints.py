import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

from marl_vad.storage.checkpoints import Checkpoints


@pytest.fixture
def whole(root):
    return root / "tests/fixtures/format_1/vad/seed_0/checkpoints"


def test_one_that_was_left_without_an_index_is_read_whole_from_any_path_and_then_replaced(whole, tmp_path):
    folder = shutil.copytree(whole, tmp_path / "lr[0.01] back\\slash \udcff" / "gs:")
    (folder / "832/default/manifest.ocdbt").unlink()
    shutil.rmtree(folder / "832/default/d")
    np.testing.assert_equal(Checkpoints(folder).load(), Checkpoints(whole).load())
    Checkpoints(folder).save(1040, {"count": np.ones(1)})
    assert [path.name for path in folder.iterdir()] == ["1040.msgpack.gz"]


LOAD = """
import pathlib, sys, time
from marl_vad.storage.checkpoints import Checkpoints
try:
    Checkpoints(pathlib.Path(sys.argv[1])).load()
except ValueError as error:
    print(error, file=sys.stderr)
time.sleep(0.3)
"""


def test_a_failure_inside_orbax_is_one_line_with_the_file_and_the_remedy(whole, tmp_path):
    folder = shutil.copytree(whole, tmp_path / "checkpoints")
    os.truncate(max((path for path in folder.rglob("*") if path.is_file()), key=os.path.getsize), 100)
    result = subprocess.run([sys.executable, "-c", LOAD, folder], capture_output=True, text=True)
    # Orbax's threads may, rarely, add lines of their own.
    (line,) = (line for line in result.stderr.splitlines() if "is cut short" in line)
    assert f"{folder / '832'} is cut short" in line and f"delete the folder {tmp_path} " in line
