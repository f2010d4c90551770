"""Stated limits, and the quick refusals that hold them."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from discrim.errors import DataError
from discrim.util.arrays import Array

MAX_CLASSES = 100_000
#: Values are squared in float64, whose range ends near 1e±308.
MAX_MAGNITUDE = 1e150
#: Below this many bytes, asking the system about its memory costs more than it saves.
_ALWAYS_FITS = 1 << 28
_OWN_CGROUPS = Path("/proc/self/cgroup")
_CGROUP_MOUNT = Path("/sys/fs/cgroup")


def check_memory(n_bytes: float, what: str, remedy: str) -> None:
    """Refuse work that needs more memory than the process may have, before any is allocated."""
    if n_bytes < _ALWAYS_FITS:
        return
    limit = min(_memory_limits())
    if n_bytes > limit.total:
        raise DataError(
            f"{what} would need about {n_bytes / 1e9:,.1f} GB, and {limit.description} "
            f"{limit.total / 1e9:,.1f} GB of memory. {remedy}"
        )


def has_room_for(n_bytes: float) -> bool:
    """Whether a copy that only saves time is small beside the memory that is free."""
    return n_bytes < _ALWAYS_FITS or n_bytes < min(limit.free for limit in _memory_limits()) / 4


class _MemoryLimit(NamedTuple):
    total: int  # The most bytes that a job could get.
    free: int  # The bytes that are not in use now.
    description: str


def _memory_limits() -> Iterator[_MemoryLimit]:
    """The machine's memory, and each limit that the system sets on this process."""
    import psutil

    machine, process = psutil.virtual_memory(), psutil.Process()
    yield _MemoryLimit(machine.total, machine.available, "this machine has")
    if not psutil.LINUX:
        return
    used = process.memory_info()
    for limit in _cgroup_limits():
        yield _MemoryLimit(limit, limit - used.rss, "this container or job is limited to")
    for resource, in_use, command in (
        (psutil.RLIMIT_AS, used.vms, "ulimit -v"),
        (psutil.RLIMIT_DATA, used.data, "ulimit -d"),
    ):
        limit, _ = process.rlimit(resource)
        if limit != psutil.RLIM_INFINITY:
            # Libraries and thread stacks count toward these limits, and take much of a small one.
            left = max(limit - in_use, 0)
            yield _MemoryLimit(left, left, f"the limit set by `{command}` leaves")


def _cgroup_limits() -> Iterator[int]:
    """The memory limits of this process's control group and of the groups that contain it.

    Docker, Kubernetes, Slurm and systemd all set their limits there.
    """
    memberships = _OWN_CGROUPS.read_text().splitlines() if _OWN_CGROUPS.exists() else []
    for membership in memberships:
        _, controllers, group = membership.split(":", 2)
        if not controllers:  # Version 2 has one hierarchy for all controllers.
            mount, name = _CGROUP_MOUNT, "memory.max"
        elif "memory" in controllers.split(","):
            mount, name = _CGROUP_MOUNT / controllers, "memory.limit_in_bytes"
        else:
            continue
        own = Path(group.lstrip("/"))
        for folder in (own, *own.parents):
            # A container sees only some of the folders, and a group with no limit says "max".
            with suppress(OSError, ValueError):
                yield int((mount / folder / name).read_text())


def check_classes(classes: Array, n_rows: int | None = None) -> None:
    """Refuse labels that are really a measurement or an identifier.

    `n_rows` is given where all the rows have been seen: a batch may well hold one row a class.
    """
    n_classes = len(classes)
    suspect = n_classes > MAX_CLASSES
    if n_rows is not None and n_classes > 20:
        fractional = classes.dtype.kind == "f" and bool(np.any(classes % 1))
        suspect |= n_classes > (0.1 if fractional else 0.6) * n_rows
    if suspect:
        among = "" if n_rows is None else f" among {n_rows:,} rows"
        raise DataError(
            f"The labels take {n_classes:,} different values{among}, so they look like a "
            "continuous measurement or an identifier, not classes. Choose another label column, "
            f"or number its bins. The limit is {MAX_CLASSES:,} classes, of about two rows each, "
            "or ten for fractional labels. For one row a class, use from_templates."
        )
