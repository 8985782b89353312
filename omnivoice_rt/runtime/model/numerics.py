"""Keeping PyTorch's libraries from trading accuracy for speed."""

from __future__ import annotations

import threading
from typing import Any

import torch

_cublas = torch.backends.cuda.matmul
_cudnn: Any = torch.backends.cudnn
_onednn: Any = torch.backends.mkldnn

# (owner, setting, the strict value)
_SETTINGS: list[tuple[Any, str, object]] = [
    (_cublas, "allow_fp16_accumulation", False),
    (_cublas, "allow_fp16_reduced_precision_reduction", False),
    (_cublas, "allow_bf16_reduced_precision_reduction", False),
]
if hasattr(torch.backends, "fp32_precision"):  # From torch 2.9. Once it is used, `allow_tf32` may raise.
    _SETTINGS += [
        (op, "fp32_precision", "ieee") for op in (_cublas, _cudnn.conv, _onednn.matmul, _onednn.conv)
    ]
else:
    _SETTINGS += [(_cublas, "allow_tf32", False), (_cudnn, "allow_tf32", False)]


class _StrictFloat32:
    """Inside it, float32 operands are not rounded to TF32 or bf16, and every sum is float32.

    The settings are the whole process's, so they are put back only when the last thread has left.
    """

    def __init__(self) -> None:
        self._lock, self._inside = threading.Lock(), 0
        self._changed: list[tuple[Any, str, object]] = []

    def __enter__(self) -> None:
        with self._lock:
            self._inside += 1
            for owner, name, strict in _SETTINGS:
                if (before := getattr(owner, name)) not in (strict, "none"):
                    self._changed.append((owner, name, before))
                    setattr(owner, name, strict)

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._inside -= 1
            while not self._inside and self._changed:
                owner, name, before = self._changed.pop()
                if name == "fp32_precision":  # If it followed `torch.backends`, it is to go on following.
                    setattr(owner, name, "none")
                if getattr(owner, name) != before:
                    setattr(owner, name, before)


strict_float32 = _StrictFloat32()
