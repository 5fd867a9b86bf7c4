"""Reading the checkpoints of formats 1 and 2: a folder that orbax wrote."""

import functools
import logging
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

import orbax.checkpoint as ocp


def read_orbax(step: Path) -> dict[str, Any]:
    """As nested dicts. Orbax takes `[`, `\\` and `gs:` in a path for a pattern or an address, so it reads a copy."""
    _quieten()
    with tempfile.TemporaryDirectory(prefix="marl-vad-", ignore_cleanup_errors=True) as scratch:
        copy = Path(scratch).resolve() / "default"
        # Under a path with brackets, format 1 wrote its one process's database but no index of it.
        for source in (step / "default", step / "default/ocdbt.process_0"):
            shutil.copytree(source, copy, copy_function=shutil.copyfile, dirs_exist_ok=True)
            copy.chmod(0o700)  # it takes the mode of its source, which may be read-only
        return ocp.Checkpointer(ocp.StandardCheckpointHandler()).restore(copy)


@functools.cache
def _quieten() -> None:
    """Orbax closes its event loop at the first array that fails. Each other one complains of that, at any time."""
    earlier = sys.unraisablehook

    def hook(event: Any) -> None:
        if str(event.exc_value) != "Event loop is closed":
            earlier(event)

    sys.unraisablehook = hook
    logging.getLogger("asyncio").addFilter(lambda record: "orbax" not in record.getMessage())
    logging.getLogger("absl").setLevel(logging.CRITICAL)
