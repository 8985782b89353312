"""A backend whose two networks are a bundle's graphs, with PyTorch's embedding and sampler around them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence

import torch
from torch import Tensor

from omnivoice_rt.kernels.attention import Packing
from omnivoice_rt.runtime.backends.check import Case
from omnivoice_rt.runtime.backends.gathering import halved_to_fit
from omnivoice_rt.runtime.backends.memory import INT8_BYTES, Footprint
from omnivoice_rt.runtime.backends.probes import require_stored_results, stored_cases
from omnivoice_rt.runtime.backends.pytorch.backend import TorchBackend
from omnivoice_rt.runtime.checkpoints.bundle import Bundle
from omnivoice_rt.runtime.engine.limits import CODEC_WINDOWS


class GraphBackend(TorchBackend):
    checkpoint: Bundle
    reuses_prefix = False
    _score_copies = 1

    def memory_needed(self, rows: int) -> float:
        # ONNX Runtime's CPU provider computes fp16 graphs in float32.
        size = self._format.dtype.itemsize if self._on_gpu else 4
        footprint = Footprint(size, INT8_BYTES if self.precision == "int8" else size, size, self._window)
        return footprint.gib(self.checkpoint, rows, self._score_copies)

    @property
    def _window(self) -> int:
        # int8 is chosen for its size, so it gives up a little speed for that.
        return CODEC_WINDOWS[0 if self.precision == "int8" else -1]

    def _expected(self) -> Case:
        return stored_cases(self.checkpoint)[1]

    def _check(self, expected: Case) -> None:
        require_stored_results(self, expected)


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
