"""Keeping PyTorch's libraries from trading accuracy for speed."""

from __future__ import annotations

import threading

import torch


class _StrictFloat32:
    """cuDNN rounds float32 operands to TF32 unless told not to.

    The flag is the whole process's, so it is put back only when the last thread has left.
    """

    def __init__(self) -> None:
        self._lock, self._inside, self._before = threading.Lock(), 0, True

    def __enter__(self) -> None:
        with self._lock:
            if not self._inside:
                self._before, torch.backends.cudnn.allow_tf32 = torch.backends.cudnn.allow_tf32, False
            self._inside += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._inside -= 1
            if not self._inside:
                torch.backends.cudnn.allow_tf32 = self._before


strict_float32 = _StrictFloat32()
