"""Residual add and RMSNorm, folded into the products on either side of them.

A norm's gain is multiplied into the next weight at load, and its scale is one number a row:

    rms_norm(r) @ W.T = (r @ W.T) / sqrt(mean(r^2) + eps)

So the kernel that adds to the residual also writes it as an operand, with its sums of squares, and
the next product divides in its epilogue. No kernel waits for a whole row.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import torch
from torch import Tensor

from omnivoice_rt.kernels.cpu.norms import inverse_rms
from omnivoice_rt.kernels.launch import (
    admit_next_kernel,
    await_inputs,
    block,
    cdiv,
    constant,
    jit,
    launch,
    ordered_sum,
    runs_on_cpu,
    sum_of_squares,
    tile_for,
    tl,
    triton,
)
from omnivoice_rt.kernels.product import (
    Weight,
    launch_product,
    linear,
    own_tiles,
    prefetch_following,
    tile_origin,
    tile_product,
)

# The operand is the residual over this, so that fp16 holds outliers up to a million.
HEADROOM = constant(16.0)


class Residual(NamedTuple):
    """The residual stream. Only the kernels fill and read any field but the first."""

    exact: Tensor
    """float32 [rows, width]"""
    operand: Tensor = torch.empty(0)
    """exact / HEADROOM, in the weights' type"""
    squares: Tensor = torch.empty(0)
    """float32 [groups, rows]: the sum of squares over each group of columns"""
    live_rows: Tensor | None = None
    """One int32: the rows that are not padding."""


def rms_norm(x: Tensor, eps: float) -> Tensor:
    """The twins' norm: over the last axis, in float32, with no gain."""
    if runs_on_cpu(x):
        return x * inverse_rms(x.float(), eps)
    return torch.nn.functional.rms_norm(x.float(), x.shape[-1:], eps=eps)


@jit
def load_squares(squares: tl.tensor, rows: tl.tensor, row: tl.tensor, GROUPS: tl.constexpr) -> tl.tensor:
    """Ask for these before a product's main loop, which then hides their latency."""
    group = tl.arange(0, triton.next_power_of_2(GROUPS))[None, :]
    return tl.load(squares + group * rows + row[:, None], (group < GROUPS) & (row[:, None] < rows), other=0.0)


@jit
def norm_scale(squares: tl.tensor, WIDTH: tl.constexpr, EPS: tl.constexpr) -> tl.tensor:
    """What turns a product of the operand into one of the normed residual: [rows, 1]."""
    return (tl.rsqrt(ordered_sum(squares) / WIDTH + EPS) * HEADROOM)[:, None]


@jit
def _store_residual(
    value: tl.tensor, exact: tl.tensor, operand: tl.tensor, squares: tl.tensor,
    rows: tl.tensor, row: tl.tensor, col0: tl.tensor, N: tl.constexpr, GROUP: tl.constexpr,
) -> None:  # fmt: skip
    BM: tl.constexpr = value.shape[0]
    BN: tl.constexpr = value.shape[1]
    col = col0 + tl.arange(0, BN)[None, :]
    inside = (row < rows) & (col < N)
    tl.store(exact + row * N + col, value, inside)
    tl.store(operand + row * N + col, value * (1 / HEADROOM), inside)
    sums = sum_of_squares(tl.where(col < N, value, 0.0).reshape(BM * BN // GROUP, GROUP))
    group = col0 // GROUP + tl.arange(0, BN // GROUP)[None, :]
    tl.store(squares + group * rows + row, sums.reshape(BM, BN // GROUP), (row < rows) & (group * GROUP < N))


@jit
def _load_residual(
    exact: tl.tensor, rows: tl.tensor, row: tl.tensor, col0: tl.tensor, BN: tl.constexpr, N: tl.constexpr
) -> tl.tensor:
    col = col0 + tl.arange(0, BN)[None, :]
    return tl.load(exact + row * N + col, (row < rows) & (col < N))


@jit
def _add_in_parts(
    total: tl.tensor, exact: tl.tensor, operand: tl.tensor, squares: tl.tensor, rows: tl.tensor,
    row: tl.tensor, col0: tl.tensor, N: tl.constexpr, GROUP: tl.constexpr, PARTS: tl.constexpr,
) -> None:  # fmt: skip
    BN: tl.constexpr = total.shape[1]
    if PARTS == 1 or BN == GROUP:
        value = _load_residual(exact, rows, row, col0, BN, N) + total
        _store_residual(value, exact, operand, squares, rows, row, col0, N, GROUP)
    else:
        first, second = total.reshape(total.shape[0], 2, BN // 2).permute(0, 2, 1).split()
        _add_in_parts(first, exact, operand, squares, rows, row, col0, N, GROUP, PARTS // 2)
        _add_in_parts(second, exact, operand, squares, rows, row, col0 + BN // 2, N, GROUP, PARTS // 2)


@jit
def add_product_kernel(
    x: tl.tensor, weight: tl.tensor, x_rest: tl.tensor, weight_rest: tl.tensor, following: tl.tensor,
    rows: tl.tensor, exact: tl.tensor, operand: tl.tensor, squares: tl.tensor, live_rows: tl.tensor,
    T: tl.constexpr, GROUP: tl.constexpr, OVERLAP: tl.constexpr,
) -> None:  # fmt: skip
    # A small tile has the registers to fetch its residual under the main loop.
    EARLY: tl.constexpr = T.BM * T.BN <= 8192
    prefetch_following(following, T)
    covered, end, step = own_tiles(rows, live_rows, T)
    for tile in range(tl.program_id(0), end, step):
        row0, col0 = tile_origin(tile, covered, T)
        row = row0 + tl.arange(0, T.BM)[:, None]
        await_inputs(OVERLAP)
        if EARLY:
            before = _load_residual(exact, rows, row, col0, T.BN, T.N)
        total, _ = tile_product(x, weight, x_rest, weight_rest, rows, row0, col0, T)
        admit_next_kernel(OVERLAP)
        if EARLY:
            _store_residual(before + total, exact, operand, squares, rows, row, col0, T.N, GROUP)
        else:
            _add_in_parts(total, exact, operand, squares, rows, row, col0, T.N, GROUP, T.PARTS)


@jit
def open_residual_kernel(
    rows: tl.tensor, exact: tl.tensor, operand: tl.tensor, squares: tl.tensor,
    N: tl.constexpr, BN: tl.constexpr, GROUP: tl.constexpr, OVERLAP: tl.constexpr,
) -> None:  # fmt: skip
    row = tl.program_id(0) + tl.arange(0, 1)[:, None]
    await_inputs(OVERLAP)
    admit_next_kernel(OVERLAP)
    _store_residual(
        _load_residual(exact, rows, row, 0, BN, N), exact, operand, squares, rows, row, 0, N, GROUP
    )


def _group(rows: int) -> int:
    """No group may span two tiles. Its size changes no bit, since neighbours are added first."""
    return min(64, *(tile.n for op in ("out", "down") if (tile := tile_for(op, rows))))


def open_residual(x: Tensor, dtype: torch.dtype, live_rows: Tensor | None = None) -> Residual:
    """Start a stream from float32 rows, which the kernels will overwrite."""
    if not (tile := tile_for("rowwise")):
        return Residual(x)
    rows, width = x.shape
    group = _group(rows)
    parts = x, torch.empty_like(x, dtype=dtype), x.new_empty((cdiv(width, group), rows))
    launch(
        open_residual_kernel, (rows,), tile, rows, *parts, N=width, BN=max(block(width), group), GROUP=group
    )
    return Residual(*parts, live_rows)


def add_product(residual: Residual, x: Tensor, weight: Weight, op: str, following: Any = None) -> Residual:
    """residual + x @ weight.T; `op` names its tile settings. The old residual is spent."""
    if not (tile := tile_for(op, x.shape[0])):
        return Residual(linear(x, weight).float().add_(residual.exact))
    launch_product(add_product_kernel, tile, x, weight, *residual, following=following, GROUP=_group(len(x)))
    return residual
