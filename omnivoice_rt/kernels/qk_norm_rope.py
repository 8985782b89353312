"""Q, K and V of the normed residual, with the per-head norm and RoPE in the product's epilogue."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from omnivoice_rt.kernels.launch import (
    admit_next_kernel,
    await_inputs,
    jit,
    prefetch,
    runs_on_cpu,
    tile_for,
    tl,
)
from omnivoice_rt.kernels.product import Weight, launch_product, linear, tile_origin, tile_product
from omnivoice_rt.kernels.residual_norm import Residual, load_squares, norm_scale, rms_norm
from omnivoice_rt.kernels.sine import sin_cos


@dataclass
class Rotation:
    """RoPE's angles for one pass: position times frequency, in float32."""

    positions: Tensor
    frequencies: Tensor

    @cached_property
    def cos_sin(self) -> tuple[Tensor, Tensor]:
        angles = self.positions[:, None].float() * self.frequencies
        return angles.cos(), angles.sin()

    def apply(self, x: Tensor) -> Tensor:
        """Rotate-half on [rows, heads, head_dim]."""
        cos, sin = (table[:, None] for table in self.cos_sin)
        low, high = x.chunk(2, dim=-1)
        return torch.cat([(low * cos).addcmul_(high, sin, value=-1), (high * cos).addcmul_(low, sin)], dim=-1)


@jit
def qk_norm_rope_kernel(
    x: tl.tensor, weight: tl.tensor, rows: tl.tensor, squares: tl.tensor, gain: tl.tensor,
    positions: tl.tensor, frequencies: tl.tensor, out: tl.tensor,
    N: tl.constexpr, K: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, TMA: tl.constexpr,
    QK_WIDTH: tl.constexpr, D: tl.constexpr, EPS: tl.constexpr, OVERLAP: tl.constexpr,
) -> None:  # fmt: skip
    row0, col0 = tile_origin(N, BM, BN)
    row, col = row0 + tl.arange(0, BM), col0 + tl.arange(0, BN)
    prefetch(gain + tl.minimum(col, QK_WIDTH - 1))
    prefetch(frequencies + tl.arange(0, D // 2))
    position = tl.load(positions + row, row < rows, other=0).to(tl.float32)[:, None, None]
    await_inputs(OVERLAP)
    row_squares = load_squares(squares, rows, row, K)
    total = tile_product(x, weight, rows, row0, col0, N, K, BM, BN, BK, TMA)
    admit_next_kernel(OVERLAP)
    total *= norm_scale(row_squares, K, EPS)
    if col0 < QK_WIDTH:
        heads = total.reshape(BM, BN // D, D)
        heads *= tl.rsqrt(tl.sum(heads * heads, 2) / D + EPS)[:, :, None]
        total = heads.reshape(BM, BN) * tl.load(gain + col)[None, :]
        low, high = total.reshape(BM, BN // D, 2, D // 2).permute(0, 1, 3, 2).split()
        sin, cos = sin_cos(position * tl.load(frequencies + tl.arange(0, D // 2))[None, None, :])
        total = tl.join(low * cos - high * sin, high * cos + low * sin).permute(0, 1, 3, 2).reshape(BM, BN)
    tl.store(out + row[:, None] * N + col[None, :], total, row[:, None] < rows)


def _norm_and_rotate(qkv: Tensor, gain: Tensor, rotation: Rotation, eps: float) -> Tensor:
    """`qkv` is spent."""

    def rotated(heads: Tensor, gains: Tensor) -> Tensor:
        return rotation.apply(rms_norm(heads, eps).mul_(gains)).to(qkv.dtype)

    qk, values = qkv[:, : len(gain)], qkv[:, len(gain) :]
    if not runs_on_cpu(qkv):
        return torch.cat([rotated(qk, gain), values], dim=1)
    # A few heads at a time stay in cache. All at once, the temporaries would be most of a pass's memory.
    for heads, gains in zip(qk.split(4, dim=1), gain.split(4), strict=True):
        heads.copy_(rotated(heads, gains))
    return qkv


def qk_norm_rope(residual: Residual, weight: Weight, gain: Tensor, rotation: Rotation, eps: float) -> Tensor:
    """[rows, Q | K | V heads, head_dim]. `gain` is [Q | K heads, head_dim], in float32."""
    rows, (normed_heads, head_dim) = residual.exact.shape[0], gain.shape
    if not (tile := tile_for("qkv", rows)):
        qkv = linear(rms_norm(residual.exact, eps), weight).unflatten(1, (-1, head_dim))
        return _norm_and_rotate(qkv, gain, rotation, eps)

    assert isinstance(weight, Tensor)
    heads = weight.shape[0] // head_dim
    out = residual.operand.new_empty((rows, heads, head_dim))
    # A tile holds whole heads, and never both K and V.
    tile = tile._replace(n=head_dim * math.gcd(max(1, tile.n // head_dim), normed_heads, heads))
    inputs = residual.squares, gain, rotation.positions, rotation.frequencies
    launch_product(
        qk_norm_rope_kernel,
        tile,
        residual.operand,
        weight,
        *inputs,
        out,
        QK_WIDTH=gain.numel(),
        D=head_dim,
        EPS=eps,
    )
    return out
