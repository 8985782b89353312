"""x @ weight.T into float32, and the main loop that the fused products share.

A fused kernel is its epilogue around `tile_product`, which gives it a tile of the product however that is
made: from 16-bit or 8-bit operands, or by cuBLAS beforehand.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Protocol

import torch
from torch import Tensor

from omnivoice_rt.kernels.choices import Tile
from omnivoice_rt.kernels.int8 import Int8Weight, round_rows, scaled
from omnivoice_rt.kernels.launch import (
    admit_next_kernel,
    await_inputs,
    block,
    cdiv,
    jit,
    launch,
    prefetch,
    tile_for,
    tl,
)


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


@dataclass(frozen=True)
class Tiling:
    """What a product's kernel is compiled for. The switches are those of `Tile`."""

    N: int
    K: int
    BM: int
    BN: int
    BK: int
    TAIL: int
    """Further columns of a tile, beyond the power of two that one accumulator can hold."""
    STACK: int
    """With 2 matrices in the weight, a tile holds the same columns of each, side by side."""
    ROW_GROUP: int
    TMA: bool
    TMA_STORE: bool
    PARTS: int
    PERSISTENT: bool
    FOLLOWING: int
    """The bytes of the next weight to prefetch."""


@jit
def own_tiles(rows: tl.tensor, live_rows: tl.tensor, T: tl.constexpr) -> tuple[tl.tensor, ...]:
    """The rows to cover, and this program's range of tiles."""
    if T.PERSISTENT:
        if live_rows is not None:
            rows = tl.maximum(tl.load(live_rows), 1)  # Some program must wait for its inputs.
        return rows, tl.cdiv(rows, T.BM) * tl.cdiv(T.N, T.BN + T.TAIL), tl.num_programs(0)
    else:  # noqa: RET505  (Triton compiles whatever follows a return)
        return rows, tl.program_id(0) + 1, 1


@jit
def tile_origin(tile: tl.tensor, rows: tl.tensor, T: tl.constexpr) -> tuple[tl.tensor, tl.tensor]:
    """Its first row and column. A group of rows goes through all columns before the next one starts."""
    COLUMNS: tl.constexpr = (T.N + T.BN + T.TAIL - 1) // (T.BN + T.TAIL)
    first, place = tile // (T.ROW_GROUP * COLUMNS) * T.ROW_GROUP, tile % (T.ROW_GROUP * COLUMNS)
    size = 1 if T.ROW_GROUP == 1 else tl.minimum(tl.cdiv(rows, T.BM) - first, T.ROW_GROUP)
    return (first + place % size) * T.BM, place // size * (T.BN + T.TAIL)


@jit
def prefetch_following(following: tl.tensor, T: tl.constexpr) -> None:
    """Each program asks for its share of the 128-byte lines."""
    if T.FOLLOWING:
        for first in range(tl.program_id(0) * 256, T.FOLLOWING // 128, tl.num_programs(0) * 256):
            prefetch(following + tl.minimum(first + tl.arange(0, 256), T.FOLLOWING // 128 - 1) * 128)


@jit
def _columns(col0: tl.tensor, COUNT: tl.constexpr, T: tl.constexpr) -> tl.tensor:
    """Those past the end repeat the last one; whoever stores the tile drops them."""
    lane = tl.arange(0, COUNT)
    col = tl.minimum(col0 // T.STACK + lane % (COUNT // T.STACK), T.N // T.STACK - 1)
    return col + lane // (COUNT // T.STACK) * (T.N // T.STACK)


@jit
def _slice(pointers: tl.tensor, depth: tl.tensor, T: tl.constexpr) -> tl.tensor:
    if T.K % T.BK == 0:
        return tl.load(pointers)
    else:  # noqa: RET505
        return tl.load(pointers, depth[None, :] < T.K, other=0.0)


@jit
def tile_product(
    x: tl.tensor, weight: tl.tensor, x_rest: tl.tensor, weight_rest: tl.tensor,
    rows: tl.tensor, row0: tl.tensor, col0: tl.tensor, T: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor]:  # fmt: skip
    """One float32 [BM, BN] tile, and its tail if it has one. With no weight, x is the product already."""
    row, col = tl.minimum(row0 + tl.arange(0, T.BM), rows - 1), _columns(col0, T.BN, T)
    if weight is None:
        return _load_product(x, row, col0, T), 0
    else:  # noqa: RET505
        # Triton 3.6 takes only named constants in a shape.
        BM: tl.constexpr = T.BM
        BN: tl.constexpr = T.BN
        TAIL: tl.constexpr = T.TAIL
        SUMS: tl.constexpr = tl.float32 if x_rest is None else tl.int32
        depth, total, tail = tl.arange(0, T.BK), tl.zeros((BM, BN), SUMS), 0
        if T.TAIL:
            tail_col, tail = _columns(col0 + T.BN, T.TAIL, T), tl.zeros((BM, TAIL), SUMS)
            tail_weight = weight + tail_col[:, None] * T.K + depth[None, :]
        if not T.TMA:
            x += row[:, None] * T.K + depth[None, :]
            weight += col[:, None] * T.K + depth[None, :]
        for k in range(0, T.K, T.BK):
            if not T.TMA:
                a, b = _slice(x + k, depth + k, T), _slice(weight + k, depth + k, T)
            elif T.STACK == 1:
                a, b = x.load([row0, k]), weight.load([col0, k])
            else:
                a, b = x.load([row0, k]), weight.load([0, col0 // T.STACK, k]).reshape(T.BN, T.BK)
            total = tl.dot(a, b.T, total, input_precision="ieee", out_dtype=SUMS)
            if T.TAIL:
                tail = tl.dot(a, _slice(tail_weight + k, depth + k, T).T, tail, "ieee", out_dtype=SUMS)
        if x_rest is not None:
            total = scaled(total, x_rest, weight_rest, row, col, T.N)
            if T.TAIL:
                tail = scaled(tail, x_rest, weight_rest, row, tail_col, T.N)
        return total, tail


@jit
def _load_product(product: tl.tensor, row: tl.tensor, col0: tl.tensor, T: tl.constexpr) -> tl.tensor:
    """In two halves, so that a thread holds both the columns that RoPE or the gate will combine."""
    col = col0 // T.STACK + tl.arange(0, T.BN // 2)[None, :]
    apart: tl.constexpr = T.BN // 2 if T.STACK == 1 else T.N // 2
    first = tl.load(product + row[:, None] * T.N + col, col < T.N // T.STACK, other=0.0)
    second = tl.load(product + row[:, None] * T.N + col + apart, col + apart < T.N, other=0.0)
    return tl.join(first, second).permute(0, 2, 1).reshape(T.BM, T.BN)


@jit
def store_tile(
    out: tl.tensor, value: tl.tensor, rows: tl.tensor, row0: tl.tensor, col0: tl.tensor, T: tl.constexpr
) -> None:
    """Into [rows, N / STACK]."""
    if T.TMA_STORE:
        out.store([row0, col0], value.to(out.dtype))
    else:
        row, col = row0 + tl.arange(0, T.BM)[:, None], col0 + tl.arange(0, value.shape[1])[None, :]
        tl.store(out + row * (T.N // T.STACK) + col, value, (row < rows) & (col < T.N // T.STACK))


def matrix_of(weight: Any) -> Tensor:
    return weight.values if isinstance(weight, Int8Weight) else weight


def launch_product(
    kernel: Any, tile: Tile, x: Tensor, weight: Any, out: Tensor, *args: Any,
    stack: int = 1, following: Any = None, **constants: Any,
) -> None:  # fmt: skip
    """Run a kernel built on `tile_product`. `following` is the weight of the product after it."""
    (rows, depth), matrix = x.shape, matrix_of(weight).flatten(0, -2)
    width = 1 << (tile.n.bit_length() - 1)
    ahead = matrix_of(following).view(torch.uint8) if tile.prefetch and following is not None else None
    step = max(32 // matrix.element_size(), block(depth, tile.k))  # A tensor core takes 32 bytes of a row.
    tiling = Tiling(
        len(matrix), depth, tile.m, width, step, tile.n - width, stack,
        tile.group, tile.tma, tile.tma_store, tile.parts, bool(tile.programs),
        0 if ahead is None else ahead.numel(),
    )  # fmt: skip
    rests: tuple[Any, Any] = None, None
    if isinstance(weight, Int8Weight):
        x, x_rest = round_rows(x, weight, tile)
        rests = x_rest, weight.rest
    operands: tuple[Any, Any] = x, matrix
    if tile.cublas:
        operands = _library_product(x, matrix), None
    elif tile.tma:
        stacked = matrix.unflatten(0, (stack, -1)) if stack > 1 else matrix
        blocks = *stacked.shape[:-2], width // stack, tiling.BK
        operands = _descriptor(x, tile.m, tiling.BK), _descriptor(stacked, *blocks)
    target = _descriptor(out, tile.m, width // stack) if tile.tma_store else out
    tiles = cdiv(rows, tile.m) * cdiv(len(matrix), tile.n)
    programs = min(tiles, tile.programs or tiles)
    launch(kernel, (programs,), tile, *operands, *rests, ahead, rows, target, *args, T=tiling, **constants)


def _library_product(x: Tensor, matrix: Tensor) -> Tensor:
    if x.is_cuda and x.dtype != torch.float32:
        return torch.mm(x, matrix.T, out_dtype=torch.float32)
    return x.float() @ matrix.float().T


def _descriptor(tensor: Tensor, *blocks: int) -> Any:
    from triton.tools.tensor_descriptor import TensorDescriptor

    return TensorDescriptor.from_tensor(tensor, list(blocks))


@jit
def product_kernel(
    x: tl.tensor, weight: tl.tensor, x_rest: tl.tensor, weight_rest: tl.tensor, following: tl.tensor,
    rows: tl.tensor, out: tl.tensor, live: tl.tensor, T: tl.constexpr, OVERLAP: tl.constexpr,
) -> None:  # fmt: skip
    row0, col0 = tile_origin(tl.program_id(0), rows, T)
    await_inputs(OVERLAP)
    if tl.load(live + row0) < 0:
        return
    total, _ = tile_product(x, weight, x_rest, weight_rest, rows, row0, col0, T)
    admit_next_kernel(OVERLAP)
    store_tile(out, total, rows, row0, col0, T)


def product(x: Tensor, weight: Weight, live: Tensor) -> Tensor:
    """x @ weight.T in float32. Rows from the first negative entry of `live` on may be left unwritten."""
    if tile := tile_for("head", x.shape[0]):
        out = x.new_empty((x.shape[0], len(matrix_of(weight))), dtype=torch.float32)
        launch_product(product_kernel, tile, x, weight, out, live)
        return out
    if isinstance(weight, Tensor):
        return linear(x.float(), weight.float())
    return linear(x, weight)
