"""Attention's tables for an exported graph, which gathers packed rows to [sequences, longest]."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

T = TypeVar("T")


class Gathered(NamedTuple):
    """The three sizes of a backbone graph's inputs."""

    rows: int
    sequences: int
    longest: int

    @classmethod
    def of(cls, lengths: Sequence[int]) -> Gathered:
        return cls(sum(lengths), len(lengths), max(lengths))

    def holds(self, lengths: Sequence[int]) -> bool:
        return all(needed <= size for needed, size in zip(self.of(lengths), self, strict=True))

    def tables(self, lengths: Sequence[int]) -> dict[str, NDArray[np.int32]]:
        """`members` names each sequence's rows, and `slots` each row's place among all the members."""
        sizes = np.zeros(self.sequences, np.int32)
        sizes[: len(lengths)] = lengths
        offsets = np.arange(self.longest, dtype=np.int32)
        # Padding repeats a sequence's own last row: masked or not, another's NaN would spread.
        last = sizes.cumsum(dtype=np.int32)[:, None] - 1
        members = np.minimum(last + 1 - sizes[:, None] + offsets, last)
        slots = np.zeros(self.rows, np.int32)
        slots[: sizes.sum()] = np.flatnonzero(offsets < sizes[:, None])
        return {"members": members, "lengths": sizes, "slots": slots}


def halved_to_fit(items: Sequence[T], fits: Callable[[Sequence[T]], bool]) -> Iterator[Sequence[T]]:
    """Consecutive groups that each fit, or are single items."""
    if len(items) == 1 or fits(items):
        yield items
    else:
        yield from halved_to_fit(items[: len(items) // 2], fits)
        yield from halved_to_fit(items[len(items) // 2 :], fits)
