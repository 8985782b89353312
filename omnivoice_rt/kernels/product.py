"""x @ weight.T into float32, and the main loop that the fused products share."""

from __future__ import annotations

from typing import Any, Protocol

import torch
from torch import Tensor

from omnivoice_rt.kernels.launch import (
    admit_next_kernel,
    await_inputs,
    block,
    cdiv,
    jit,
    launch,
    tile_for,
    tl,
)
from omnivoice_rt.kernels.tiles import Tile


class PreparedWeight(Protocol):
    """A weight rearranged once for a faster product."""

    @property
    def dtype(self) -> torch.dtype:
        """The type that it takes its input in."""

    def multiply(self, x: Tensor) -> Tensor: ...


Weight = Tensor | PreparedWeight


def linear(x: Tensor, weight: Weight) -> Tensor:
    """x @ weight.T, in the weight's type."""
    x = x.to(weight.dtype)
    return torch.nn.functional.linear(x, weight) if isinstance(weight, Tensor) else weight.multiply(x)


@jit
def tile_origin(N: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr) -> tuple[tl.tensor, tl.tensor]:
    """This program's first row and column. Columns go first, so that dead rows are launched last."""
    return tl.program_id(0) // tl.cdiv(N, BN) * BM, tl.program_id(0) % tl.cdiv(N, BN) * BN


@jit
def tile_product(
    x: tl.tensor, weight: tl.tensor, rows: tl.tensor, row0: tl.tensor, col0: tl.tensor,
    N: tl.constexpr, K: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr,
    TMA: tl.constexpr, SPLITS: tl.constexpr = 1, STACK: tl.constexpr = 1,
) -> tl.tensor:  # fmt: skip
    """One [BM, BN] tile. A STACK of 2 weights puts the same BN / 2 columns of each side by side."""
    STEPS: tl.constexpr = (K + BK * SPLITS - 1) // (BK * SPLITS)
    k0 = tl.program_id(1) * (STEPS * BK) if SPLITS > 1 else 0
    if not TMA:
        # Rows and columns past the end repeat the last one; whoever stores the tile drops them.
        row = tl.minimum(row0 + tl.arange(0, BM), rows - 1)
        lane = tl.arange(0, BN)
        col = tl.minimum(col0 // STACK + lane % (BN // STACK), N // STACK - 1)
        col += lane // (BN // STACK) * (N // STACK)
        depth = k0 + tl.arange(0, BK)
        x += row[:, None] * K + depth[None, :]
        weight += col[:, None] * K + depth[None, :]
    total = tl.zeros((BM, BN), tl.float32)
    for step in range(STEPS):
        if TMA:
            a = x.load([row0, k0 + step * BK])
            if STACK == 1:
                b = weight.load([col0, k0 + step * BK])
            else:
                b = weight.load([0, col0 // STACK, k0 + step * BK]).reshape(BN, BK)
        elif K % (BK * SPLITS) == 0:
            a = tl.load(x + step * BK)
            b = tl.load(weight + step * BK)
        else:
            inside = depth[None, :] + step * BK < K
            a = tl.load(x + step * BK, inside, other=0.0)
            b = tl.load(weight + step * BK, inside, other=0.0)
        total = tl.dot(a, b.T, total, input_precision="ieee")
    return total


def launch_product(kernel: Any, tile: Tile, x: Tensor, weight: Any, *args: Any, **constants: Any) -> None:
    """Run a kernel built on `tile_product`, whose first parameters are (x, weight, rows)."""
    rows, depth = x.shape
    columns = weight.numel() // depth
    step = block(depth, tile.k)
    operands: tuple[Any, Any] = x, weight
    if tile.tma:
        from triton.tools.tensor_descriptor import TensorDescriptor

        stack = weight.shape[:-2]
        operands = (
            TensorDescriptor.from_tensor(x, [tile.m, step]),
            TensorDescriptor.from_tensor(weight, [*stack, tile.n // stack.numel(), step]),
        )
    grid = (cdiv(rows, tile.m) * cdiv(columns, tile.n), tile.splits)
    sizes = {"N": columns, "K": depth, "BM": tile.m, "BN": tile.n, "BK": step, "TMA": tile.tma}
    launch(kernel, grid, tile, *operands, rows, *args, **sizes, **constants)


@jit
def product_kernel(
    x: tl.tensor, weight: tl.tensor, rows: tl.tensor, out: tl.tensor, live: tl.tensor,
    N: tl.constexpr, K: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr,
    TMA: tl.constexpr, SPLITS: tl.constexpr, OVERLAP: tl.constexpr,
) -> None:  # fmt: skip
    row0, col0 = tile_origin(N, BM, BN)
    await_inputs(OVERLAP)
    if live is not None:  # noqa: SIM102  (decided at compile time, unlike the inner test)
        if tl.load(live + row0) < 0:
            return
    total = tile_product(x, weight, rows, row0, col0, N, K, BM, BN, BK, TMA, SPLITS)
    admit_next_kernel(OVERLAP)
    row, col = row0 + tl.arange(0, BM)[:, None], col0 + tl.arange(0, BN)[None, :]
    tl.store(out + (tl.program_id(1) * rows + row) * N + col, total, (row < rows) & (col < N))


def partial_products(x: Tensor, weight: Any, tile: Tile, live: Tensor | None = None) -> Tensor:
    """[tile.splits, rows, columns], whose sum over the first axis is the product."""
    out = x.new_empty((tile.splits, x.shape[0], weight.shape[0]), dtype=torch.float32)
    launch_product(product_kernel, tile, x, weight, out, live, SPLITS=tile.splits)
    return out


def product(x: Tensor, weight: Weight, live: Tensor) -> Tensor:
    """x @ weight.T in float32. Rows from the first negative entry of `live` on may be left unwritten."""
    if tile := tile_for("head", x.shape[0]):
        return partial_products(x, weight, tile, live)[0]
    if isinstance(weight, Tensor):
        return linear(x.float(), weight.float())
    return linear(x, weight)
