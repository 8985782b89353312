"""Which jobs take the next pass. Plain Python: no tensors, no clock, no threads."""

from __future__ import annotations

import bisect

from omnivoice_rt.runtime.engine.active import ActiveJob
from omnivoice_rt.runtime.engine.limits import Limits

# A live job this close to its deadline goes first, and shares its passes only with others as urgent,
# which keeps them short.
DUE_SECONDS = 0.5


class Ranges:
    """First-fit allocation of consecutive rows."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._taken: list[range] = []

    def find(self, count: int) -> range | None:
        start = 0
        for taken in self._taken:
            if taken.start - start >= count:
                break
            start = taken.stop
        return range(start, start + count) if start + count <= self._size else None

    def take(self, rows: range) -> None:
        if rows:
            bisect.insort(self._taken, rows, key=lambda taken: taken.start)

    def release(self, rows: range) -> None:
        if rows:
            self._taken.remove(rows)


class Scheduler:
    """Earliest deadline first, decided anew for every pass."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._grid, self._cache = Ranges(limits.grid_rows), Ranges(limits.cache_rows)
        self._queue: list[ActiveJob] = []

    def __len__(self) -> int:
        return len(self._queue)

    def add(self, active: ActiveJob) -> None:
        bisect.insort(self._queue, active, key=lambda queued: queued.job.deadline)

    def discard(self, active: ActiveJob) -> None:
        if active in self._queue:
            self._queue.remove(active)
            self._grid.release(active.grid_rows)
            self._cache.release(active.cache_rows)

    def next_pass(self, now: float) -> list[ActiveJob]:
        """The jobs to run, each with its rows allotted. Empty only if none is queued."""

        def can_wait(active: ActiveJob) -> bool:
            return not active.job.live or active.job.deadline > now + DUE_SECONDS

        batch: list[ActiveJob] = []
        rows, admitting = 0, True
        for active in sorted(self._queue, key=can_wait):
            if batch and (
                rows + active.rows > self._limits.batch_rows
                or len(batch) == self._limits.batch_jobs
                or can_wait(active) != can_wait(batch[0])
            ):
                break
            if not active.grid_rows:
                # Once one has found no room, none behind it may take the room that it is waiting for.
                admitting = admitting and self._admit(active)
                if not admitting:
                    continue
            batch.append(active)
            rows += active.rows
        return batch

    def _admit(self, active: ActiveJob) -> bool:
        grid_rows = self._grid.find(len(active.first_grid))
        cache_rows = self._cache.find(active.job.cached_rows)
        if grid_rows is None or cache_rows is None:
            return False
        self._grid.take(grid_rows)
        self._cache.take(cache_rows)
        active.grid_rows, active.cache_rows = grid_rows, cache_rows
        return True
