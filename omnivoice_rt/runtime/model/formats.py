"""The form that weights are given as they are loaded, to suit the ops that will take them.

Every method copies: a view would keep the checkpoint's file mapped, or change with a reused buffer.
"""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor

from omnivoice_rt.kernels.attention import AttentionWay, flash_attention
from omnivoice_rt.kernels.choices import Choices
from omnivoice_rt.kernels.cpu import processor
from omnivoice_rt.kernels.cpu.attention import attention_by_products
from omnivoice_rt.kernels.cpu.filters import Filters, TapFilters, prepared_filters
from omnivoice_rt.kernels.cpu.int8 import OneDnnInt8Weight
from omnivoice_rt.kernels.cpu.ways import PRODUCTS, default_ways
from omnivoice_rt.kernels.int8 import Int8Weight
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
        self.attention: AttentionWay = flash_attention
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


class StoredFormat(WeightFormat):
    """The backbone's matrices stay in the checkpoint, and are read for each product. It is for one pass."""


class TritonFormat(WeightFormat):
    def weights(self, stacked: Tensor) -> Tensor:
        return self.operand(stacked)

    def head(self, matrix: Tensor) -> Tensor:
        return self.float32(matrix) if self.dtype == torch.float32 else matrix.to(self.device).half().clone()


class CpuFormat(WeightFormat):
    """Packed once, for the library that `choices` names."""

    decodes_in_pieces = True
    _MOST_LOADERS = 4  # Each needs 50 MB while it works.

    def __init__(self, placement: Placement, choices: Choices | None = None) -> None:
        super().__init__(placement)
        choices = choices or default_ways(self.stored)
        self._product = choices.pick("product")
        if self._product == "fbgemm":  # It widens each weight as it multiplies, and packs on one core.
            self.dtype, self.loaders = torch.float32, min(torch.get_num_threads(), self._MOST_LOADERS)
        if processor.onednn_takes(torch.float32):
            self.int8_weight = OneDnnInt8Weight
        if choices.pick("attention") == "products":
            self.attention = attention_by_products

    def weight(self, matrix: Tensor) -> Weight:
        """For FBGEMM, `matrix` must be float32 and is overwritten."""
        return PRODUCTS[self._product](
            _within_fp16(matrix) if self._product == "fbgemm" else matrix.to(self.dtype)
        )

    def filters(self, weight: Tensor) -> Filters:
        # Winograd's weights are twice the size, and int8 is chosen for its size.
        is_large = self.placement.precision == "int8" and weight.numel() > 1 << 20
        return TapFilters(weight) if is_large else prepared_filters(weight)


def _within_fp16(matrix: Tensor) -> Tensor:
    """FBGEMM would clamp what is not, NaN included, and the result would pass for speech."""
    if not torch.stack(matrix.aminmax()).half().isfinite().all():
        raise CheckpointError(
            "a weight is not finite in fp16: the checkpoint is damaged, or needs the range of bf16 or fp32"
        )
    return matrix
