"""How many cores this process can keep busy."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path


def usable_cores(root: Path = Path("/")) -> int:
    """More threads than a CPU quota allows would use it up early, and then all stand still."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min([cores or 1, *(max(1, math.floor(quota + 0.5)) for quota in _quotas(root))])


def _quotas(root: Path) -> Iterator[float]:
    """Of this process's control group and those above. A container sees its own as the top."""
    groups = root / "proc/self/cgroup"
    for line in groups.read_text().splitlines() if groups.exists() else ():
        _, controllers, name = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        files = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if controllers else ["cpu.max"]
        group = Path(name.lstrip("/"))
        for level in (group, *group.parents):
            folder = root / "sys/fs/cgroup" / controllers / level
            # With no quota the file is missing, or says "max" or -1.
            with suppress(OSError, ValueError):
                quota, period = map(int, "".join((folder / f).read_text() for f in files).split())
                if quota > 0:
                    yield quota / period
