"""Residual add and RMSNorm, folded into the products on either side of them.

A norm's gain is multiplied into the next weight at load, and its scale is one number a row:

    rms_norm(r) @ W.T = (r @ W.T) / sqrt(mean(r^2) + eps)

So the kernel that adds to the residual also writes it as an operand, with its sums of squares, and
the next product divides in its epilogue. No kernel waits for a whole row.
"""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor

from omnivoice_rt.kernels.launch import (
    admit_next_kernel,
    await_inputs,
    block,
    cdiv,
    constant,
    jit,
    launch,
    tile_for,
    tl,
    triton,
)
from omnivoice_rt.kernels.product import (
    Weight,
    launch_product,
    linear,
    partial_products,
    tile_origin,
    tile_product,
)
from omnivoice_rt.kernels.tiles import Tile

# The operand is the residual over this, so that fp16 holds outliers up to a million.
HEADROOM = constant(16.0)
_GROUP = 64
GROUP = constant(_GROUP)


class Residual(NamedTuple):
    """The residual stream. Only the kernels fill and read the last two fields."""

    exact: Tensor
    """float32 [rows, width]"""
    operand: Tensor = torch.empty(0)
    """exact / HEADROOM, in the weights' type"""
    squares: Tensor = torch.empty(0)
    """float32 [groups, rows]: the sum of squares over each GROUP of columns"""


def rms_norm(x: Tensor, eps: float) -> Tensor:
    """The twins' norm: over the last axis, in float32, with no gain."""
    return torch.nn.functional.rms_norm(x.float(), x.shape[-1:], eps=eps)


@jit
def load_squares(squares: tl.tensor, rows: tl.tensor, row: tl.tensor, WIDTH: tl.constexpr) -> tl.tensor:
    """Ask for these before a product's main loop, which then hides their latency."""
    GROUPS: tl.constexpr = (WIDTH + GROUP - 1) // GROUP
    group = tl.arange(0, triton.next_power_of_2(GROUPS))[None, :]
    return tl.load(squares + group * rows + row[:, None], (group < GROUPS) & (row[:, None] < rows), other=0.0)


@jit
def norm_scale(squares: tl.tensor, WIDTH: tl.constexpr, EPS: tl.constexpr) -> tl.tensor:
    """What turns a product of the operand into one of the normed residual: [rows, 1]."""
    return (tl.rsqrt(tl.sum(squares, 1) / WIDTH + EPS) * HEADROOM)[:, None]


@jit
def _store_residual(
    value: tl.tensor, exact: tl.tensor, operand: tl.tensor, squares: tl.tensor,
    rows: tl.tensor, row: tl.tensor, col0: tl.tensor, N: tl.constexpr,
) -> None:  # fmt: skip
    BN: tl.constexpr = value.shape[1]
    col = col0 + tl.arange(0, BN)[None, :]
    inside = (row < rows) & (col < N)
    tl.store(exact + row * N + col, value, inside)
    tl.store(operand + row * N + col, value * (1 / HEADROOM), inside)
    sums = tl.sum(tl.where(col < N, value * value, 0.0).reshape(value.shape[0], BN // GROUP, GROUP), 2)
    group = col0 // GROUP + tl.arange(0, BN // GROUP)[None, :]
    tl.store(squares + group * rows + row, sums, (row < rows) & (group * GROUP < N))


@jit
def add_product_kernel(
    x: tl.tensor, weight: tl.tensor, rows: tl.tensor,
    exact: tl.tensor, operand: tl.tensor, squares: tl.tensor,
    N: tl.constexpr, K: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr,
    TMA: tl.constexpr, OVERLAP: tl.constexpr,
) -> None:  # fmt: skip
    row0, col0 = tile_origin(N, BM, BN)
    row, col = row0 + tl.arange(0, BM)[:, None], col0 + tl.arange(0, BN)[None, :]
    await_inputs(OVERLAP)
    # A small tile has the registers to fetch its residual under the main loop.
    EARLY: tl.constexpr = BM * BN <= 8192
    if EARLY:
        before = tl.load(exact + row * N + col, (row < rows) & (col < N))
    total = tile_product(x, weight, rows, row0, col0, N, K, BM, BN, BK, TMA)
    admit_next_kernel(OVERLAP)
    if not EARLY:
        before = tl.load(exact + row * N + col, (row < rows) & (col < N))
    _store_residual(before + total, exact, operand, squares, rows, row, col0, N)


@jit
def add_partials_kernel(
    partials: tl.tensor, rows: tl.tensor, exact: tl.tensor, operand: tl.tensor, squares: tl.tensor,
    N: tl.constexpr, BN: tl.constexpr, SPLITS: tl.constexpr, OVERLAP: tl.constexpr,
) -> None:  # fmt: skip
    row, col = tl.program_id(0) + tl.arange(0, 1)[:, None], tl.arange(0, BN)[None, :]
    await_inputs(OVERLAP)
    admit_next_kernel(OVERLAP)
    value = tl.load(exact + row * N + col, col < N)
    for split in tl.static_range(SPLITS):
        value += tl.load(partials + (split * rows + row) * N + col, col < N)
    _store_residual(value, exact, operand, squares, rows, row, 0, N)


def add_partials(residual: Residual, partials: Tensor | None, tile: Tile) -> None:
    """Add float32 [splits, rows, width] to the residual, in place."""
    rows, width = residual.exact.shape
    sizes = {"N": width, "BN": max(block(width), _GROUP), "SPLITS": 0 if partials is None else len(partials)}
    launch(add_partials_kernel, (rows,), Tile(overlap=tile.overlap), partials, rows, *residual, **sizes)


def open_residual(x: Tensor, dtype: torch.dtype) -> Residual:
    """Start a stream from float32 rows, which the kernels will overwrite."""
    if not (tile := tile_for("rowwise")):
        return Residual(x)
    rows, width = x.shape
    residual = Residual(x, torch.empty_like(x, dtype=dtype), x.new_empty((cdiv(width, _GROUP), rows)))
    add_partials(residual, None, tile)
    return residual


def add_product(residual: Residual, x: Tensor, weight: Weight, op: str) -> Residual:
    """residual + x @ weight.T; `op` names its tile settings. The old residual is spent."""
    if not (tile := tile_for(op, x.shape[0])):
        return Residual(linear(x, weight).float().add_(residual.exact))
    if tile.splits > 1:
        add_partials(residual, partial_products(x, weight, tile), tile)
    else:
        launch_product(add_product_kernel, tile, x, weight, *residual)
    return residual
