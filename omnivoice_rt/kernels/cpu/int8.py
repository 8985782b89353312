"""A CPU's integer products."""

from __future__ import annotations

from functools import cache

import torch
from torch import Tensor

from omnivoice_rt.kernels.int8 import Int8Weight, Quantized, scales_of_rows, turned


class OneDnnInt8Weight(Int8Weight):
    """For x86, where `values` is in oneDNN's layout and only unsigned inputs are fast.

    All else is in the result's type: in bf16, sweeps of float32 would cost as much as the product.
    """

    def __init__(self, quantized: Quantized, result_dtype: torch.dtype) -> None:
        super().__init__(quantized, result_dtype)
        self.dtype, self.levels = result_dtype, 63 if _onednn_saturates() else 127
        self.values = _onednn_packed(self.values)
        floats = self.gains, self.hadamard, self.outlier_weight
        self.gains, self.hadamard, self.outlier_weight = (part.to(result_dtype) for part in floats)

    def multiply(self, x: Tensor) -> Tensor:
        evened, zero = turned(x * self.gains, self.hadamard).float(), self.levels + 1
        # Raised first, so that rounding the scale cannot put a value past the last level.
        row_scales = (scales_of_rows(evened, self.levels) * (1 + torch.finfo(self.dtype).eps)).to(self.dtype)
        # Floats convert much faster to signed bytes, and the sum wraps around to the same value.
        unsigned = evened.div_(row_scales.float()).round_().to(torch.int8).view(torch.uint8).add_(zero)
        y = _onednn_product(unsigned, zero, self.values, self.scales, self.dtype).mul_(row_scales)
        return y.addmm_(x.index_select(1, self.outliers), self.outlier_weight)


def _onednn_packed(values: Tensor) -> Tensor:
    return torch.ops.onednn.qlinear_prepack(values, [512, values.shape[1]])


def _onednn_product(
    x: Tensor, zero: int, packed: Tensor, scales: Tensor, dtype: torch.dtype = torch.float32
) -> Tensor:
    weight_zeros = torch.zeros_like(scales, dtype=torch.int64)
    return torch.ops.onednn.qlinear_pointwise(
        x, 1.0, zero, packed, scales, weight_zeros, None, 1.0, 0, dtype, "none", [], ""
    )


@cache
def _onednn_saturates() -> bool:
    """Without VNNI, pairs of products are summed in 16 bits, which holds them only for 7-bit inputs."""
    size = 256
    x, values = torch.full((size, size), 255).byte(), torch.full((size, size), 127).char()
    return bool((_onednn_product(x, 128, _onednn_packed(values), torch.ones(size)) != size * 127**2).any())
