"""How many cores this process may really use."""

from __future__ import annotations

import contextlib
import math
import os
from pathlib import Path


def cpu_quota(root: Path = Path("/sys/fs/cgroup")) -> float:
    """The cores' worth of time that a container allows (cgroup v2 or v1); infinite if there is no limit."""
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with contextlib.suppress(OSError):
            quota, period = " ".join((root / name).read_text() for name in names).split()
            return math.inf if quota in ("max", "-1") else int(quota) / int(period)
    return math.inf


def allowed_cores() -> float:
    return min(len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else math.inf, cpu_quota())
