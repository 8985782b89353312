"""How many cores this process may use."""

from __future__ import annotations

import contextlib
import math
import os
from pathlib import Path


def allowed_cores(root: Path = Path("/sys/fs/cgroup")) -> float:
    """By its affinity and its container's quota (cgroup v2 or v1); infinite where neither is known."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else math.inf
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with contextlib.suppress(OSError):
            quota, period = " ".join((root / name).read_text() for name in names).split()
            return allowed if quota in ("max", "-1") else min(allowed, int(quota) / int(period))
    return allowed
