"""Bounds the queue by its work, in rows times the passes that they need, and replies by their memory."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from omnivoice_rt.runtime.rendering.utterance import PASSES_IN_HAND
from omnivoice_rt.server.calls import Call
from omnivoice_rt.server.settings import Settings
from omnivoice_rt.server.status import CallFailed, Code

if TYPE_CHECKING:
    from omnivoice_rt.runtime.engine.engine import Engine

# Work with no listener is refused from this much of the bound on.
BULK_SHARE = 0.5
# A frame is a row of each of the two sequences, and brings about one more of prompt.
ROWS_PER_FRAME = 3
# The device's rate is an average over about this many of its latest busy seconds.
RATE_SECONDS = 30.0


class Admission:
    """Asked as a call begins. A call that was let in is never refused later, nor one that finds it idle."""

    def __init__(self, engine: Engine, settings: Settings) -> None:
        self._engine, self._settings = engine, settings
        self._live: set[Call] = set()
        self._bulk: dict[Call, int] = {}
        self._reply_bytes = 0
        self._totals = self._recent = (0.0, 0.0)  # Rows, and the device's seconds for them.

    @property
    def bound(self) -> float:
        rows, seconds = self._recent
        return self._settings.max_queue or (self._settings.max_wait * rows / seconds if rows else math.inf)

    @property
    def fill(self) -> float:
        """The share that is taken of the queue or of the replies' memory, whichever is fuller."""
        memory = self._reply_bytes / (self._settings.max_reply_memory << 20)
        return max(self._engine.stats.backlog_rows / self.bound, memory)

    def measure(self) -> None:
        stats = self._engine.stats
        totals = stats.rows, stats.pass_seconds + stats.codec_seconds
        if (seconds := totals[1] - self._totals[1]) > 0:
            kept, rows = math.exp(-seconds / RATE_SECONDS), totals[0] - self._totals[0]
            self._totals, self._recent = (
                totals,
                (kept * self._recent[0] + rows, kept * self._recent[1] + seconds),
            )

    def check(self, *, live: bool) -> None:
        self.measure()
        work = self._engine.stats.backlog_rows
        if not live:
            self._check(work, BULK_SHARE)
            self._check_bulk()
        elif work >= self.bound:
            # A listener goes before books, and on a slow device one book is more than the bound.
            self._check(sum(call.queued_work() for call in self._live) if self._bulk else work, 1)

    def admit(self, call: Call, frames: float, passes: int, *, live: bool) -> None:
        """Once its size is known. Others may have been let in since its `check`."""
        if live:
            self.check(live=True)
            self._live.add(call)
            call.resources.callback(self._live.remove, call)
        else:
            self._check_bulk()
            # The most that it will have in the engine. It starts with less while it finds a voice.
            rows = min(ROWS_PER_FRAME * frames, PASSES_IN_HAND * self._engine.batch_rows)
            self._bulk[call] = round(rows * passes)
            call.resources.callback(self._bulk.pop, call)

    def hold_reply(self, call: Call, size: int) -> None:
        """A reply that is not streamed takes `size` bytes until its client has read it."""
        if self._reply_bytes and self._reply_bytes + size > self._settings.max_reply_memory << 20:
            raise CallFailed(Code.RESOURCE_EXHAUSTED, "too much audio is waiting; stream it, or try again")
        self._reply_bytes += size
        call.resources.callback(self._release_reply, call, size)

    def _release_reply(self, call: Call, size: int) -> None:
        if call.sending and not call.sending.done():
            call.sending.add_done_callback(lambda _: self._release_reply(call, size))
        else:
            self._reply_bytes, call.sending = self._reply_bytes - size, None

    def _check_bulk(self) -> None:
        """A call whose reader is slow gives the engine no work, so it keeps nobody out."""
        self._check(sum(work for call, work in self._bulk.items() if not call.awaits_client()), BULK_SHARE)

    def _check(self, work: int, share: float) -> None:
        if work >= share * self.bound:
            raise queue_is_full()


def queue_is_full() -> CallFailed:
    return CallFailed(Code.RESOURCE_EXHAUSTED, "the server's queue is full; try again shortly")
