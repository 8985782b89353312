"""Choosing between a kernel and its twin, and launching the kernel.

Ops run their twins unless the caller is inside `use_triton`. Importing an op never needs Triton.
"""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from typing import Any

import torch

from omnivoice_rt.kernels.choices import Choices, Tile

triton: Any = None
tl: Any = None
# It takes 70 MB, so it is left out where it has nothing to run on.
if torch.cuda.device_count() or "TRITON_INTERPRET" in os.environ:
    with contextlib.suppress(ImportError):
        import triton  # type: ignore[no-redef]
        import triton.language as tl  # type: ignore[no-redef]

HAS_TRITON = triton is not None and tuple(map(int, triton.__version__.split(".")[:2])) >= (3, 6)

_tiles: ContextVar[Choices | None] = ContextVar("tiles", default=None)
_compiling: ContextVar[set[Any] | None] = ContextVar("compiling", default=None)


def jit(function: Any) -> Any:
    """`triton.jit`, except that integer arguments never cause a new compile."""
    return (
        triton.jit(function, do_not_specialize=["rows", "rate", "padding", "dilation"])
        if HAS_TRITON
        else function
    )


def constant(value: Any) -> Any:
    """A module-level value that kernels may read."""
    return tl.constexpr(value) if HAS_TRITON else value


INTERPRETED = constant(os.environ.get("TRITON_INTERPRET") == "1")


@contextlib.contextmanager
def use_triton(tiles: Choices | None) -> Iterator[None]:
    """On this thread, run the kernels with these tile settings; with `None`, run the twins."""
    token = _tiles.set(tiles)
    try:
        yield
    finally:
        _tiles.reset(token)


def tile_for(op: str, rows: int = 0) -> Tile | None:
    """The settings for `op` over this many rows, or `None` where the twin is to run."""
    tiles = _tiles.get()
    return None if tiles is None else tiles.pick(op, rows)


def runs_on_cpu(x: torch.Tensor) -> bool:
    """Whether a twin may take a way that suits only a CPU. A graph is traced on one, but runs anywhere."""
    return x.is_cpu and not torch.compiler.is_exporting()


@contextlib.contextmanager
def compile_only() -> Iterator[None]:
    """Launch nothing: compile what would have been launched, on all cores."""
    token = _compiling.set(set())
    try:
        with ThreadPoolExecutor(min(16, os.cpu_count() or 1)) as pool, triton.AsyncCompileMode(pool):
            yield
    finally:
        _compiling.reset(token)


def launch(kernel: Any, grid: tuple[int, ...], tile: Tile, *args: Any, **constants: Any) -> None:
    """Run `kernel`, whose last parameter is `OVERLAP`."""
    if (seen := _compiling.get()) is not None:
        # Triton would notice a repeat too, but only after hashing it at length.
        variant = kernel.__name__, tile, *constants.values(), *(getattr(arg, "dtype", None) for arg in args)
        if variant in seen:
            return
        seen.add(variant)
    options = {"num_warps": tile.warps, "num_stages": tile.stages, "launch_pdl": bool(tile.overlap)}
    options["enable_fp_fusion"] = True  # Triton 3.10 no longer fuses a multiply and an add by default.
    kernel.run(*args, grid=grid, warmup=seen is not None, OVERLAP=tile.overlap, **constants, **options)


def cdiv(size: int, step: int) -> int:
    return -(-size // step)


def block(size: int, most: int = 1 << 30) -> int:
    """The power of two that covers `size`, from the 16 that `tl.dot` needs up to `most`."""
    return min(max(16, 1 << (size - 1).bit_length()), most)


@jit
def ordered_sum(x: tl.tensor, FAR_FIRST: tl.constexpr = False) -> tl.tensor:
    """[rows, 2^n] -> [rows], in pairs. `tl.sum` adds in an order that follows the tile's layout.

    A thread holds neighbouring columns of a tile that it has loaded, and distant ones of a product.
    """
    if x.shape[1] == 1:
        return x.reshape(x.shape[0])
    elif FAR_FIRST:  # noqa: RET505  (Triton compiles whatever follows a return)
        return ordered_sum(tl.sum(x.reshape(x.shape[0], 2, x.shape[1] // 2), 1), FAR_FIRST)
    else:
        return ordered_sum(tl.sum(x.reshape(x.shape[0], x.shape[1] // 2, 2), 2), FAR_FIRST)


@jit
def sum_of_squares(x: tl.tensor, FAR_FIRST: tl.constexpr = False) -> tl.tensor:
    # Each square is rounded by itself, as it could not be fused into its sum in every layout.
    return ordered_sum(tl.fma(x, x, 0.0), FAR_FIRST)


# Programmatic dependent launch lets a kernel start while the one before it is still running. A
# program must call `await_inputs` before it touches what any earlier kernel uses. At least one must call
# it even with nothing to do: a kernel that finished without waiting would let its successor overtake both.


@jit
def await_inputs(OVERLAP: tl.constexpr) -> None:
    if OVERLAP == 2:
        tl.extra.cuda.gdc_launch_dependents()
    if OVERLAP:
        tl.extra.cuda.gdc_wait()


@jit
def admit_next_kernel(OVERLAP: tl.constexpr) -> None:
    if OVERLAP == 1:
        tl.extra.cuda.gdc_launch_dependents()


@jit
def prefetch(pointers: tl.tensor) -> None:
    """Start bringing these into L2. Unlike an early load, it holds no registers until they are needed."""
    if not INTERPRETED:
        tl.inline_asm_elementwise(
            "prefetch.global.L2 [$1]; mov.b32 $0, 0;", "=r,l", [pointers], tl.int32, False, 1
        )
