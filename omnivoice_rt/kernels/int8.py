"""A product of 8-bit integers, with the few input channels that would ruin it kept in float32.

    y = round((x g) H / a) @ values.T * a * scales + x[:, outliers] @ outlier_weight

`g` evens out the input channels, and is zero at the outliers. `H` turns each block of channels by a Hadamard
matrix, which spreads out the spikes that come and go by row. The weight is given the inverse of both.
`a` is one scale for each row of x. All else is fixed at load, so no row's result depends on another row.
"""

from __future__ import annotations

import math
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from omnivoice_rt.kernels.choices import Tile
from omnivoice_rt.kernels.launch import admit_next_kernel, await_inputs, block, constant, jit, launch, tl

OUTLIERS = 16
_OUTLIERS, _REST = constant(OUTLIERS), constant(3 * OUTLIERS)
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
    gains = (gains / gains.median()).bfloat16().float()  # So that they are the same in every type.
    outliers = torch.nn.functional.normalize(sample * gains, dim=1).abs().amax(0).topk(OUTLIERS).indices
    rest = torch.nn.functional.normalize((sample * gains).index_fill_(1, outliers, 0), dim=1)
    spiky = rest.abs().amax(1).mean() * math.sqrt(rest.shape[1]) > _SPIKY
    hadamard = _hadamard(math.gcd(_BLOCK, weight.shape[1]) if spiky else 1).to(weight.device)
    evened = turned((weight / gains).index_fill_(1, outliers, 0), hadamard)
    scales = scales_of_rows(evened, 127)
    values = evened.div_(scales).round_().to(torch.int8)
    kept = weight[:, outliers].T.contiguous()
    return Quantized(values, scales.flatten(), gains.index_fill(0, outliers, 0), hadamard, outliers, kept)


def _hadamard(size: int) -> Tensor:
    if size == 1:
        return torch.ones(1, 1)
    return torch.kron(torch.tensor([[1.0, 1], [1, -1]]) / math.sqrt(2), _hadamard(size // 2))


def turned(x: Tensor, hadamard: Tensor) -> Tensor:
    return x if len(hadamard) == 1 else (x.reshape(-1, len(hadamard)) @ hadamard).reshape(-1, x.shape[1])


def scales_of_rows(x: Tensor, levels: int) -> Tensor:
    return torch.maximum(x.amax(1, keepdim=True), -x.amin(1, keepdim=True)).clamp_min(_TINY) / levels


class Int8Weight:
    """Plain tensors, on any device. A subclass may hold `values` in another form, for its `_product`."""

    dtype = torch.float32
    levels = 127
    """A row of the input is rounded to whole numbers within plus or minus this."""

    def __init__(self, quantized: Quantized, result_dtype: torch.dtype) -> None:
        self.values, self.scales, self.gains, self.hadamard, self.outliers, self.outlier_weight = quantized
        self.result_dtype = result_dtype

    @cached_property
    def rest(self) -> Tensor:
        """For the kernels: the outlier channels in 16 bits, what rounding took from them, and the scales.

        The two parts give float32's precision on tensor cores. The scales keep their float32 bits.
        """
        high = self.outlier_weight.to(self.result_dtype)
        low, scales = (self.outlier_weight - high).to(high.dtype), self.scales.view(high.dtype)
        return torch.cat([torch.cat([high, low]).T.flatten(), scales])

    def multiply(self, x: Tensor) -> Tensor:
        evened = turned(x * self.gains, self.hadamard)
        row_scales = scales_of_rows(evened, self.levels)
        y = self._product(evened.div_(row_scales).round_()).mul_(row_scales)
        return y.addmm_(x.index_select(1, self.outliers), self.outlier_weight).to(self.result_dtype)

    def _product(self, whole: Tensor) -> Tensor:
        """whole @ values.T * scales, in float32. `whole` is spent."""
        if whole.is_cuda and not any(size % 8 for size in self.values.shape):
            # cuBLAS wants more than 16 rows, and has no kernel for some counts that are not multiples of 32.
            padded = torch.nn.functional.pad(whole.to(torch.int8), (0, 0, 0, -len(whole) % 32))
            return torch._int_mm(padded, self.values.T)[: len(whole)] * self.scales
        return (whole @ self.values.float().T).mul_(self.scales)


@jit
def _floats(pointer: tl.tensor) -> tl.tensor:
    return pointer.to(tl.pointer_type(tl.float32))


@jit
def round_rows_kernel(
    x: tl.tensor, gains: tl.tensor, outliers: tl.tensor, whole: tl.tensor, rest: tl.tensor,
    K: tl.constexpr, BLOCK: tl.constexpr, TURNS: tl.constexpr, OVERLAP: tl.constexpr,
) -> None:  # fmt: skip
    row, col, lane = tl.program_id(0), tl.arange(0, BLOCK), tl.arange(0, 2 * _OUTLIERS)
    gain, channel = tl.load(gains + col, col < K, other=0.0), tl.load(outliers + lane % _OUTLIERS)
    await_inputs(OVERLAP)
    admit_next_kernel(OVERLAP)
    evened = tl.load(x + row * K + col, col < K, other=0.0).to(tl.float32) * gain
    for turn in tl.static_range(TURNS):  # (a, b) -> (a + b, a - b) / sqrt(2), for each pair 2^turn apart
        pairs = evened.reshape(BLOCK >> (turn + 1), 2, 1 << turn)
        evened = (tl.sum(pairs, 1)[:, None, :] - 2 * tl.arange(0, 2)[None, :, None] * pairs).reshape(BLOCK)
        evened *= 0.7071067811865476
    # A maximum drops NaN, and a fault must show in the result.
    scale = tl.maximum(tl.max(tl.abs(evened)), 1e-20) / 127 + tl.sum(evened) * 0
    # Adding 1.5 * 2^23 rounds to a whole number.
    tl.store(whole + row * K + col, (evened / scale + 12582912.0) - 12582912.0, col < K)
    tl.store(rest + row * _REST + lane, tl.load(x + row * K + channel))
    tl.store(_floats(rest + row * _REST + 2 * _OUTLIERS), scale)


def round_rows(x: Tensor, weight: Int8Weight, tile: Tile) -> tuple[Tensor, Tensor]:
    """The kernels' 8-bit rows, and the rest of each: its outlier channels twice, then its float32 scale."""
    rows, depth = x.shape
    whole, rest = (
        torch.empty_like(x, dtype=torch.int8),
        x.new_empty((rows, 3 * OUTLIERS)),
    )
    sizes = {"K": depth, "BLOCK": block(depth), "TURNS": len(weight.hadamard).bit_length() - 1}
    inputs = x, weight.gains, weight.outliers
    launch(round_rows_kernel, (rows,), Tile(overlap=tile.overlap), *inputs, whole, rest, **sizes)
    return whole, rest


@jit
def scaled(
    sums: tl.tensor,
    x_rest: tl.tensor,
    weight_rest: tl.tensor,
    row: tl.tensor,
    col: tl.tensor,
    N: tl.constexpr,
) -> tl.tensor:
    """From a tile of integer sums to the product."""
    lane, x_rest = tl.arange(0, 2 * _OUTLIERS), x_rest + row[:, None] * _REST
    total = sums.to(tl.float32) * tl.load(_floats(x_rest + 2 * _OUTLIERS))
    total *= tl.load(_floats(weight_rest + 2 * _OUTLIERS * N) + col)[None, :]
    kept = tl.load(weight_rest + col[:, None] * (2 * _OUTLIERS) + lane[None, :])
    return tl.dot(tl.load(x_rest + lane[None, :]), kept.T, total, input_precision="ieee")
