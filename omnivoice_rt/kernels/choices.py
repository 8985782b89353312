"""How each op is to run. A GPU's choices are tiles, and a CPU's are the names of its libraries' ways."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple


class Tile(NamedTuple):
    """One program's share of a product: m rows by n columns, k deep at a time."""

    m: int = 0
    n: int = 0
    k: int = 0
    warps: int = 4
    stages: int = 3
    overlap: int = 0
    """When the next kernel may start (Hopper on): 0 after this one, 1 in its epilogue, 2 at once."""
    tma: bool = False
    """Load through the bulk tensor copy engine (Hopper on)."""
    group: int = 1
    """Tiles of rows that run side by side, so that they read each part of the weight together."""
    cublas: bool = False
    """cuBLAS multiplies, and the kernel is only the epilogue."""
    prefetch: bool = False
    """Bring the next product's weight into L2."""
    parts: int = 1
    """Add to the residual in this many parts of a tile, which takes fewer registers."""
    programs: int = 0
    """If set, this many take the tiles in turn, and leave out those that hold only padding."""
    tma_store: bool = False

    def changes(self) -> dict[str, Any]:
        return {name: value for name, value in self._asdict().items() if value != self._field_defaults[name]}


Candidate = Tile | str


@dataclass(frozen=True)
class Choices:
    """For each op, (most rows, candidate) in rising order. The last serves any larger count."""

    ops: Mapping[str, Sequence[tuple[int, Any]]]

    def pick(self, op: str, rows: int = 0) -> Any:
        steps = self.ops[op]
        return next((candidate for most, candidate in steps if rows <= most), steps[-1][1])

    def replacing(self, **candidates: Candidate) -> Choices:
        return Choices({**self.ops, **{op: [(0, candidate)] for op, candidate in candidates.items()}})

    def by_rows(self, op: str, candidates: Mapping[int, Candidate]) -> Choices:
        steps = sorted(candidates.items())
        kept = [step for step, after in itertools.pairwise(steps) if step[1] != after[1]]
        return Choices({**self.ops, op: [*kept, steps[-1]]})

    def to_json(self) -> dict[str, Any]:
        return {
            op: {most: one.changes() if isinstance(one, Tile) else one for most, one in steps}
            for op, steps in self.ops.items()
        }

    @classmethod
    def from_json(cls, ops: Mapping[str, Mapping[str, Any]]) -> Choices:
        return cls(
            {
                op: [(int(most), one if isinstance(one, str) else Tile(**one)) for most, one in steps.items()]
                for op, steps in ops.items()
            }
        )
