"""The final norm and the audio head, around the sampler's kernels."""

from __future__ import annotations

from collections.abc import Mapping

import torch
from torch import Tensor

from omnivoice_rt.kernels.guided_scores import guided_scores
from omnivoice_rt.kernels.guided_state import guided_state
from omnivoice_rt.kernels.launch import tile_for
from omnivoice_rt.kernels.product import product
from omnivoice_rt.kernels.select_cells import select_cells
from omnivoice_rt.kernels.tables import Targets
from omnivoice_rt.runtime.checkpoints.config import BackboneConfig
from omnivoice_rt.runtime.model.formats import WeightFormat

# Targets scored at a time. Their logits are 32 MiB, or for the twins, which make three copies, 4 MiB.
_CHUNK, _TWINS_CHUNK = 1024, 128


class Head:
    """Nearly all of a final state is a constant m, which would use up fp16's precision. So the kernels
    take W (h - m) in fp16 and add W m in float32. The twins keep the whole head in float32.
    """

    def __init__(self, config: BackboneConfig, weights: Mapping[str, Tensor], format: WeightFormat) -> None:
        self._config, self._weights, self._format = config, weights, format
        self.weight = format.head(weights["audio_heads.weight"])
        self.gain = format.float32(weights["llm.norm.weight"])
        self.center = torch.zeros_like(self.gain)
        self.bias = self.gain.new_zeros((config.codebooks, config.audio_vocab))

    def center_on(self, states: Tensor, kept: Tensor, targets: Targets) -> None:
        """Take m from these states. Any m gives the same logits but for rounding."""
        self.center += self._guided(states, kept, targets, torch.float32).mean(0)
        self.bias.view(-1).copy_(self._format.float32(self._weights["audio_heads.weight"]) @ self.center)

    def _guided(self, states: Tensor, kept: Tensor, targets: Targets, dtype: torch.dtype) -> Tensor:
        return guided_state(states, kept, self.gain, self.center, targets, self._config.norm_eps, dtype)

    def logits(self, states: Tensor, kept: Tensor, targets: Targets) -> Tensor:
        """[targets, codebooks * vocab], before `bias` is added."""
        return product(self._guided(states, kept, targets, self.weight.dtype), self.weight, targets.grid_row)

    def fill(self, grid: Tensor, states: Tensor, kept: Tensor, targets: Targets) -> None:
        """Write this pass's codes into the grid."""
        shape = len(targets.grid_row), self._config.codebooks
        codes, confidences = grid.new_empty(shape), states.new_empty(shape)
        size = _CHUNK if tile_for("head") else _TWINS_CHUNK
        for start in range(0, len(codes), size):
            rows, chunk = slice(start, start + size), targets.window(start, start + size)
            guided_scores(self.logits(states, kept, chunk), self.bias, chunk, codes[rows], confidences[rows])
        select_cells(grid, codes, confidences, targets, self._config.mask_id)

    def log_probabilities(self, states: Tensor, kept: Tensor, targets: Targets) -> Tensor:
        """[targets, codebooks, vocab], for checks. Speaking never forms these."""
        return (self.logits(states, kept, targets).view(-1, *self.bias.shape) + self.bias).log_softmax(-1)
