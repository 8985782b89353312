"""Planning text is work too: it is admitted, put in order, and kept off the event loop."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable
from functools import partial

from omnivoice_rt.runtime.text.plan import TextTooLong
from omnivoice_rt.server.admission import BULK_SHARE, queue_is_full
from omnivoice_rt.server.workers import Result, Worker

# A plan cannot be set aside once it is begun. So texts of up to each of these sizes, and the longer ones,
# have a thread of their own, and none waits behind a text that is far longer.
SIZES = (4_000, 64_000)
# On one thread. It is some ten seconds of planning.
MAX_WAITING_CHARACTERS = 4_000_000


class Planning:
    def __init__(self, max_characters: int) -> None:
        self._sizes = [*(size for size in SIZES if size < max_characters), max_characters]
        self._workers = {size: Worker("planner") for size in self._sizes}
        self._waiting = dict.fromkeys(self._sizes, 0)

    async def whole(self, plan: Callable[[int], Result], characters: int, *, live: bool) -> Result:
        """Plan a new call's text, or refuse the call. `plan(size)` stops once the spoken text is longer."""
        sizes = [size for size in self._sizes if size >= characters]
        for size, larger in itertools.pairwise(sizes):
            with contextlib.suppress(TextTooLong):
                return await self._run(plan, size, characters, live)
            characters = larger  # It grows as it is spelled out, by how much nobody knows yet.
        return await self._run(plan, self._sizes[-1], characters, live)

    async def step(self, work: Callable[[], Result], *, live: bool) -> Result:
        """A little planning for a call that has been let in."""
        return await self._workers[self._sizes[0]].run(work, live=live)

    async def _run(self, plan: Callable[[int], Result], size: int, characters: int, live: bool) -> Result:
        if self._waiting[size] >= MAX_WAITING_CHARACTERS * (1 if live else BULK_SHARE):
            raise queue_is_full()
        self._waiting[size] += characters
        try:
            return await self._workers[size].run(partial(plan, size), live=live)
        finally:
            self._waiting[size] -= characters
