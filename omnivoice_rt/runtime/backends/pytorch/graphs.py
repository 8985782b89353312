"""A backend whose two networks are a bundle's graphs, with PyTorch's embedding and sampler around them."""

from __future__ import annotations

from omnivoice_rt.runtime.backends.check import Case, stored_cases
from omnivoice_rt.runtime.backends.memory import Footprint
from omnivoice_rt.runtime.backends.pytorch.backend import TorchBackend
from omnivoice_rt.runtime.checkpoints.bundle import Bundle


class GraphBackend(TorchBackend):
    checkpoint: Bundle
    reuses_prefix = False
    _score_copies = 1

    def memory_needed(self, rows: int) -> float:
        return Footprint.of_graphs(self.precision, self.device).gib(self.checkpoint, rows, self._score_copies)

    @property
    def _window(self) -> int:
        return Footprint.of_graphs(self.precision, self.device).window

    def _expected(self) -> Case:
        return stored_cases(self.checkpoint)[1]
