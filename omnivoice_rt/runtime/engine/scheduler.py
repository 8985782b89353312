"""Which jobs take the next pass. Plain Python: no tensors, no clock, no threads."""

from __future__ import annotations

import bisect

from omnivoice_rt.runtime.engine.active import ActiveJob
from omnivoice_rt.runtime.engine.limits import Limits

# A live job this close to its deadline goes first, and shares its passes only with others as urgent,
# which keeps them short.
DUE_SECONDS = 0.5
# The share of the rows that work with no listener is sure of, however much is urgent.
UNHEARD_SHARE = 0.1


class Ranges:
    """First-fit allocation of consecutive rows. The first quarter is kept for live jobs."""

    def __init__(self, size: int) -> None:
        self._size, self._kept = size, size // 4
        self._taken: list[range] = []

    def find(self, count: int, live: bool, only_kept: bool = False) -> range | None:
        start = 0 if live else min(self._kept, self._size - count)
        for taken in self._taken:
            if taken.start - start >= count:
                break
            start = max(start, taken.stop)
        end = self._kept if only_kept and self._taken else self._size
        return range(start, start + count) if start + count <= end else None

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
        self._owed = 0.0
        """Rows that urgent passes have earned for the jobs with no listener."""
        self._awaited: dict[Ranges, bool] = {}
        """The stores in which a job has found no room for this pass, and whether that job is live."""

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
        urgent = [one for one in self._queue if one.job.live and one.job.deadline <= now + DUE_SECONDS]
        unheard = [one for one in self._queue if not one.job.live]
        self._awaited.clear()
        if not (urgent and unheard):
            self._owed = 0.0
        # They take no more than they are owed, which is seldom more than one job's rows: a short pass.
        elif self._owed >= unheard[0].rows and (jobs := self._fill(unheard, self._owed)):
            self._owed -= sum(active.rows for active in jobs)
            return jobs
        if not (jobs := self._fill(urgent, self._limits.batch_rows)):
            return self._fill(self._queue, self._limits.batch_rows)
        if unheard:
            earned = sum(active.rows for active in jobs) * UNHEARD_SHARE / (1 - UNHEARD_SHARE)
            self._owed = min(self._owed, unheard[0].rows) + earned
        return jobs

    def _fill(self, candidates: list[ActiveJob], most_rows: float) -> list[ActiveJob]:
        jobs: list[ActiveJob] = []
        rows, most_rows = 0, min(most_rows, self._limits.batch_rows)
        for active in candidates:
            if jobs and (rows + active.rows > most_rows or len(jobs) == self._limits.batch_jobs):
                break
            if active.grid_rows or self._admit(active):
                jobs.append(active)
                rows += active.rows
        return jobs

    def _admit(self, active: ActiveJob) -> bool:
        live = active.job.live
        if (grid_rows := self._find(self._grid, len(active.first_grid), live)) is None:
            return False
        if (cache_rows := self._find(self._cache, active.job.cached_rows, live)) is None:
            return False
        self._grid.take(grid_rows)
        self._cache.take(cache_rows)
        active.grid_rows, active.cache_rows = grid_rows, cache_rows
        return True

    def _find(self, store: Ranges, count: int, live: bool) -> range | None:
        """No job takes room that one ahead of it is waiting for. Live ones keep their own quarter."""
        if not count:
            return range(0)
        if (awaited := store in self._awaited) and (self._awaited[store] or not live):
            return None
        if (rows := store.find(count, live, only_kept=awaited)) is None:
            self._awaited[store] = live
        return rows
