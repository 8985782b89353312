"""The form that weights are given as they are loaded, to suit the ops that will take them.

Every method copies: a view would keep the checkpoint's file mapped, or change with a reused buffer.
"""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor

from omnivoice_rt.kernels.cpu import processor
from omnivoice_rt.kernels.cpu.filters import Filters, prepared_filters
from omnivoice_rt.kernels.cpu.int8 import Int8Weight, OneDnnInt8Weight
from omnivoice_rt.kernels.cpu.weights import BlockedWeight, FbgemmWeight, OneDnnWeight
from omnivoice_rt.kernels.product import Weight
from omnivoice_rt.runtime.errors import CheckpointError
from omnivoice_rt.runtime.model.placement import DTYPES, Placement


class WeightFormat:
    """Plain tensors, for the twins on any device and for export."""

    loaders = 1
    """Threads that share the loading."""
    decodes_in_pieces = False
    int8_weight = Int8Weight

    def __init__(self, placement: Placement) -> None:
        self.placement, self.device = placement, placement.device
        self.stored = self.dtype = DTYPES[placement.float_precision]
        """The types that products take their weights and their inputs in."""

    def float32(self, tensor: Tensor) -> Tensor:
        return tensor.to(self.device, torch.float32, copy=True)

    def operand(self, tensor: Tensor) -> Tensor:
        return tensor.to(self.device, self.dtype, copy=True, memory_format=torch.contiguous_format)

    def weight(self, matrix: Tensor) -> Weight:
        """A product's [outputs, inputs]."""
        return self.operand(matrix)

    def weights(self, stacked: Tensor) -> Tensor | Sequence[Weight]:
        """Matrices that share an input."""
        return [self.weight(matrix) for matrix in stacked]

    def head(self, matrix: Tensor) -> Weight:
        return type(self)(Placement(self.device, "fp32")).weight(matrix)

    def filters(self, weight: Tensor) -> Tensor | Filters:
        """A convolution's float32 [out channels, taps, in channels]."""
        return self.operand(weight)


class TritonFormat(WeightFormat):
    def weights(self, stacked: Tensor) -> Tensor:
        return self.operand(stacked)

    def head(self, matrix: Tensor) -> Tensor:
        return self.float32(matrix) if self.dtype == torch.float32 else matrix.to(self.device).half().clone()


class CpuFormat(WeightFormat):
    """Packed once for the library that is fastest on this processor."""

    decodes_in_pieces = True
    _MOST_LOADERS = 4  # Each needs 50 MB while it works.

    def __init__(self, placement: Placement) -> None:
        super().__init__(placement)
        self._uses_fbgemm = self.stored == torch.float16 and processor.has_fbgemm()
        if self._uses_fbgemm:  # It widens each weight as it multiplies, and packs on one core.
            self.dtype, self.loaders = torch.float32, min(torch.get_num_threads(), self._MOST_LOADERS)
        if processor.onednn_takes(self.dtype):
            self.int8_weight = OneDnnInt8Weight

    def weight(self, matrix: Tensor) -> Weight:
        """For FBGEMM, `matrix` must be float32 and is overwritten."""
        if self._uses_fbgemm:
            return FbgemmWeight(_within_fp16(matrix))
        if self.dtype == torch.float32 and processor.mkl_beats_onednn():
            return BlockedWeight(self.operand(matrix))
        if processor.onednn_takes(self.dtype):
            return OneDnnWeight(matrix.to(self.dtype))
        return self.operand(matrix)

    def filters(self, weight: Tensor) -> Filters:
        return prepared_filters(weight)


def _within_fp16(matrix: Tensor) -> Tensor:
    """FBGEMM would clamp what is not, NaN included, and the result would pass for speech."""
    if not torch.stack(matrix.aminmax()).half().isfinite().all():
        raise CheckpointError(
            "a weight is not finite in fp16: the checkpoint is damaged, or needs the range of bf16 or fp32"
        )
    return matrix
