"""Bounds the queue by its work, in rows times the passes that they still need."""

from __future__ import annotations

from typing import TYPE_CHECKING

from omnivoice_rt.runtime.rendering.utterance import PASSES_IN_HAND
from omnivoice_rt.server.calls import Call
from omnivoice_rt.server.status import CallFailed, Code

if TYPE_CHECKING:
    from omnivoice_rt.runtime.engine.engine import Engine

# Work with no listener may fill only this much of the queue, so that books never shut a conversation out.
BULK_SHARE = 0.5
# A frame is a row of each of the two sequences, and brings about one more of prompt.
ROWS_PER_FRAME = 3


class Admission:
    """Asked once, as a call begins. A call that was let in is never refused later."""

    def __init__(self, engine: Engine, max_queue: int) -> None:
        self._engine = engine
        self._max_queue = max_queue
        self._reserved: dict[Call, int] = {}

    def check(self, *, live: bool) -> None:
        self._check(self._engine.stats.backlog_rows, 1 if live else BULK_SHARE)
        if not live:
            self._check_reserved()

    def reserve(self, call: Call, frames: int, passes: int) -> None:
        """The most that a bulk call will have in the engine. It starts with less while it finds a voice."""
        self._check_reserved()
        self._reserved[call] = min(ROWS_PER_FRAME * frames, PASSES_IN_HAND * self._engine.batch_rows) * passes
        call.resources.callback(self._reserved.pop, call)

    def _check_reserved(self) -> None:
        """A call whose reader is slow gives the engine no work, so it keeps nobody out."""
        self._check(
            sum(work for call, work in self._reserved.items() if not call.awaits_client()), BULK_SHARE
        )

    def _check(self, work: int, share: float) -> None:
        if work >= share * self._max_queue:
            raise CallFailed(Code.RESOURCE_EXHAUSTED, "the server's queue is full; try again shortly")
