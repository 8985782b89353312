"""Two ways to run a pass or a codec window: at its exact shape, or padded to a bucket and replayed."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor

from omnivoice_rt.kernels.launch import compile_only
from omnivoice_rt.runtime.backends.pytorch.transfer import captured, upload
from omnivoice_rt.runtime.backends.pytorch.workspace import Workspace
from omnivoice_rt.runtime.engine.limits import CODEC_WINDOWS, Limits
from omnivoice_rt.runtime.engine.tables import PackedPass, PassShape
from omnivoice_rt.runtime.model.numerics import strict_float32


class ExactRunner:
    """Runs op by op with no padding."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace

    def run_pass(self, packed: PackedPass) -> None:
        with strict_float32:
            self.workspace.run_pass(self.workspace.tables(packed.shape(), packed))

    def shape_for(self, packed: PackedPass) -> PassShape:
        return packed.shape()

    def decode(self, grid_rows: range) -> Tensor:
        sources = torch.arange(
            grid_rows.start, grid_rows.stop, dtype=torch.int32, device=self.workspace.grid.device
        )
        with strict_float32:
            return self.workspace.decode(sources, None)


class BucketRunner:
    """Runs functions of fixed shapes over fixed buffers, so that `capture` can make each a CUDA graph."""

    def __init__(self, workspace: Workspace, buckets: Sequence[int]) -> None:
        self.workspace, self.buckets = workspace, buckets
        shapes = self._shapes()
        self.pass_buffer = workspace.grid.new_zeros(sum(shapes[0].sizes))
        # The true length comes first, padded so that the sources stay 16-byte aligned.
        self.window_buffer = workspace.grid.new_zeros(4 + CODEC_WINDOWS[-1])
        self.passes: dict[PassShape, Callable[[], None]] = {
            shape: partial(workspace.run_pass, shape.view(self.pass_buffer, torch.float32))
            for shape in shapes
        }
        self.windows: dict[int, Callable[[], Tensor]] = {
            frames: partial(workspace.decode, self.window_buffer[4 : 4 + frames], self.window_buffer[:1])
            for frames in CODEC_WINDOWS
        }

    def run_pass(self, packed: PackedPass) -> None:
        self.run_in(self.shape_for(packed), packed)

    def shape_for(self, packed: PackedPass) -> PassShape:
        return packed.shape(self.buckets)

    def _shapes(self) -> list[PassShape]:
        return [PassShape.bucket(rows) for rows in reversed(self.buckets)]

    def run_in(self, shape: PassShape, packed: PackedPass) -> None:
        upload(torch.from_numpy(packed.pack(shape)), self.pass_buffer)
        self.passes[shape]()

    def decode(self, grid_rows: range) -> Tensor:
        """The next call may overwrite the result."""
        window = next(frames for frames in CODEC_WINDOWS if frames >= len(grid_rows))
        table = [len(grid_rows), 0, 0, 0, *grid_rows, *[-1] * (window - len(grid_rows))]
        upload(torch.tensor(table, dtype=torch.int32), self.window_buffer)
        return self.windows[window]()

    def compile(self) -> None:
        """Build every kernel at once. With Triton's cache warm, this only reads them."""
        with compile_only():
            for function in (*self.passes.values(), *self.windows.values()):
                function()

    def capture(self) -> None:
        """The largest goes first, so that the others fit in the memory that it leaves in their pool."""
        self._run_all()  # Triton loads a kernel at its first launch, which a capture does not allow.
        pool = torch.cuda.graph_pool_handle()
        self.passes = {shape: captured(function, pool) for shape, function in self.passes.items()}
        self.windows = {frames: captured(function, pool) for frames, function in self.windows.items()}
        self._run_all()  # A graph's first replay also uploads it, which no request should wait for.

    def _run_all(self) -> None:
        for shape in self.passes:
            self.run_in(shape, PackedPass([]))
        for window in self.windows:
            self.decode(range(window))
        torch.cuda.synchronize()
        torch.cuda.empty_cache()


class TwinRunner(BucketRunner):
    """Buckets for plain PyTorch, whose attention scores every row against every key of its pass.

    So each bucket has a second form for passes that use the prefix cache, and large buckets are few.
    """

    BATCH_ROWS = 1024

    def __init__(self, workspace: Workspace, limits: Limits) -> None:
        self._cache_rows = limits.cache_rows
        workspace.cache.allocate()
        kept = [rows for rows in limits.buckets if rows <= self.BATCH_ROWS or rows % 512 == 0]
        super().__init__(workspace, sorted({*kept, limits.max_rows}))

    def shape_for(self, packed: PackedPass) -> PassShape:
        cached = sum(span.cached for span in packed.spans)
        if not cached and not any(span.saved for span in packed.spans):
            return packed.shape(self.buckets)._replace(cache_keys=0)
        shape = packed.shape([rows for rows in self.buckets if self._cache_keys(rows) >= cached])
        return shape._replace(cache_keys=self._cache_keys(shape.rows))

    def _shapes(self) -> list[PassShape]:
        return [
            shape._replace(cache_keys=keys)
            for shape in super()._shapes()
            for keys in (self._cache_keys(shape.rows), 0)
        ]

    def _cache_keys(self, rows: int) -> int:
        return min(4 * rows, self._cache_rows)

    def compile(self) -> None:
        pass
