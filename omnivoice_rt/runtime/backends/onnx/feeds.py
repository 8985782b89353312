"""The inputs of one call of a bundle's `pass` graph. docs/bundle.md says what each one means."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from omnivoice_rt.kernels.tables import Span
from omnivoice_rt.runtime.engine.active import ActiveJob
from omnivoice_rt.runtime.engine.tables import PackedPass

TARGET_INPUTS = {
    **dict.fromkeys(
        ("conditional_row", "unconditional_row", "frame", "fill", "key_low", "key_high"), "int32"
    ),
    **dict.fromkeys(("guidance", "layer_penalty", "position_temperature", "class_temperature"), "float32"),
}
"""The fields of `Targets` that the graph takes, with their types."""
OUTPUTS = ("filled", "logits", "next_past", "next_kept")

# Padded query-key pairs for each real row. At full size, that row's products cost as much as 1,900 pairs.
MOST_WASTED_PAIRS = 256


@dataclass
class Held:
    """What a job keeps between its passes. The last two are the device's, once a pass has given them."""

    text: NDArray[np.float32]
    past: Any
    kept: Any


def feeds(jobs: Sequence[ActiveJob], held: Sequence[Held], grid: NDArray[np.int32]) -> dict[str, Any]:
    """A job that reuses anything must be alone. No table is empty, which some providers cannot take."""
    packed = PackedPass(jobs)
    tables = packed.shape().view(packed.pack(packed.shape()), np.float32)
    conditional, unconditional = _sequences(packed)
    queries = _padded([_rows(span) for span in conditional])
    alone = _padded([_rows(span) for span in unconditional])
    members = np.concatenate([queries.ravel(), alone.ravel()])
    slots = np.empty(packed.rows, np.int32)
    slots[members[members >= 0]] = np.flatnonzero(members >= 0)
    past = packed.rows + np.arange(conditional[0].cached)
    return {
        "codes": grid[tables.sources],
        "text": np.concatenate([one.text for one in held]),
        "positions": tables.positions,
        "queries": queries,
        "keys": _padded([np.concatenate([past, _rows(span)]) for span in conditional]),
        "unconditional": alone if unconditional else np.zeros((1, 1), np.int32),
        "slots": slots,
        "past": held[0].past,
        "saved": np.arange(conditional[0].saved or 1, dtype=np.int32),
        "kept": held[0].kept,
        "drawing": np.union1d(np.flatnonzero(tables.targets.class_temperature), 0).astype(np.int32),
        **{name: getattr(tables.targets, name) for name in TARGET_INPUTS},
    }


def reuses(active: ActiveJob) -> bool:
    return active.job.options.refresh_intervals != (1, 1)


def may_share_a_call(jobs: Sequence[ActiveJob], most_pairs: float) -> bool:
    """`most_pairs` bounds the query-key pairs, padding included, of either kind of sequence."""
    packed = PackedPass(jobs)
    padded = [len(spans) * max((span.rows for span in spans), default=0) ** 2 for spans in _sequences(packed)]
    wasted = sum(padded) - sum(active.attended for active in jobs)
    return (
        not any(map(reuses, jobs)) and max(padded) <= most_pairs and wasted <= MOST_WASTED_PAIRS * packed.rows
    )


def _sequences(packed: PackedPass) -> tuple[list[Span], list[Span]]:
    """The conditional ones, and the unconditional ones."""
    spans, conditional, unconditional = iter(packed.spans), [], []
    for active in packed.jobs:
        conditional.append(next(spans))
        if active.runs_unconditional:
            unconditional.append(next(spans))
    return conditional, unconditional


def _rows(span: Span) -> NDArray[np.integer]:
    return np.arange(span.start, span.start + span.rows)


def _padded(sequences: Sequence[NDArray[np.integer]]) -> NDArray[np.int32]:
    table = np.full((len(sequences), max(map(len, sequences), default=0)), -1, np.int32)
    for row, sequence in zip(table, sequences, strict=True):
        row[: len(sequence)] = sequence
    return table
