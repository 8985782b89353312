"""Which of PyTorch's libraries are fast on this CPU, and how many of its cores may be used."""

from __future__ import annotations

import contextlib
import os
import platform
import re
from pathlib import Path

import torch

from omnivoice_rt.kernels.cpu.cores import allowed_cores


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


def use_available_cores() -> None:
    """PyTorch counts the host's cores; more threads than may really run would stall at every barrier."""
    if "OMP_NUM_THREADS" not in os.environ:
        torch.set_num_threads(max(1, int(min(torch.get_num_threads(), allowed_cores()))))


def name() -> str:
    """A virtual machine may give one name to several generations, so Linux's family and model follow it."""
    with contextlib.suppress(OSError):
        fields = r"^(?:model name|cpu family|model|CPU part)\s*:\s*(.+)$"
        found = re.findall(fields, Path("/proc/cpuinfo").read_text().partition("\n\n")[0], re.MULTILINE)
        return " ".join(reversed(found))
    return platform.processor() or platform.machine()
