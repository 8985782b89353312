"""Q, K and V of the normed residual, with the per-head norm and RoPE in the product's epilogue."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from omnivoice_rt.kernels.cpu.norms import norm_and_rotate_in_place
from omnivoice_rt.kernels.launch import (
    admit_next_kernel,
    await_inputs,
    jit,
    prefetch,
    runs_on_cpu,
    sum_of_squares,
    tile_for,
    tl,
)
from omnivoice_rt.kernels.product import (
    Weight,
    launch_product,
    linear,
    matrix_of,
    own_tiles,
    prefetch_following,
    store_tile,
    tile_origin,
    tile_product,
)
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
    x: tl.tensor, weight: tl.tensor, x_rest: tl.tensor, weight_rest: tl.tensor, following: tl.tensor,
    rows: tl.tensor, out: tl.tensor, squares: tl.tensor, live_rows: tl.tensor,
    gain: tl.tensor, positions: tl.tensor, frequencies: tl.tensor,
    T: tl.constexpr, GROUPS: tl.constexpr, QK_WIDTH: tl.constexpr, D: tl.constexpr, EPS: tl.constexpr,
    OVERLAP: tl.constexpr,
) -> None:  # fmt: skip
    BM: tl.constexpr = T.BM
    BN: tl.constexpr = T.BN
    prefetch_following(following, T)
    covered, end, step = own_tiles(rows, live_rows, T)
    for tile in range(tl.program_id(0), end, step):
        row0, col0 = tile_origin(tile, covered, T)
        row, col = row0 + tl.arange(0, BM), col0 + tl.arange(0, BN)
        prefetch(gain + tl.minimum(col, QK_WIDTH - 1))
        prefetch(frequencies + tl.arange(0, D // 2))
        position = tl.load(positions + row, row < rows, other=0).to(tl.float32)[:, None, None]
        await_inputs(OVERLAP)
        row_squares = load_squares(squares, rows, row, GROUPS)
        total, _ = tile_product(x, weight, x_rest, weight_rest, rows, row0, col0, T)
        admit_next_kernel(OVERLAP)
        total *= norm_scale(row_squares, T.K, EPS)
        if col0 < QK_WIDTH:
            heads = total.reshape(BM * BN // D, D)
            heads *= tl.rsqrt(sum_of_squares(heads, FAR_FIRST=True) / D + EPS)[:, None]
            total = heads.reshape(BM, BN) * tl.load(gain + col)[None, :]
            low, high = total.reshape(BM, BN // D, 2, D // 2).permute(0, 1, 3, 2).split()
            sin, cos = sin_cos(position * tl.load(frequencies + tl.arange(0, D // 2))[None, None, :])
            turned = tl.join(tl.fma(low, cos, -high * sin), tl.fma(high, cos, low * sin))
            total = turned.permute(0, 1, 3, 2).reshape(BM, BN)
        store_tile(out, total, rows, row0, col0, T)


def _norm_and_rotate(qkv: Tensor, gain: Tensor, rotation: Rotation, eps: float) -> Tensor:
    """`qkv` is spent."""
    qk, values = qkv[:, : len(gain)], qkv[:, len(gain) :]
    if runs_on_cpu(qkv):
        norm_and_rotate_in_place(qk, gain, *rotation.cos_sin, eps)
        return qkv
    return torch.cat([rotation.apply(rms_norm(qk, eps).mul_(gain)).to(qkv.dtype), values], dim=1)


def qk_norm_rope(
    residual: Residual, weight: Weight, gain: Tensor, rotation: Rotation, eps: float, following: Any = None
) -> Tensor:
    """[rows, Q | K | V heads, head_dim]. `gain` is [Q | K heads, head_dim], in float32."""
    rows, (normed_heads, head_dim) = residual.exact.shape[0], gain.shape
    if not (tile := tile_for("qkv", rows)):
        qkv = linear(rms_norm(residual.exact, eps), weight).unflatten(1, (-1, head_dim))
        return _norm_and_rotate(qkv, gain, rotation, eps)

    heads = len(matrix_of(weight)) // head_dim
    out = residual.operand.new_empty((rows, heads * head_dim))
    # A tile holds whole heads, and never both K and V.
    tile = tile._replace(n=head_dim * math.gcd(max(1, tile.n // head_dim), normed_heads, heads))
    launch_product(
        qk_norm_rope_kernel, tile, residual.operand, weight, out,
        residual.squares, residual.live_rows, gain, rotation.positions, rotation.frequencies,
        following=following, GROUPS=len(residual.squares), QK_WIDTH=gain.numel(), D=head_dim, EPS=eps,
    )  # fmt: skip
    return out.view(rows, heads, head_dim)
