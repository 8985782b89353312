"""Planning text is work too: it is admitted, put in order, and kept off the event loop."""

from __future__ import annotations

import bisect
from collections.abc import Callable

from omnivoice_rt.server.admission import BULK_SHARE, queue_is_full
from omnivoice_rt.server.workers import Result, Worker

# A plan cannot be set aside once it is begun. So texts of up to each of these sizes, and the longer ones,
# have a thread of their own, and none waits behind a text that is far longer.
SIZES = (4_000, 64_000)
# On one thread. It is some ten seconds of planning.
MAX_WAITING_CHARACTERS = 4_000_000


class Planning:
    def __init__(self) -> None:
        self._workers = [Worker("planner") for _ in range(len(SIZES) + 1)]
        self._waiting = [0] * len(self._workers)

    async def whole(self, plan: Callable[[], Result], characters: int, *, live: bool) -> Result:
        """Plan a new call's text, or refuse the call."""
        size = bisect.bisect_left(SIZES, characters)
        if self._waiting[size] >= MAX_WAITING_CHARACTERS * (1 if live else BULK_SHARE):
            raise queue_is_full()
        self._waiting[size] += characters
        try:
            return await self._workers[size].run(plan, live=live)
        finally:
            self._waiting[size] -= characters

    async def step(self, work: Callable[[], Result], *, live: bool) -> Result:
        """A little planning for a call that has been let in."""
        return await self._workers[0].run(work, live=live)
