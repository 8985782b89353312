"""A product of 8-bit integers, with the few input channels that would ruin it kept in float32.

    y = round((x g) H / a) @ values.T * a * scales + x[:, outliers] @ outlier_weight

`g` evens out the input channels, and is zero at the outliers. `H` turns each block of channels by a Hadamard
matrix, which spreads out the spikes that come and go by row. The weight is given the inverse of both.
`a` is one scale for each row of x. All else is fixed at load, so no row's result depends on another row.
"""

from __future__ import annotations

import math
from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor

OUTLIERS = 16
_BLOCK = 32
# A row's peak over its root mean square. Normal values give under 4, and gain nothing from being turned.
_SPIKY = 6.0
_TINY = 1e-20


class Quantized(NamedTuple):
    values: Tensor
    """int8 [outputs, inputs]"""
    scales: Tensor
    """float32 [outputs]"""
    gains: Tensor
    """float32 [inputs]"""
    hadamard: Tensor
    """float32 [block, block], orthonormal; a block of 1 turns nothing"""
    outliers: Tensor
    """int64 [OUTLIERS]"""
    outlier_weight: Tensor
    """float32 [OUTLIERS, outputs]"""


def quantize(weight: Tensor, sample: Tensor) -> Quantized:
    """`weight` is float32 [outputs, inputs], and `sample` some rows of its input."""

    def sizes(x: Tensor, least: float) -> Tensor:
        norms = torch.linalg.vector_norm(x, dim=0)
        return norms.clamp_min(least * norms.median() + _TINY)

    sample = torch.nn.functional.normalize(sample, dim=1)
    # Input and weight share each channel's size equally. One that is quiet in the sample may be loud in use,
    # so it counts as typical.
    gains = (sizes(weight, least=1e-6) / sizes(sample, least=1)).sqrt()
    gains /= gains.median()
    outliers = torch.nn.functional.normalize(sample * gains, dim=1).abs().amax(0).topk(OUTLIERS).indices
    rest = torch.nn.functional.normalize((sample * gains).index_fill_(1, outliers, 0), dim=1)
    spiky = rest.abs().amax(1).mean() * math.sqrt(rest.shape[1]) > _SPIKY
    hadamard = _hadamard(math.gcd(_BLOCK, weight.shape[1]) if spiky else 1).to(weight.device)
    evened = _turned((weight / gains).index_fill_(1, outliers, 0), hadamard)
    scales = _row_scales(evened, 127)
    values = evened.div_(scales).round_().to(torch.int8)
    kept = weight[:, outliers].T.contiguous()
    return Quantized(values, scales.flatten(), gains.index_fill(0, outliers, 0), hadamard, outliers, kept)


def _hadamard(size: int) -> Tensor:
    if size == 1:
        return torch.ones(1, 1)
    return torch.kron(torch.tensor([[1.0, 1], [1, -1]]) / math.sqrt(2), _hadamard(size // 2))


def _turned(x: Tensor, hadamard: Tensor) -> Tensor:
    return x if len(hadamard) == 1 else (x.reshape(-1, len(hadamard)) @ hadamard).reshape(-1, x.shape[1])


def _row_scales(x: Tensor, levels: int) -> Tensor:
    return torch.maximum(x.amax(1, keepdim=True), -x.amin(1, keepdim=True)).clamp_min(_TINY) / levels


class Int8Weight:
    """Plain tensors, on any device. A subclass may hold `values` in another form, for its `_product`."""

    dtype = torch.float32
    levels = 127
    """A row of the input is rounded to whole numbers within plus or minus this."""

    def __init__(self, quantized: Quantized, result_dtype: torch.dtype) -> None:
        self.values, self.scales, self.gains, self.hadamard, self.outliers, self.outlier_weight = quantized
        self.result_dtype = result_dtype

    def multiply(self, x: Tensor) -> Tensor:
        evened = _turned(x * self.gains, self.hadamard)
        row_scales = _row_scales(evened, self.levels)
        y = self._product(evened.div_(row_scales).round_()).mul_(row_scales)
        return y.addmm_(x.index_select(1, self.outliers), self.outlier_weight).to(self.result_dtype)

    def _product(self, whole: Tensor) -> Tensor:
        """whole @ values.T * scales, in float32. `whole` is spent."""
        if whole.is_cuda and not any(size % 8 for size in self.values.shape):
            # cuBLAS wants more than 16 rows, and has no kernel for some counts that are not multiples of 32.
            padded = torch.nn.functional.pad(whole.to(torch.int8), (0, 0, 0, -len(whole) % 32))
            return torch._int_mm(padded, self.values.T)[: len(whole)] * self.scales
        return (whole @ self.values.float().T).mul_(self.scales)


class OneDnnInt8Weight(Int8Weight):
    """For x86, where `values` is in oneDNN's layout and only unsigned inputs are fast."""

    def __init__(self, quantized: Quantized, result_dtype: torch.dtype) -> None:
        super().__init__(quantized, result_dtype)
        self.levels = 63 if _onednn_saturates() else 127
        self.values = _onednn_packed(self.values)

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
