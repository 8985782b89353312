"""Which of PyTorch's libraries are fast on this CPU, and how many of its cores may be used."""

from __future__ import annotations

import contextlib
import math
import os
from pathlib import Path

import torch


def has_native_bf16() -> bool:
    """oneDNN also claims bf16 on processors where it emulates it, more slowly than float32."""
    return torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()


def has_fbgemm() -> bool:
    return _vectors().startswith("AVX") and torch.backends.quantized.engine in ("x86", "fbgemm")


def onednn_takes(dtype: torch.dtype) -> bool:
    if not torch.backends.mkldnn.is_available() or not _vectors().startswith("AVX"):
        return False
    return dtype == torch.float32 or (dtype == torch.bfloat16 and has_native_bf16())


def mkl_beats_onednn() -> bool:
    """Not with AVX-512, which MKL leaves unused on AMD's processors."""
    return torch.backends.mkl.is_available() and _vectors() == "AVX2"


def _vectors() -> str:
    return torch.backends.cpu.get_cpu_capability()


def cpu_quota(root: Path = Path("/sys/fs/cgroup")) -> float:
    """The cores' worth of time that a container allows (cgroup v2 or v1); infinite if there is no limit."""
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with contextlib.suppress(OSError):
            quota, period = " ".join((root / name).read_text() for name in names).split()
            return math.inf if quota in ("max", "-1") else int(quota) / int(period)
    return math.inf


def use_available_cores() -> None:
    """PyTorch counts the host's cores; more threads than may really run would stall at every barrier."""
    if "OMP_NUM_THREADS" not in os.environ:
        allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else math.inf
        torch.set_num_threads(max(1, int(min(torch.get_num_threads(), allowed, cpu_quota()))))
