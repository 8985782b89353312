"""Running a convolutional network over a long input in overlapping windows, with the same result."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from omnivoice_rt.kernels.tables import Array

# No sample depends on a frame further away than this, so windows with this overlap decode exactly.
CONTEXT_FRAMES = 10


def in_windows(
    run: Callable[[Any], Array], pieces: Iterable[Any], size: int, context: int, rate: int, join: Any = None
) -> Iterator[Array]:
    """run(join(pieces)), piece by piece, from calls on at most `size` rows.

    `run` gives `rate` rows for each row, and they depend on no row more than `context` away. A lone piece may
    be any sequence, and needs no `join`.
    """
    held, given = None, 0
    for piece in pieces:
        held = piece if held is None else join([held, piece])
        while len(held) > size:
            yield run(held[:size])[given * rate : (size - context) * rate]
            held, given = held[size - 2 * context :], context
    if held is not None:
        yield run(held)[given * rate : len(held) * rate]
