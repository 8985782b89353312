"""Threads for the work that must not hold the event loop. Like the engine, they serve listeners first."""

from __future__ import annotations

import asyncio
import itertools
import queue
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

Result = TypeVar("Result")

# Seconds that work with no listener gives way to newer work that has one.
PATIENCE = 30.0


class Worker:
    """One thread. Work whose future is cancelled before its turn is not done."""

    def __init__(self, name: str) -> None:
        self._thread = ThreadPoolExecutor(1, name)
        self._waiting: queue.PriorityQueue[tuple[float, int, Future[Any], Callable[[], Any]]]
        self._waiting, self._arrivals = queue.PriorityQueue(), itertools.count()

    def run(self, work: Callable[[], Result], *, live: bool) -> asyncio.Future[Result]:
        future: Future[Result] = Future()
        self._waiting.put((time.monotonic() + (0 if live else PATIENCE), next(self._arrivals), future, work))
        self._thread.submit(self._run_most_urgent)
        return asyncio.wrap_future(future)

    def _run_most_urgent(self) -> None:
        _, _, future, work = self._waiting.get()
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(work())
            except BaseException as error:
                future.set_exception(error)
                del future, work  # The error's traceback has this frame.
