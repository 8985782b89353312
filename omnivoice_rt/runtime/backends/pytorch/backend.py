"""The backend that loads a checkpoint into PyTorch. Those that run a bundle's graphs build on it."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from numpy.typing import NDArray

from omnivoice_rt.kernels.choices import Choices
from omnivoice_rt.kernels.cpu import host_memory, processor
from omnivoice_rt.kernels.launch import use_triton
from omnivoice_rt.kernels.tiles import Chip
from omnivoice_rt.runtime.backends.check import PROBE_LIMITS, Case, Probe, require_agreement
from omnivoice_rt.runtime.backends.memory import INT8_BYTES, Footprint
from omnivoice_rt.runtime.backends.pytorch.bucket_check import check_buckets
from omnivoice_rt.runtime.backends.pytorch.runners import BucketRunner, ExactRunner, TwinRunner
from omnivoice_rt.runtime.backends.pytorch.transfer import fence_on, stock_pinned_pool
from omnivoice_rt.runtime.backends.pytorch.tuning.stack import default_tiles
from omnivoice_rt.runtime.backends.pytorch.tuning.tuner import tuned_choices
from omnivoice_rt.runtime.backends.pytorch.workspace import Workspace
from omnivoice_rt.runtime.checkpoints.checkpoint import Checkpoint
from omnivoice_rt.runtime.engine.active import ActiveJob
from omnivoice_rt.runtime.engine.backend import Fence
from omnivoice_rt.runtime.engine.job import Rendered
from omnivoice_rt.runtime.engine.limits import CODEC_WINDOWS, MOST_ROWS, Limits
from omnivoice_rt.runtime.engine.tables import PackedPass
from omnivoice_rt.runtime.errors import CheckpointError, EngineError
from omnivoice_rt.runtime.model.devices import TRITON_NEEDS, why_no_triton
from omnivoice_rt.runtime.model.formats import CpuFormat, StoredFormat, TritonFormat, WeightFormat
from omnivoice_rt.runtime.model.networks import Networks, TorchNetworks
from omnivoice_rt.runtime.model.numerics import strict_float32
from omnivoice_rt.runtime.model.placement import Placement
from omnivoice_rt.runtime.model.windows import CONTEXT_FRAMES, in_windows

# A CPU's products are at their peak well before this, so a larger pass would only keep newcomers waiting.
_CPU_BATCH_ROWS = 1024
_PROBE_FRAMES = 6


class TorchBackend:
    name = "torch"
    reuses_prefix = True
    out_of_memory: type[Exception] = torch.OutOfMemoryError

    def __init__(
        self,
        checkpoint: Checkpoint,
        placement: Placement,
        tiles: Choices | None = None,
        format: type[WeightFormat] | None = None,
    ) -> None:
        self.checkpoint, self.config, self.tiles = checkpoint, checkpoint.backbone, tiles
        self.device, self.precision = str(placement.device), placement.precision
        self.hindrances: list[str] = []
        self.tunes = self.twin_graphs = False
        """Whether `open` measures its choices, and whether the twins run in graphs where no kernels do."""
        self._on_gpu = placement.device.type == "cuda"
        format = format or (TritonFormat if tiles else WeightFormat if self._on_gpu else CpuFormat)
        self._format = format(placement)

    @classmethod
    def fastest(cls, checkpoint: Checkpoint, placement: Placement) -> TorchBackend:
        """With every fast path that this device may have. `open` drops those that fail."""
        on_gpu = placement.device.type == "cuda"
        if on_gpu and not (problem := why_no_triton(placement.device)):
            tiles = default_tiles(checkpoint.backbone, Chip.of(placement.device), placement.precision)
            chosen = cls(checkpoint, placement, tiles)
        else:
            chosen = cls(checkpoint, placement)
            chosen.hindrances += [f"The Triton kernels are off, because {problem}"] if on_gpu else []
        if cls.name == "torch":  # A bundle's graphs take the place of the layers that both of these speed up.
            chosen.tunes, chosen.twin_graphs = not on_gpu or bool(chosen.tiles), on_gpu
        return chosen

    @property
    def kernels(self) -> str:
        return "triton" if self.tiles else "pytorch"

    @property
    def batch_rows(self) -> int:
        if self._on_gpu and (self.tiles or not self.twin_graphs):
            return MOST_ROWS
        return TwinRunner.BATCH_ROWS if self._on_gpu else _CPU_BATCH_ROWS

    def memory_needed(self, rows: int) -> float:
        size = self._format.dtype.itemsize
        layer = INT8_BYTES if self.precision == "int8" else self._format.stored.itemsize
        # In pieces, the decoder needs about the smallest window's room, and Winograd's weights are larger.
        decoder = (6, CODEC_WINDOWS[0]) if self._format.decodes_in_pieces else (size, self._window)
        return Footprint(size, layer, *decoder).gib(self.checkpoint, rows)

    @contextlib.contextmanager
    def open(self, limits: Limits, checked: bool = True) -> Iterator[TorchBackend]:
        try:
            with self.thread_set_up(), ThreadPoolExecutor(1) as pool:
                expected: Callable[[], Case] | None = None
                if checked and self._on_gpu:  # The CPU works it out while the GPU loads.
                    expected = pool.submit(self._expected).result
                elif checked:
                    (expected := functools.cache(self._expected))()
                while failure := self._try_to_load(limits, expected):
                    self._unload()
                    self.hindrances.append(failure)
                with use_triton(self.tiles):
                    yield self
        finally:
            self._unload()

    @contextlib.contextmanager
    def thread_set_up(self) -> Iterator[None]:
        processor.use_available_cores()
        with torch.no_grad(), contextlib.ExitStack() as stack:
            if self._on_gpu:
                # Graphs cannot be captured on the default stream, and other work on it must not delay ours.
                stack.enter_context(torch.cuda.device(self.device))
                stack.enter_context(torch.cuda.stream(stream := torch.cuda.Stream(priority=-1)))
                stack.callback(stream.synchronize)
            else:
                host_memory.bound_onednn_caches()
            yield

    def _try_to_load(self, limits: Limits, expected: Callable[[], Case] | None) -> str | None:
        """If the fastest path fails, step down to the next and say why."""
        try:
            with strict_float32:
                self._load(limits, expected)
            return None
        except (CheckpointError, self.out_of_memory):
            raise
        except Exception as error:  # Triton passes on the errors of its own tools and of the C compiler.
            cause = str(error).strip().rpartition("\n")[2]
            if self.tiles:
                failure = f"The Triton kernels are off, because {cause}"
                if not isinstance(error, EngineError):
                    failure = f"Triton could not build the kernels ({cause}). {TRITON_NEEDS}"
            elif self.twin_graphs:
                self.twin_graphs, failure = False, f"CUDA graphs are off, because {cause}"
            elif self.tunes and isinstance(self._format, CpuFormat):
                failure = f"The CPU's packed weights are off, because {cause}"
            else:
                raise
        self.tiles, self.tunes, self._format = None, False, WeightFormat(self._format.placement)
        return failure

    def _load(self, limits: Limits, expected: Callable[[], Case] | None) -> None:
        if self.tunes and (choices := tuned_choices(self.checkpoint, placement := self._format.placement)):
            self.tiles, self._format = (
                (choices, self._format) if self.tiles else (None, CpuFormat(placement, choices))
            )
        self._unload()
        with use_triton(self.tiles):
            self.workspace = Workspace(self.checkpoint, self._format, self._networks(limits), limits)
            self.runner: BucketRunner | ExactRunner = ExactRunner(self.workspace)
            host_memory.trim_heap()
            if bucket_runner := self._bucket_runner(limits):
                self.runner = bucket_runner
                if self._on_gpu:
                    self.runner.compile()
                self._center_head()
                if self._on_gpu:
                    stock_pinned_pool()
                    self.runner.capture()
            if expected:
                self._check(expected())

    def _unload(self) -> None:
        for name in ("workspace", "runner"):
            vars(self).pop(name, None)
        host_memory.trim_heap()
        if self._on_gpu:
            torch.cuda.empty_cache()

    def admit(self, active: ActiveJob) -> None:
        self._trim()
        self.workspace.admit(active)

    def run_pass(self, packed: PackedPass) -> None:
        self.runner.run_pass(packed)

    def log_probabilities(self, packed: PackedPass) -> NDArray[np.float32]:
        workspace, frames = self.workspace, packed.shape().targets
        tables = workspace.tables(self.runner.shape_for(packed), packed)
        with strict_float32:
            states = workspace.states(tables)
            scores = workspace.head.log_probabilities(states, workspace.vectors, tables.targets)
        return scores[:frames].cpu().numpy()

    def read_out(self, grid_rows: range) -> Callable[[], Rendered]:
        self._trim()
        grid, hop = self.workspace.grid[grid_rows.start : grid_rows.stop], self.checkpoint.codec.hop
        codes = torch.empty(grid.shape, dtype=grid.dtype, pin_memory=grid.is_cuda)
        audio, end = torch.empty(len(grid) * hop, dtype=torch.float32, pin_memory=grid.is_cuda), 0
        codes.copy_(grid, non_blocking=True)
        for samples in in_windows(self.runner.decode, [grid_rows], self._window, CONTEXT_FRAMES, hop):
            audio[end : (end := end + len(samples))].copy_(samples, non_blocking=True)
        return lambda: Rendered(codes.numpy().T.copy(), audio.numpy().copy())

    def fence(self) -> Fence:
        return fence_on(self._format.device)

    @property
    def _window(self) -> int:
        """The most frames to decode in one call."""
        return MOST_ROWS if self._format.decodes_in_pieces else CODEC_WINDOWS[-1]

    def _trim(self) -> None:
        """Between passes and decoding, since glibc keeps the holes that the tensors of each leave."""
        if not self._on_gpu:
            host_memory.trim_heap()

    def _networks(self, limits: Limits) -> Networks:
        return TorchNetworks(self.checkpoint, self._format)

    def _bucket_runner(self, limits: Limits) -> BucketRunner | None:
        if self.tiles:
            return BucketRunner(self.workspace, limits.buckets)
        return TwinRunner(self.workspace, limits) if self.twin_graphs else None

    def _expected(self) -> Case:
        with plain_float32(self.checkpoint) as plain:
            case = Case.of(plain, Probe.random(self.config, _PROBE_FRAMES, filled=0.3))
        if not (np.isfinite(case.log_probabilities).all() and np.isfinite(case.audio).all()):
            raise CheckpointError(
                f"{self.checkpoint.name} is damaged: its results are not finite even in float32"
            )
        return case

    def _check(self, expected: Case) -> None:
        require_agreement(self, expected)
        if isinstance(self.runner, BucketRunner):
            check_buckets(self.runner, expected)

    def _center_head(self) -> None:
        workspace = self.workspace
        packed = Probe.random(self.config, _PROBE_FRAMES, filled=0.3).admitted(self)
        tables = workspace.tables(self.runner.shape_for(packed), packed)
        states, targets = workspace.states(tables), tables.targets.window(0, _PROBE_FRAMES)
        with use_triton(None):
            workspace.head.center_on(states, workspace.vectors, targets)


def plain_float32(checkpoint: Checkpoint) -> contextlib.AbstractContextManager[TorchBackend]:
    """What every other path is compared with."""
    plain = TorchBackend(checkpoint, Placement(torch.device("cpu"), "fp32"), format=StoredFormat)
    return plain.open(PROBE_LIMITS, checked=False)
