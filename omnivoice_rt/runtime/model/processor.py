"""Which of PyTorch's libraries are fast on this CPU, and keeping their memory from growing."""

from __future__ import annotations

import ctypes
import os
import platform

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


def bound_onednn_caches() -> None:
    """oneDNN and PyTorch each keep the code for 1,024 shapes, which reaches 450 MB as lengths vary.

    A pass has five shapes. Both read their setting once, at oneDNN's first use in the process.
    """
    for name in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(name, "64")


def trim_heap() -> None:
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
