"""The tables of integers that drive the kernels. The host writes them, so this imports no torch."""

from __future__ import annotations

import hashlib
import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

Array = Any
"""NumPy's or PyTorch's."""

QUERY_TILE = 64
TEXT_ROW = -1
"""What a grid row holds in place of codes, where it stands for a token of text."""


class Span(NamedTuple):
    """One sequence's rows, and its range of the key-value cache."""

    start: int
    rows: int
    cache_start: int = 0
    cached: int = 0
    """Further keys that it reads from the cache."""
    saved: int = 0
    """Leading rows whose keys and values it writes to the cache."""


class QueryTile(NamedTuple):
    """A row of the kernel's table. With no queries it does nothing; with no keys it writes zeros."""

    query_start: int
    queries: int
    key_start: int = 0
    keys: int = 0
    cache_start: int = 0
    cached: int = 0
    saved: int = 0
    unused: int = 0


def query_tiles(spans: Sequence[Span], padded_rows: int) -> list[QueryTile]:
    """Tiles that cover every row, those with most keys first so that the short ones fill the gaps."""
    tiles = [
        QueryTile(span.start + offset, min(QUERY_TILE, span.rows - offset), *span)
        for span in sorted(spans, key=lambda span: -span.rows - span.cached)
        for offset in range(0, span.rows, QUERY_TILE)
    ]
    padding = range(sum(span.rows for span in spans), padded_rows, QUERY_TILE)
    return tiles + [QueryTile(start, min(QUERY_TILE, padded_rows - start)) for start in padding]


def noise_key(seed: int, step: int) -> tuple[int, int]:
    """Two int32 words for one pass of one segment."""
    return struct.unpack("<ii", hashlib.blake2b(f"{seed} {step}".encode(), digest_size=8).digest())


class Targets(NamedTuple):
    """One entry for each frame that a pass may fill, a segment's frames side by side.

    Each entry repeats its segment's options, which spares the kernels a dependent load. Padding comes
    last, with a negative `grid_row`; the twins run on exact shapes and take none.
    """

    grid_row: Array
    conditional_row: Array
    unconditional_row: Array
    """Negative where the state kept from an earlier pass stands in."""
    frame: Array
    frames: Array
    fill: Array
    """How many of the segment's cells this pass fills."""
    key_low: Array
    key_high: Array
    """The noise key of this (seed, pass)."""
    guidance: Array
    layer_penalty: Array
    position_temperature: Array
    class_temperature: Array

    @classmethod
    def view(cls, table: Array, float32: Any) -> Targets:
        """Name the rows of an int32 [fields, entries] table, of which the last four hold float32 bits."""
        return cls(*table[:-4], *table[-4:].view(float32))

    def window(self, start: int, stop: int) -> Targets:
        return Targets(*(field[start:stop] for field in self))
