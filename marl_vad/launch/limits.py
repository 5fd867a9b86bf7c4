"""What this process may use, which under a cgroup, `ulimit` or Slurm is less than the machine has."""

import math
import os
from collections.abc import Iterator
from pathlib import Path

import loky
import psutil

GIGABYTE, MEGABYTE = 2**30, 2**20
MEMBERSHIPS, CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
MEMORY_FILES = {"": "memory.max", "memory": "memory.limit_in_bytes"}
"""By controller, in cgroups of version 2 and 1."""
UNTOUCHED = 3 * GIGABYTE // 2
"""Address space that JAX's libraries and threads map and never fill, which `ulimit -v` counts."""


def cores() -> int:
    return int(min(loky.cpu_count(), _allotted("SLURM_CPUS_PER_TASK"), _allotted("SLURM_CPUS_ON_NODE")))


def shared_memory() -> int:
    """Bytes for this process and its workers together."""
    allotted = min(_allotted("SLURM_MEM_PER_NODE"), _allotted("SLURM_MEM_PER_CPU") * _allotted("SLURM_CPUS_ON_NODE"))
    return int(min(psutil.virtual_memory().total, allotted * MEGABYTE, *_cgroup_limits()))


def process_memory() -> int:
    """Bytes for any one of them."""
    found = [shared_memory()]
    if hasattr(psutil.Process, "rlimit"):  # Linux and FreeBSD
        for kind, untouched in ((psutil.RLIMIT_AS, UNTOUCHED), (psutil.RLIMIT_DATA, 0)):
            if (limit := psutil.Process().rlimit(kind)[0]) != psutil.RLIM_INFINITY:
                found.append(max(0, limit - untouched))
    return min(found)


def _cgroup_limits() -> Iterator[int]:
    """On the memory of this process's group, and of each above it. Neither loky nor psutil reads these."""
    for line in MEMBERSHIPS.read_text().splitlines() if MEMBERSHIPS.exists() else ():
        _, controller, group = line.split(":", 2)
        for folder in (Path(group), *Path(group).parents) if controller in MEMORY_FILES else ():
            file = CGROUPS / controller / folder.relative_to("/") / MEMORY_FILES[controller]
            if os.access(file, os.R_OK) and (limit := file.read_text().strip()).isdecimal():
                yield int(limit)


def _allotted(variable: str) -> float:
    """Slurm writes 0 for all that the node has."""
    value = os.environ.get(variable, "")
    return (value.isdecimal() and int(value)) or math.inf
