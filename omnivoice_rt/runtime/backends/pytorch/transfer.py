"""Copies, waits and graphs that let the host run ahead of a GPU. On a CPU they are immediate."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import Tensor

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


class TorchFence:
    def __init__(self, device: torch.device) -> None:
        self._time = time.perf_counter()
        self._event = None
        if device.type == "cuda":
            self._event = torch.cuda.Event(enable_timing=True)
            self._event.record()

    @property
    def passed(self) -> bool:
        return self._event is None or self._event.query()

    def seconds_since(self, start: TorchFence) -> float:
        """Waits for the device to get here."""
        if self._event is None or start._event is None:
            return self._time - start._time
        self._event.synchronize()
        return start._event.elapsed_time(self._event) / 1000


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
