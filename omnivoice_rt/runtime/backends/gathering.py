"""Attention's tables for an exported graph, which gathers packed rows to [sequences, longest]."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor

from omnivoice_rt.kernels.attention import Packing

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

    def tables(self, lengths: Sequence[int]) -> dict[str, Tensor]:
        """`members` names each sequence's rows, and `slots` each row's place among all the members."""
        sizes = np.zeros(self.sequences, np.int32)
        sizes[: len(lengths)] = lengths
        offsets = np.arange(self.longest, dtype=np.int32)
        # Padding repeats a sequence's own last row: masked or not, another's NaN would spread.
        last = sizes.cumsum(dtype=np.int32)[:, None] - 1
        members = np.minimum(last + 1 - sizes[:, None] + offsets, last)
        slots = np.zeros(self.rows, np.int32)
        slots[: sizes.sum()] = np.flatnonzero(offsets < sizes[:, None])
        tables = {"members": members, "lengths": sizes, "slots": slots}
        return {name: torch.from_numpy(table) for name, table in tables.items()}


def halved_to_fit(items: Sequence[T], fits: Callable[[Sequence[T]], bool]) -> Iterator[Sequence[T]]:
    """Consecutive groups that each fit, or are single items."""
    if len(items) == 1 or fits(items):
        yield items
    else:
        yield from halved_to_fit(items[: len(items) // 2], fits)
        yield from halved_to_fit(items[len(items) // 2 :], fits)


class GraphNetworks(ABC):
    """Runs a pass in as many calls as keep its padding small."""

    @abstractmethod
    def fits(self, lengths: Sequence[int]) -> bool:
        """Whether sequences of these lengths may share a call."""

    @abstractmethod
    def run(self, x: Tensor, positions: Tensor, lengths: Sequence[int], states: Tensor) -> None:
        """One call of the backbone, into `states`."""

    @abstractmethod
    def decode(self, latents: Tensor, frames: Tensor | None) -> Tensor: ...

    def backbone(self, x: Tensor, positions: Tensor, packing: Packing) -> Tensor:
        states, start = torch.zeros_like(x), 0
        for lengths in halved_to_fit([span.rows for span in packing.spans], self.fits):
            rows = slice(start, start + sum(lengths))
            self.run(x[rows], positions[rows], lengths, states[rows])
            start = rows.stop
        return states
