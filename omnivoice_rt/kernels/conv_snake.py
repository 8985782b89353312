"""A convolution over [time, channels], with its bias, the skip connection and the next Snake fused in."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor

from omnivoice_rt.kernels.cpu.filters import Filters
from omnivoice_rt.kernels.cpu.snake import snake_by_polynomial
from omnivoice_rt.kernels.launch import (
    admit_next_kernel,
    await_inputs,
    block,
    cdiv,
    jit,
    launch,
    runs_on_cpu,
    tile_for,
    tl,
)
from omnivoice_rt.kernels.sine import sin_cos


class Conv(NamedTuple):
    weight: Tensor | Filters
    """[out channels, taps, in channels], in the operands' type"""
    bias: Tensor
    padding: int
    dilation: int = 1
    alpha: Tensor | None = None
    """The Snake that follows, by out channel."""


class Length(NamedTuple):
    """The true length of a padded window: `frames` (one int32 on the device) times `rate` rows."""

    frames: Tensor
    rate: int

    def times(self, stride: int) -> Length:
        return Length(self.frames, self.rate * stride)


@jit
def conv_snake_kernel(
    x: tl.tensor, weight: tl.tensor, bias: tl.tensor, alpha: tl.tensor, skip: tl.tensor, frames: tl.tensor,
    summed: tl.tensor, activated: tl.tensor, rate: tl.tensor, padding: tl.tensor, dilation: tl.tensor,
    N: tl.constexpr, TAPS: tl.constexpr, K: tl.constexpr,
    BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, OVERLAP: tl.constexpr,
) -> None:  # fmt: skip
    row0, col0 = tl.program_id(0) // tl.cdiv(N, BN) * BM, tl.program_id(0) % tl.cdiv(N, BN) * BN
    length = tl.load(frames) * rate
    out_length = length + 2 * padding - dilation * (TAPS - 1)
    await_inputs(OVERLAP)
    if row0 >= out_length:
        return
    row, col = row0 + tl.arange(0, BM)[:, None], col0 + tl.arange(0, BN)[None, :]
    STEPS: tl.constexpr = (K + BK - 1) // BK
    total = tl.zeros((BM, BN), tl.float32)
    for step in range(TAPS * STEPS):
        tap, channel = step // STEPS, step % STEPS * BK + tl.arange(0, BK)
        source = row + tap * dilation - padding
        inside = (source >= 0) & (source < length) & (channel[None, :] < K)
        a = tl.load(x + source * K + channel[None, :], inside, other=0.0)
        b = tl.load(
            weight + (col * TAPS + tap) * K + channel[:, None], (col < N) & (channel[:, None] < K), other=0.0
        )
        total = tl.dot(a, b, total, input_precision="ieee")
    admit_next_kernel(OVERLAP)
    total += tl.load(bias + col, col < N)
    cell, inside = row * N + col, (row < out_length) & (col < N)
    if skip is not None:
        total += tl.load(skip + cell, inside)
    if summed is not None:
        tl.store(summed + cell, total, inside)
    if alpha is not None:
        frequency = tl.load(alpha + col, col < N, other=1.0)
        wave, _ = sin_cos(frequency * total)
        total += wave * wave * (1 / (frequency + 1e-9))
    tl.store(activated + cell, total, inside)


def snake(x: Tensor, alpha: Tensor) -> Tensor:
    """x + sin(alpha x)^2 / (alpha + 1e-9), in float32: some trained alphas' reciprocals overflow fp16."""
    if runs_on_cpu(x):
        return snake_by_polynomial(x, alpha)
    wave = (alpha * x).sin_()
    return torch.addcmul(x, wave.mul_(wave), (alpha + 1e-9).reciprocal())


def _convolve(x: Tensor, conv: Conv) -> Tensor:
    if not isinstance(conv.weight, Tensor):
        return conv.weight.convolve(x, conv.bias, conv.padding, conv.dilation)
    # As a 1 x time image, [time, channels] is the channels-last layout that oneDNN and cuDNN are fastest on.
    image, kernel = x[None, None].permute(0, 3, 1, 2), conv.weight[:, None].permute(0, 3, 1, 2)
    y = torch.conv2d(image, kernel, padding=(0, conv.padding), dilation=(1, conv.dilation))
    return y.squeeze((0, 2)).T.float().add_(conv.bias)  # Not indexed: that exports as a scatter.


def conv_snake(
    x: Tensor, conv: Conv, length: Length | None, skip: Tensor | None = None, keep_sum: bool = False
) -> tuple[Tensor, Tensor | None]:
    """With y = conv(x) + skip in float32: snake(y) as the next operand, and y itself if it is to be kept.

    Without an alpha the first result is y. Rows of x past `length` count as zeros, whatever they hold,
    and the results' rows past it are undefined. The kernel needs a length, and spends `skip`.
    """
    if tile := tile_for("conv", x.shape[1]):
        assert length is not None
        assert isinstance(conv.weight, Tensor)
        channels, taps, in_channels = conv.weight.shape
        shape = x.shape[0] + 2 * conv.padding - conv.dilation * (taps - 1), channels
        activated = x.new_empty(shape, dtype=torch.float32 if conv.alpha is None else x.dtype)
        summed = None
        if keep_sum:
            summed = x.new_empty(shape, dtype=torch.float32) if skip is None else skip
        columns = block(channels, tile.n)
        launch(
            conv_snake_kernel, (cdiv(shape[0], tile.m) * cdiv(channels, columns),), tile,
            x, conv.weight, conv.bias, conv.alpha, skip, length.frames, summed, activated,
            length.rate, conv.padding, conv.dilation,
            N=channels, TAPS=taps, K=in_channels, BM=tile.m, BN=columns, BK=block(in_channels, tile.k),
        )  # fmt: skip
        return activated, summed

    if length is not None:
        x = torch.where(
            torch.arange(x.shape[0], device=x.device)[:, None] < length.frames * length.rate, x, 0
        )
    y = _convolve(x, conv)
    if skip is not None:
        y = y.add_(skip)
    return (y if conv.alpha is None else snake(y, conv.alpha).to(x.dtype)), (y if keep_sum else None)
