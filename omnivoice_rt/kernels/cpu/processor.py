"""Which of PyTorch's libraries are fast on this CPU."""

from __future__ import annotations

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
