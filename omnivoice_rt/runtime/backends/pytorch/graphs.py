"""A backend whose two networks are a bundle's graphs, with PyTorch's embedding and sampler around them."""

from __future__ import annotations

from omnivoice_rt.runtime.backends.check import Case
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
