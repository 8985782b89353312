"""The requests of `say_many`, taken one by one."""

from __future__ import annotations

import contextvars
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping

# Read by the thread and not yet taken.
READ_AHEAD = 16


class Feeder:
    """A source may block, even until it has seen a result. Reading it `in_thread` lets results go by."""

    def __init__(self, source: Iterable[object], wake: Callable[[], None], *, in_thread: bool) -> None:
        self.failure: BaseException | None = None
        """What the source raised."""
        self._source, self._wake, self._in_thread = iter(source), wake, in_thread
        self._read: deque[object] = deque()
        self._room = threading.Semaphore(READ_AHEAD)
        self._ended = False
        if in_thread:
            run = contextvars.copy_context().run
            threading.Thread(
                target=run, args=(self._read_all,), name="omnivoice-requests", daemon=True
            ).start()

    @property
    def exhausted(self) -> bool:
        return self._ended and not self._read

    def ready(self) -> Iterator[object]:
        """Those that can be had now."""
        while True:
            if not self._in_thread and not self._ended:
                self._read_one(Exception)
            if not self._read:
                return
            self._room.release()
            yield self._read.popleft()

    def close(self) -> None:
        self._ended = True
        if self._in_thread:
            self._room.release()

    def _read_all(self) -> None:
        while self._room.acquire() and not self._ended:
            self._read_one(BaseException)
            self._wake()

    def _read_one(self, caught: type[BaseException]) -> None:
        try:
            request = next(self._source)
            # A source may fill the same dict again.
            self._read.append(dict(request) if isinstance(request, Mapping) else request)
        except StopIteration:
            self._ended = True
        except caught as error:
            self.failure, self._ended = error, True
