"""Copies, waits and graphs that let the host run ahead of a GPU. On a CPU they are immediate."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import Tensor

from omnivoice_rt.runtime.engine.backend import Clock, Fence

T = TypeVar("T")


def upload(values: Tensor, destination: Tensor) -> None:
    """Queue a copy into the leading rows of `destination`.

    It is staged in PyTorch's pool of pinned buffers, which guards each with an event. One buffer of our
    own would be overwritten for the next pass before the device had read it.
    """
    destination[: len(values)].copy_(
        values.pin_memory() if destination.is_cuda else values, non_blocking=True
    )


def stock_pinned_pool() -> None:
    """Pinning memory takes a millisecond or more, so have some of each size at hand before any request."""
    buffers = [
        torch.empty(1 << bits, dtype=torch.uint8, pin_memory=True) for bits in range(8, 22) for _ in range(6)
    ]
    del buffers


class _CudaFence:
    def __init__(self) -> None:
        self._event = torch.cuda.Event(enable_timing=True)
        self._event.record()

    @property
    def passed(self) -> bool:
        return self._event.query()

    def seconds_since(self, start: _CudaFence) -> float:
        self._event.synchronize()
        return start._event.elapsed_time(self._event) / 1000


def fence_on(device: torch.device) -> Fence:
    return _CudaFence() if device.type == "cuda" else Clock()


def captured(function: Callable[[], T], pool: Any) -> Callable[[], T]:
    graph = torch.cuda.CUDAGraph()
    graph.capture_begin(pool, capture_error_mode="thread_local")  # Other threads may be using the device.
    try:
        result = function()
    finally:
        graph.capture_end()

    def replay() -> T:
        graph.replay()
        return result

    return replay
