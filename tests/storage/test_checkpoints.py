import errno
import os

import jax.numpy as jnp
import numpy as np
import pytest

from marl_vad import UsageError
from marl_vad.storage.checkpoints import Checkpoints


@pytest.mark.parametrize("name", ["lr[0.01]", "back\\slash", "gs:", "not utf-8 \udcff"])
def test_a_checkpoint_is_read_back_from_any_path(tmp_path, name):
    folder = tmp_path / name / "checkpoints"
    for step in (9, 10):
        Checkpoints(folder).save(step, {"count": (jnp.full(3, step, jnp.bfloat16), np.zeros(0))})
    count, empty = Checkpoints(folder).load({"count": (np.ones(3), np.zeros(0))})["count"]
    assert (count.tolist(), count.dtype, empty.size) == ([10, 10, 10], jnp.bfloat16, 0)
    assert [path.name for path in folder.iterdir()] == ["10.msgpack.gz"]


def test_a_full_disk_is_named_and_the_last_checkpoint_stays(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    Checkpoints(tmp_path).save(1, {"count": np.ones(1)})
    with monkeypatch.context() as patch, pytest.raises(OSError, match=r"/2.msgpack.gz: No space left on device; make"):
        patch.setattr(os, "fsync", full)
        Checkpoints(tmp_path).save(2, {"count": np.zeros(1)})
    assert len(list(tmp_path.iterdir())) == 1 and Checkpoints(tmp_path).load()["count"] == 1


@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:-9], lambda data: data[:400] + data[:399:-1]])
def test_a_damaged_checkpoint_is_named(tmp_path, damage):
    Checkpoints(tmp_path).save(1, {"noise": np.random.default_rng(0).random(100)})
    file = tmp_path / "1.msgpack.gz"
    file.write_bytes(damage(file.read_bytes()))
    with pytest.raises(UsageError, match="1.msgpack.gz is cut short or damaged.*delete the folder"):
        Checkpoints(tmp_path).load()


def test_a_checkpoint_of_another_state_names_what_it_lacks(tmp_path):
    Checkpoints(tmp_path).save(1, {"count": np.ones(1)})
    with pytest.raises(UsageError, match="lacks total"):
        Checkpoints(tmp_path).load({"total": np.ones(1)})
