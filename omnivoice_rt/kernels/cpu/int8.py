"""A CPU's integer products."""

from __future__ import annotations

from functools import cache

import torch
from torch import Tensor

from omnivoice_rt.kernels.cpu.weights import OneDnnWeight, onednn_linear
from omnivoice_rt.kernels.int8 import Int8Weight, Quantized


class OneDnnInt8Weight(Int8Weight):
    """For x86, where `values` is in oneDNN's layout and only unsigned inputs are fast."""

    def __init__(self, quantized: Quantized, result_dtype: torch.dtype) -> None:
        super().__init__(quantized, result_dtype)
        self.levels = 63 if _onednn_saturates() else 127
        self.values = _onednn_packed(self.values)
        self.outlier_weight = OneDnnWeight(self.outlier_weight.T.contiguous()).packed

    def _turned(self, x: Tensor) -> Tensor:
        size = len(self.hadamard)
        return x if size == 1 else onednn_linear(x.view(-1, size), self.hadamard).view(x.shape)

    def _with_outliers(self, y: Tensor, channels: Tensor) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise.binary(channels, y, self.outlier_weight, None, "add")

    def _product(self, whole: Tensor) -> Tensor:
        zero = self.levels + 1
        # Floats convert much faster to signed bytes, and the sum wraps around to the same value.
        unsigned = whole.to(torch.int8).view(torch.uint8).add_(zero)
        return _onednn_product(unsigned, zero, self.values, self.scales)


def _onednn_packed(values: Tensor) -> Tensor:
    return torch.ops.onednn.qlinear_prepack(values, [512, values.shape[1]])


def _onednn_product(x: Tensor, zero: int, packed: Tensor, scales: Tensor) -> Tensor:
    weight_zeros = torch.zeros_like(scales, dtype=torch.int64)
    return torch.ops.onednn.qlinear_pointwise(
        x, 1.0, zero, packed, scales, weight_zeros, None, 1.0, 0, torch.float32, "none", [], ""
    )


@cache
def _onednn_saturates() -> bool:
    """Without VNNI, pairs of products are summed in 16 bits, which holds them only for 7-bit inputs."""
    size = 256
    x, values = torch.full((size, size), 255).byte(), torch.full((size, size), 127).char()
    return bool((_onednn_product(x, 128, _onednn_packed(values), torch.ones(size)) != size * 127**2).any())
