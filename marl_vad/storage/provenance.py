"""What run.json says about the software, the device and where the time went."""

import json
import platform
import re
import shutil
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path
from typing import Any

import jax

PACKAGES = ("marl-vad", "jax", "jaxlib", "flax", "optax", "distrax", "jaxmarl", "numpy")


def provenance() -> dict[str, Any]:
    versions = {"python": platform.python_version()} | {name: metadata.version(name) for name in PACKAGES}
    return {"versions": versions, "git_commit": _commit(), "device": jax.devices()[0].device_kind, "cpu": _cpu()}


def _cpu() -> str:
    """Its model decides how numbers round, and what the seconds mean."""
    info = Path("/proc/cpuinfo")
    names = re.findall(r"model name\s*: (.*)", info.read_text()) if info.exists() else []
    return names[0] if names else platform.processor()


def _commit() -> str | None:
    """Our commit, if we run from a checkout or were installed from a git URL."""
    root = Path(__file__).parents[2]
    if (root / ".git").exists() and (root / "pyproject.toml").exists() and shutil.which("git"):
        command = ["git", "-C", str(root), "rev-parse", "HEAD"]
        return subprocess.run(command, capture_output=True, text=True).stdout.strip() or None
    origin = json.loads(metadata.distribution("marl-vad").read_text("direct_url.json") or "{}")
    return origin.get("vcs_info", {}).get("commit_id")


class Stopwatch:
    """Splits wall time into compiling (tracing included), training and evaluating."""

    def __init__(self) -> None:
        self.seconds = {"compile_seconds": 0.0, "train_seconds": 0.0, "eval_seconds": 0.0}

    @contextmanager
    def timing(self, name: str) -> Iterator[None]:
        """Count the block as `name`, except for the time that JAX spends compiling inside it."""
        spans: list[tuple[float, float]] = []

        def listen(event: str, start_time: float, end_time: float, **kwargs: str | int) -> None:
            if event.startswith("/jax/core/compile/"):
                spans.append((start_time, end_time))

        jax.monitoring.register_event_time_span_listener(listen)
        began = time.perf_counter()
        try:
            yield
        finally:
            elapsed = time.perf_counter() - began
            jax.monitoring.unregister_event_time_span_listener(listen)
        compiling = reached = 0.0
        for start, end in sorted(spans):  # the spans of nested functions overlap
            compiling += max(0.0, end - max(start, reached))
            reached = max(reached, end)
        self.seconds["compile_seconds"] += compiling
        self.seconds[name] += max(0.0, elapsed - compiling)
