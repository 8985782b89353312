"""From a finished grid to codes and samples on the host."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from omnivoice_rt.runtime.engine.job import Rendered
from omnivoice_rt.runtime.engine.resources import codec_window
from omnivoice_rt.runtime.engine.runners import Runner
from omnivoice_rt.runtime.errors import EngineError
from omnivoice_rt.runtime.model.decoder import CONTEXT_FRAMES
from omnivoice_rt.runtime.model.windows import in_windows


class Readout:
    """Queues the decoding and the copies; `result` is valid once the device has done them."""

    def __init__(self, runner: Runner, grid_rows: range) -> None:
        self._model, grid = runner.workspace.model, runner.workspace.grid[grid_rows.start : grid_rows.stop]
        self._codes = torch.empty(grid.shape, dtype=grid.dtype, pin_memory=grid.is_cuda)
        self._codes.copy_(grid, non_blocking=True)
        hop, window = self._model.codec.hop, codec_window(self._model.placement, self._model.networks.name)
        self._audio = torch.empty(len(grid) * hop, dtype=torch.float32, pin_memory=grid.is_cuda)

        def decode(frames: Tensor) -> Tensor:
            return runner.decode(grid_rows[int(frames[0]) :][: len(frames)])

        end = 0
        for samples in in_windows(decode, [torch.arange(len(grid))], window, CONTEXT_FRAMES, hop):
            self._audio[end : (end := end + len(samples))].copy_(samples, non_blocking=True)

    def result(self) -> Rendered:
        codes, audio = self._codes.numpy().T.copy(), self._audio.numpy().copy()
        if codes.max() >= self._model.config.mask_id:
            raise self._not_finite("backbone")
        if not np.isfinite(audio).all():
            raise self._not_finite("codec")
        return Rendered(codes, audio)

    def _not_finite(self, network: str) -> EngineError:
        return EngineError(
            f"the {network} gave values that are not finite in {self._model.placement.precision}: "
            "the checkpoint is damaged, or needs the range of bf16 or fp32"
        )
