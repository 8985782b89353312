"""One request from its arrival to its one outcome, whichever door it came by."""

from __future__ import annotations

import asyncio
import contextlib
import re
import secrets
import sys
import time
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from omnivoice_rt.server.status import CallFailed

_REQUEST_ID = re.compile(r"[A-Za-z0-9._:/=+-]{1,128}")
Result = TypeVar("Result")
# The progress of a single message cannot be seen, so it gets one more idle timeout for this many bytes.
BYTES_A_TIMEOUT = 8 << 20


class Call:
    """`method` becomes a metric's label, so no part of it may come from the client."""

    def __init__(self, method: str, request_id: str | None = None, timeout: float | None = None) -> None:
        self.method = method
        self.id = request_id if request_id and _REQUEST_ID.fullmatch(request_id) else secrets.token_hex(8)
        self.started = self.active_at = time.monotonic()
        self.facts: dict[str, Any] = {}
        """For the call's line in the log. No user text belongs here."""
        self.resources = contextlib.ExitStack()
        """Released as the call ends, however it does."""
        self.sending: asyncio.Future[None] | None = None
        """A reply that the door cannot take back. It may outlast the call."""
        self.awaits_client: Callable[[], bool] = lambda: False
        """Whether the next move is the client's. Only then does time count towards the idle timeout."""
        self.queued_work: Callable[[], int] = lambda: 0
        """Rows times passes that it has in the engine."""
        self._message_bytes = 0
        self._timeout = timeout
        self._task = asyncio.current_task()
        self._aborted: CallFailed | None = None

    @property
    def is_overdue(self) -> bool:
        """Or nearly: the client's clock started sooner, and it rounded up the timeout that it sent."""
        return self._timeout is not None and time.monotonic() - self.started > 0.97 * self._timeout - 0.1

    async def from_client(self, message: Awaitable[Result], size: int = 0) -> Result:
        """Wait for the client to send or take a message of up to `size` bytes, under the idle timeout."""
        before, self.awaits_client = self.awaits_client, lambda: True
        self.active_at, self._message_bytes = time.monotonic(), size
        try:
            return await message
        finally:
            self.awaits_client, self.active_at, self._message_bytes = before, time.monotonic(), 0

    def is_idle(self, timeout: float) -> bool:
        allowed = timeout * (1 + self._message_bytes // BYTES_A_TIMEOUT)
        return time.monotonic() - self.active_at > allowed and self.awaits_client()

    def end(self) -> None:
        """A cancelled task keeps its frames, and they keep this call and its audio: break that cycle."""
        self._task = None

    def abort(self, failure: CallFailed) -> None:
        """From another task: end the call now, by cancelling the task that made it."""
        if self._aborted is None and self._task is not None:
            self._aborted = failure
            self._task.cancel()

    def why_cancelled(self) -> CallFailed | None:
        """What `abort` was given, if it was called. The task may then go on, to tell the client."""
        if self._aborted is not None and self._task is not None and sys.version_info >= (3, 11):
            self._task.uncancel()
        return self._aborted
