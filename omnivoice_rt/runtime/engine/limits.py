"""How large an engine is: its passes, buckets and stores all follow from one row count."""

from __future__ import annotations

from dataclasses import dataclass

from omnivoice_rt.kernels.tables import QUERY_TILE

MOST_ROWS = 4096
BUCKETS = (*range(64, 1024, 64), *range(1024, MOST_ROWS + 1, 256))
CODEC_WINDOWS = (64, 192)


@dataclass(frozen=True)
class Limits:
    max_rows: int = MOST_ROWS
    """The largest job, and the largest bucket."""
    batch_rows: int = MOST_ROWS
    """A pass takes further jobs up to this many rows."""

    @property
    def buckets(self) -> tuple[int, ...]:
        return tuple(rows for rows in BUCKETS if rows <= self.max_rows)

    @property
    def grid_rows(self) -> int:
        """Room for a full pass of jobs, and as many again that more urgent ones have set aside."""
        return 2 * self.max_rows

    @property
    def cache_rows(self) -> int:
        return self.max_rows // 2

    @property
    def batch_jobs(self) -> int:
        """Each job may end two attention tiles early, and so may the padding."""
        return (tile_capacity(self.max_rows) - self.max_rows // QUERY_TILE - 1) // 2


def tile_capacity(bucket: int) -> int:
    return 2 * bucket // QUERY_TILE + 8
