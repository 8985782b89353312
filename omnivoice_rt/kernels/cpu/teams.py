"""Keeping OpenMP's idle threads from slowing those that work.

GNU OpenMP keeps a team for every thread that has run a PyTorch op. Once the teams together outnumber the
cores, a team sleeps at each barrier instead of spinning, which costs a pass a quarter of its speed or more.
"""

from __future__ import annotations

import ctypes
import os
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path

_SOFT_PAUSE = 1
_FORKED_WITHOUT_EXEC = 0x40  # Among a Linux process's flags.


def dismiss_team() -> None:
    """End the calling thread's team, if it has one. Its next op starts another."""
    if (torch := sys.modules.get("torch._C")) and (pause := _pause(torch.__file__, os.getpid())):
        pause(_SOFT_PAUSE)


@cache
def _pause(torch_library: str, pid: int) -> Callable[[int], int] | None:
    if sys.platform != "linux" or not (stat := Path("/proc/self/stat")).exists():
        return None
    # A forked child would wait for ever for its parent's team. Some sandboxes show no flags at all.
    if not (flags := int(stat.read_bytes().rpartition(b")")[2].split()[6])) or flags & _FORKED_WITHOUT_EXEC:
        return None
    openmp = ctypes.CDLL(torch_library)
    # LLVM's and Intel's would pause every thread's team.
    return None if hasattr(openmp, "__kmpc_fork_call") else getattr(openmp, "omp_pause_resource_all", None)
