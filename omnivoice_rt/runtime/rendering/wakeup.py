"""Lets any thread wake a reader, be that a thread or a coroutine."""

from __future__ import annotations

import asyncio
import contextlib
import threading


class Wakeup:
    """For one waiter, which looks at its state again after each wait. A call is never lost."""

    def __init__(self) -> None:
        self._called = threading.Event()
        self._waiter: asyncio.Future[None] | None = None

    def __call__(self, _finished: object = None) -> None:
        self._called.set()
        if (waiter := self._waiter) is not None:
            with contextlib.suppress(RuntimeError):  # Its loop has closed.
                waiter.get_loop().call_soon_threadsafe(_release, waiter)

    def wait(self, timeout: float | None = None) -> None:
        self._called.wait(timeout)
        self._called.clear()

    async def wait_async(self, timeout: float | None = None) -> None:
        loop = asyncio.get_running_loop()
        waiter = self._waiter = loop.create_future()
        timer = None if timeout is None else loop.call_later(timeout, _release, waiter)
        try:
            await (asyncio.sleep(0) if self._called.is_set() else waiter)
        finally:
            self._waiter = None
            if timer is not None:
                timer.cancel()
        self._called.clear()


def _release(waiter: asyncio.Future[None]) -> None:
    if not waiter.done():
        waiter.set_result(None)
