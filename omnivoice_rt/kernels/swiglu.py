"""silu(n @ gate.T) * (n @ up.T) for the normed residual n, as one product."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor

from omnivoice_rt.kernels.launch import admit_next_kernel, await_inputs, jit, tile_for, tl
from omnivoice_rt.kernels.product import Weight, launch_product, linear, tile_origin, tile_product
from omnivoice_rt.kernels.residual_norm import Residual, load_squares, norm_scale, rms_norm


@jit
def swiglu_kernel(
    x: tl.tensor, weight: tl.tensor, rows: tl.tensor, squares: tl.tensor, out: tl.tensor,
    N: tl.constexpr, K: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, TMA: tl.constexpr,
    EPS: tl.constexpr, OVERLAP: tl.constexpr,
) -> None:  # fmt: skip
    row0, col0 = tile_origin(N, BM, BN)
    row, col = row0 + tl.arange(0, BM), col0 // 2 + tl.arange(0, BN // 2)[None, :]
    await_inputs(OVERLAP)
    row_squares = load_squares(squares, rows, row, K)
    total = tile_product(x, weight, rows, row0, col0, N, K, BM, BN, BK, TMA, STACK=2)
    admit_next_kernel(OVERLAP)
    gate, up = (total * norm_scale(row_squares, K, EPS)).reshape(BM, 2, BN // 2).permute(0, 2, 1).split()
    hidden = gate * tl.sigmoid(gate) * up
    tl.store(out + row[:, None] * (N // 2) + col, hidden, (row[:, None] < rows) & (col < N // 2))


def swiglu(residual: Residual, gate_up: Tensor | Sequence[Weight], eps: float) -> Tensor:
    """`gate_up` is a pair of weights; the kernel needs them as one [2, hidden, width] tensor."""
    rows = residual.exact.shape[0]
    if not (tile := tile_for("swiglu", rows)):
        gate, up = gate_up
        normed = rms_norm(residual.exact, eps).to(gate.dtype)
        return torch.nn.functional.silu(linear(normed, gate), inplace=True).mul_(linear(normed, up))

    assert isinstance(gate_up, Tensor)
    out = residual.operand.new_empty((rows, gate_up.shape[1]))
    launch_product(swiglu_kernel, tile, residual.operand, gate_up, residual.squares, out, EPS=eps)
    return out
