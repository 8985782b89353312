"""silu(n @ gate.T) * (n @ up.T) for the normed residual n, as one product."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from omnivoice_rt.kernels.launch import admit_next_kernel, await_inputs, jit, tile_for, tl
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


@jit
def _gated(total: tl.tensor) -> tl.tensor:
    gate, up = total.reshape(total.shape[0], 2, total.shape[1] // 2).permute(0, 2, 1).split()
    return gate * tl.sigmoid(gate) * up


@jit
def swiglu_kernel(
    x: tl.tensor, weight: tl.tensor, x_rest: tl.tensor, weight_rest: tl.tensor, following: tl.tensor,
    rows: tl.tensor, out: tl.tensor, squares: tl.tensor, live_rows: tl.tensor,
    T: tl.constexpr, GROUPS: tl.constexpr, EPS: tl.constexpr, OVERLAP: tl.constexpr,
) -> None:  # fmt: skip
    prefetch_following(following, T)
    covered, end, step = own_tiles(rows, live_rows, T)
    for tile in range(tl.program_id(0), end, step):
        row0, col0 = tile_origin(tile, covered, T)
        await_inputs(OVERLAP)
        row_squares = load_squares(squares, rows, row0 + tl.arange(0, T.BM), GROUPS)
        total, tail = tile_product(x, weight, x_rest, weight_rest, rows, row0, col0, T)
        admit_next_kernel(OVERLAP)
        scale = norm_scale(row_squares, T.K, EPS)
        store_tile(out, _gated(total * scale), rows, row0, col0 // 2, T)
        if T.TAIL:
            store_tile(out, _gated(tail * scale), rows, row0, (col0 + T.BN) // 2, T)


def swiglu(
    residual: Residual, gate_up: Weight | Sequence[Weight], eps: float, following: Any = None
) -> Tensor:
    """`gate_up` is a pair of weights, or one with gate's outputs and then up's, as the kernel needs."""
    rows = residual.exact.shape[0]
    if tile := tile_for("swiglu", rows):
        out = residual.operand.new_empty((rows, matrix_of(gate_up).shape[:-1].numel() // 2))
        inputs = residual.squares, residual.live_rows
        launch_product(
            swiglu_kernel,
            tile,
            residual.operand,
            gate_up,
            out,
            *inputs,
            stack=2,
            following=following,
            GROUPS=len(residual.squares),
            EPS=eps,
        )
        return out

    normed = rms_norm(residual.exact, eps)
    if isinstance(gate_up, Tensor | Sequence):
        normed = normed.to(gate_up[0].dtype)
        gate, up = (linear(normed, weight) for weight in gate_up)
        return torch.nn.functional.silu(gate, inplace=True).mul_(up)
    gate, up = linear(normed, gate_up).chunk(2, dim=1)
    return torch.nn.functional.silu(gate).mul_(up)
