"""Keeping the process's resident memory level while the lengths of its work vary."""

from __future__ import annotations

import ctypes
import os
import platform

_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def bound_onednn_caches() -> None:
    """oneDNN and PyTorch each keep the code for 1,024 shapes, which reaches 450 MB as lengths vary.

    A pass has five shapes. Both read their setting once, at oneDNN's first use in the process.
    """
    for name in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(name, "64")


def trim_heap() -> None:
    if _GLIBC:
        _GLIBC.malloc_trim(0)
