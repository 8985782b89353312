"""Everything that differs between two passes, as one int32 buffer for one copy to the device."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from omnivoice_rt.kernels.tables import Array, QueryTile, Span, Targets, noise_key, query_tiles
from omnivoice_rt.runtime.engine.active import ActiveJob
from omnivoice_rt.runtime.engine.limits import tile_capacity

_TARGET_FIELDS, _TILE_FIELDS = len(Targets._fields), len(QueryTile._fields)


class PassTables(NamedTuple):
    sources: Array
    """The grid row that each packed row embeds; negative for padding."""
    positions: Array
    targets: Targets
    tiles: Array
    spans: Sequence[Span]
    live_rows: Array
    cache_keys: int | None


class PassShape(NamedTuple):
    rows: int
    targets: int
    tiles: int
    cache_keys: int | None = None
    """Set where plain PyTorch runs a bucket: the most cached keys that the pass may read."""

    @classmethod
    def bucket(cls, rows: int) -> PassShape:
        return cls(rows, rows, tile_capacity(rows))

    @property
    def sizes(self) -> list[int]:
        return [self.rows, self.rows, _TARGET_FIELDS * self.targets, _TILE_FIELDS * self.tiles, 1]

    def view(self, buffer: Array, float32: Any, spans: Sequence[Span] = ()) -> PassTables:
        """`float32` is that type in the buffer's own library."""
        edges = itertools.pairwise(itertools.accumulate(self.sizes, initial=0))
        sources, positions, targets, tiles, live_rows = (buffer[start:stop] for start, stop in edges)
        targets, tiles = targets.reshape(_TARGET_FIELDS, -1), tiles.reshape(self.tiles, _TILE_FIELDS)
        return PassTables(
            sources, positions, Targets.view(targets, float32), tiles, spans, live_rows, self.cache_keys
        )


class PackedPass:
    """Jobs laid end to end: for each, its conditional sequence and then its unconditional one."""

    def __init__(self, jobs: Sequence[ActiveJob]) -> None:
        self.jobs = jobs
        self.spans: list[Span] = []
        self.rows = 0
        for active in jobs:
            prefix, frames, cache = active.job.prefix_rows, active.job.frames, active.cache_rows
            if active.runs_prefix:
                self._append(prefix + frames, cache_start=cache.start, saved=len(cache))
            else:
                self._append(frames, cache_start=cache.start, cached=len(cache))
            if active.runs_unconditional:
                self._append(frames)

    def _append(self, rows: int, **cache: int) -> None:
        self.spans.append(Span(self.rows, rows, **cache))
        self.rows += rows

    def shape(self, buckets: Sequence[int] = ()) -> PassShape:
        """The smallest bucket that holds it; with no buckets, its exact size."""
        if not buckets:
            return PassShape(self.rows, sum(active.job.frames for active in self.jobs), 0)
        shapes = (PassShape.bucket(rows) for rows in buckets if rows >= self.rows)
        return next(shape for shape in shapes if len(query_tiles(self.spans, shape.rows)) <= shape.tiles)

    def pack(self, shape: PassShape) -> NDArray[np.int32]:
        buffer = np.zeros(sum(shape.sizes), np.int32)
        sources, positions, targets, tiles, live_rows = np.split(buffer, np.cumsum(shape.sizes[:-1]))
        targets = targets.reshape(_TARGET_FIELDS, -1)
        sources[:], targets[0], live_rows[0] = -1, -1, self.rows
        count = np.arange(max((len(active.grid_rows) for active in self.jobs), default=0), dtype=np.int32)

        def place(span: Span, grid_rows: range) -> int:
            """Lay the last of these grid rows over the span; returns where the span ends."""
            end, offsets = span.start + span.rows, count[len(grid_rows) - span.rows : len(grid_rows)]
            sources[span.start : end], positions[span.start : end] = grid_rows.start + offsets, offsets
            return end

        spans, first = iter(self.spans), 0
        for active in self.jobs:
            frames, options = active.job.frames, active.job.options
            conditional = unconditional = place(next(spans), active.grid_rows) - frames
            if active.runs_unconditional:
                unconditional = place(next(spans), active.target_rows) - frames
            elif options.guidance_scale:
                unconditional = -frames
            # In the order of `Targets`: four fields that count up by frame, four constants, four floats.
            own = targets[:, first : first + frames]
            own[:4] = (
                np.array([[active.target_rows.start], [conditional], [unconditional], [0]]) + count[:frames]
            )
            own[4:8].T[:] = frames, active.fills[active.step], *noise_key(active.job.seed, active.step)
            own[8:].view(np.float32).T[:] = (
                options.guidance_scale,
                options.layer_penalty_factor,
                options.position_temperature,
                options.class_temperature,
            )
            first += frames
        if shape.tiles:
            table = np.ravel(query_tiles(self.spans, shape.rows))
            tiles[: len(table)] = table
        return buffer
