"""Checkpoints of any pytree, numbered by environment steps. Each is one file, and only the latest is kept."""

import gzip
import shutil
from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax.serialization import msgpack_restore, msgpack_serialize
from flax.traverse_util import flatten_dict, unflatten_dict

from marl_vad.legacy.migrations import upgrade_checkpoint
from marl_vad.storage.atomic import DRAFT, replacing
from marl_vad.storage.folder import CHECKPOINT, DamagedRun, checkpoint_steps


class Checkpoints:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    @property
    def latest(self) -> int | None:
        return max(checkpoint_steps(self._folder), default=None)

    def save(self, env_steps: int, state: Any) -> None:
        """The checkpoint before is removed only once this one is on the disk."""
        leaves = jax.tree.leaves_with_path(jax.device_get(state))
        tree = unflatten_dict({_name(path): np.asarray(leaf) for path, leaf in leaves if np.size(leaf)})
        file = self._folder / f"{env_steps}{CHECKPOINT}"
        with replacing(file) as draft:  # gzip's checksum tells a damaged file from a whole one
            draft.write_bytes(gzip.compress(msgpack_serialize(tree), compresslevel=1, mtime=0))
        for other in {*self._folder.glob(f"*{CHECKPOINT}"), *self._folder.glob(f"{DRAFT}*")} - {file}:
            other.unlink()
        for steps in checkpoint_steps(self._folder):  # those of older formats are folders
            shutil.rmtree(self._folder / str(steps), ignore_errors=True)

    def load(self, like: Any = None) -> Any:
        """The latest state: in the classes of `like` if given, otherwise as nested dicts."""
        file, older = (self._folder / f"{self.latest}{suffix}" for suffix in (CHECKPOINT, ""))
        path = file if file.exists() else older
        try:
            stored = msgpack_restore(gzip.decompress(file.read_bytes())) if path == file else _read_older(older)
        except Exception as error:  # neither msgpack nor orbax has one class for its errors
            cause = str(error).partition("\n")[0].partition(" [")[0][:200]
            raise DamagedRun(self._folder.parent, f"the checkpoint {path} is cut short or damaged ({cause})") from error
        tree = stored if path == file else upgrade_checkpoint(stored, like)
        if like is None:
            return tree
        named = flatten_dict(tree)

        def fill(keys: tuple, leaf: Any) -> Any:
            if np.size(leaf) and _name(keys) not in named:
                raise DamagedRun(self._folder.parent, f"the checkpoint {path} lacks {'/'.join(_name(keys))}")
            return named[_name(keys)] if np.size(leaf) else leaf

        return jax.tree.map_with_path(fill, like)


def _read_older(step: Path) -> dict[str, Any]:
    from marl_vad.legacy.orbax_checkpoints import read_orbax  # orbax takes a second to import

    return read_orbax(step)


def _name(keys: tuple) -> tuple[str, ...]:
    return tuple(jax.tree_util.keystr((key,), simple=True) for key in keys)
