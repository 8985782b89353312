"""The backend that loads a checkpoint into PyTorch. Those that run a bundle's graphs build on it."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Iterator

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn.attention import SDPBackend, sdpa_kernel

from omnivoice_rt.kernels.cpu import host_memory, processor
from omnivoice_rt.kernels.launch import HAS_TRITON, use_triton
from omnivoice_rt.kernels.tiles import TileTable, tiles_for
from omnivoice_rt.runtime.backends.check import Case, Probe, require_agreement
from omnivoice_rt.runtime.backends.memory import INT8_BYTES, Footprint
from omnivoice_rt.runtime.backends.pytorch.runners import BucketRunner, ExactRunner
from omnivoice_rt.runtime.backends.pytorch.transfer import TorchFence, stock_pinned_pool
from omnivoice_rt.runtime.backends.pytorch.workspace import Workspace
from omnivoice_rt.runtime.checkpoints.checkpoint import Checkpoint
from omnivoice_rt.runtime.engine.active import ActiveJob
from omnivoice_rt.runtime.engine.job import Rendered
from omnivoice_rt.runtime.engine.limits import CODEC_WINDOWS, MOST_ROWS, Limits
from omnivoice_rt.runtime.engine.tables import PackedPass
from omnivoice_rt.runtime.errors import CheckpointError, EngineError
from omnivoice_rt.runtime.model.decoder import CONTEXT_FRAMES
from omnivoice_rt.runtime.model.formats import CpuFormat, TritonFormat, WeightFormat
from omnivoice_rt.runtime.model.model import Model
from omnivoice_rt.runtime.model.networks import Networks, TorchNetworks
from omnivoice_rt.runtime.model.numerics import strict_float32
from omnivoice_rt.runtime.model.placement import DTYPES, Placement
from omnivoice_rt.runtime.model.windows import in_windows

# A CPU's products are at their peak well before this, so a larger pass would only keep newcomers waiting.
_CPU_BATCH_ROWS = 1024


class TorchBackend:
    name = "torch"
    reuses_prefix = True
    out_of_memory: type[Exception] = torch.OutOfMemoryError

    def __init__(
        self,
        checkpoint: Checkpoint,
        placement: Placement,
        tiles: TileTable | None = None,
        format: type[WeightFormat] | None = None,
    ) -> None:
        self.checkpoint, self.config, self.tiles = checkpoint, checkpoint.backbone, tiles
        self.device, self.precision = str(placement.device), placement.precision
        self.kernels = "triton" if tiles else "pytorch"
        self.hindrances: list[str] = []
        self._on_gpu = placement.device.type == "cuda"
        self.batch_rows = MOST_ROWS if self._on_gpu else _CPU_BATCH_ROWS
        format = format or (TritonFormat if tiles else WeightFormat if self._on_gpu else CpuFormat)
        self._format = format(placement)

    @classmethod
    def fastest(cls, checkpoint: Checkpoint, placement: Placement) -> TorchBackend:
        """With the Triton kernels where they can run."""
        if placement.device.type == "cpu" or placement.precision == "int8":
            return cls(checkpoint, placement)
        capability = torch.cuda.get_device_capability(placement.device)
        if os.environ.get("OMNIVOICE_TRITON") == "0":
            problem = "OMNIVOICE_TRITON is 0"
        elif torch.version.hip is not None or capability < (8, 0):
            problem = "they need an NVIDIA card of compute capability 8.0 or later"
        elif not HAS_TRITON:
            problem = (
                "they need Triton 3.6 or later: install torch 2.10 or later, or on Windows triton-windows"
            )
        else:
            return cls(checkpoint, placement, tiles_for(capability, DTYPES[placement.precision]))
        chosen = cls(checkpoint, placement)
        chosen.hindrances.append(f"The Triton kernels are off, because {problem}")
        return chosen

    def memory_needed(self, rows: int) -> float:
        size = self._format.dtype.itemsize
        layer = INT8_BYTES if self.precision == "int8" else self._format.stored.itemsize
        # In pieces, the decoder needs about the smallest window's room, and Winograd's weights are larger.
        decoder = (6, CODEC_WINDOWS[0]) if self._format.decodes_in_pieces else (size, self._window)
        return Footprint(size, layer, *decoder).gib(self.checkpoint, rows)

    @contextlib.contextmanager
    def open(self, limits: Limits, checked: bool = True) -> Iterator[TorchBackend]:
        processor.use_available_cores()
        if not self._on_gpu:
            host_memory.bound_onednn_caches()
        try:
            with torch.no_grad(), self._own_stream():
                if self.tiles and (failure := self._try_kernels(limits, checked)):
                    self.hindrances.append(failure)
                    self.tiles, self.kernels, self._format = (
                        None,
                        "pytorch",
                        WeightFormat(self._format.placement),
                    )
                if not self.tiles:
                    self._load(limits, checked)
                with use_triton(self.tiles):
                    yield self
        finally:
            self._unload()

    def _try_kernels(self, limits: Limits, checked: bool) -> str | None:
        """Load for the Triton kernels, or say why they cannot serve."""
        try:
            with use_triton(self.tiles):
                self._load(limits, checked)
            return None
        except (CheckpointError, self.out_of_memory):
            raise
        except EngineError as error:
            failure = f"The Triton kernels are off, because {error}"
        except Exception as error:  # Triton passes on the errors of its own tools and of the C compiler.
            cause = str(error).strip().rpartition("\n")[2]
            failure = (
                f"Triton could not build the kernels ({cause}). It needs a C compiler, Python's headers, a "
                "cache folder that it can write to, and a release that knows this GPU"
            )
        self._unload()
        return failure

    def _load(self, limits: Limits, checked: bool) -> None:
        with strict_float32:
            model = Model(self.checkpoint, self._format, self._networks(limits))
            self.workspace = Workspace(model, limits, self._format.dtype)
            self.runner: BucketRunner | ExactRunner = ExactRunner(self.workspace)
            host_memory.trim_heap()
            expected = self._expected()
            if self.tiles:
                self._center_head()
                self.runner = self._bucket_runner(limits)
                if self._on_gpu:
                    self.runner.compile()
                    stock_pinned_pool()
                    self.runner.capture()
            if checked and expected:
                self._check(expected)

    def _unload(self) -> None:
        for name in ("workspace", "runner"):
            vars(self).pop(name, None)
        host_memory.trim_heap()
        if self._on_gpu:
            torch.cuda.empty_cache()

    def admit(self, active: ActiveJob) -> None:
        if not self._on_gpu:  # glibc keeps the holes that the last job's tensors have left.
            host_memory.trim_heap()
        self.workspace.admit(active)

    def run_pass(self, packed: PackedPass) -> None:
        self.runner.run_pass(packed)

    def log_probabilities(self, packed: PackedPass) -> NDArray[np.float32]:
        workspace, frames = self.workspace, packed.shape().targets
        tables = workspace.tables(packed, self.runner.buckets)
        with strict_float32:
            states = workspace.states(tables)
        scores = workspace.model.head.log_probabilities(states, workspace.vectors, tables.targets)
        return scores[:frames].cpu().numpy()

    def read_out(self, grid_rows: range) -> Callable[[], Rendered]:
        grid, hop = self.workspace.grid[grid_rows.start : grid_rows.stop], self.checkpoint.codec.hop
        codes = torch.empty(grid.shape, dtype=grid.dtype, pin_memory=grid.is_cuda)
        audio, end = torch.empty(len(grid) * hop, dtype=torch.float32, pin_memory=grid.is_cuda), 0
        codes.copy_(grid, non_blocking=True)
        for samples in in_windows(self.runner.decode, [grid_rows], self._window, CONTEXT_FRAMES, hop):
            audio[end : (end := end + len(samples))].copy_(samples, non_blocking=True)
        return lambda: Rendered(codes.numpy().T.copy(), audio.numpy().copy())

    def fence(self) -> TorchFence:
        return TorchFence(self._format.device)

    @property
    def _window(self) -> int:
        """The most frames to decode in one call."""
        return MOST_ROWS if self._format.decodes_in_pieces else CODEC_WINDOWS[-1]

    def _networks(self, limits: Limits) -> Networks:
        return TorchNetworks(self.checkpoint, self._format)

    def _bucket_runner(self, limits: Limits) -> BucketRunner:
        return BucketRunner(self.workspace, limits.buckets)

    def _expected(self) -> Case | None:
        """What the kernels must agree with."""
        if not self.tiles:
            return None
        with _twins():
            return Case.of(self, Probe.random(self.config, frames=16, filled=0.3))

    def _check(self, expected: Case) -> None:
        require_agreement(self, expected, "plain PyTorch", "`omnivoice-rt verify` shows more")

    def _center_head(self) -> None:
        workspace = self.workspace
        tables = workspace.tables(Probe.random(self.config, frames=16, filled=0.3).admitted(self))
        with _twins():
            workspace.model.head.center_on(workspace.states(tables), workspace.vectors, tables.targets)

    @contextlib.contextmanager
    def _own_stream(self) -> Iterator[None]:
        """Graphs cannot be captured on the default stream, and other work on it must not delay ours."""
        if not self._on_gpu:
            yield
            return
        with torch.cuda.device(self.device), torch.cuda.stream(stream := torch.cuda.Stream(priority=-1)):
            yield
            stream.synchronize()


@contextlib.contextmanager
def _twins() -> Iterator[None]:
    # cuDNN takes a second to load, and nothing else here needs it.
    with use_triton(None), sdpa_kernel(SDPBackend.MATH), contextlib.ExitStack() as stack:
        stack.callback(setattr, torch.backends.cudnn, "enabled", torch.backends.cudnn.enabled)
        torch.backends.cudnn.enabled = False
        yield
