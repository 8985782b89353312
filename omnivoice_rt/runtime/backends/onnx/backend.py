"""The backend that runs a bundle's whole pass on ONNX Runtime. It needs only that and NumPy."""

from __future__ import annotations

import contextlib
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from omnivoice_rt.kernels.cpu.host_memory import trim_heap
from omnivoice_rt.runtime.backends.check import (
    PROBE_LIMITS,
    Case,
    require_agreement,
    require_likely_codes,
    stored_cases,
)
from omnivoice_rt.runtime.backends.gathering import halved_to_fit
from omnivoice_rt.runtime.backends.memory import Footprint
from omnivoice_rt.runtime.backends.onnx.feeds import Held, feeds, may_share_a_call, reuses
from omnivoice_rt.runtime.backends.onnx.session import Session
from omnivoice_rt.runtime.checkpoints.bundle import Bundle
from omnivoice_rt.runtime.engine.active import ActiveJob
from omnivoice_rt.runtime.engine.backend import Clock
from omnivoice_rt.runtime.engine.job import Rendered
from omnivoice_rt.runtime.engine.limits import MOST_ROWS, Limits
from omnivoice_rt.runtime.engine.tables import PackedPass
from omnivoice_rt.runtime.model.windows import CONTEXT_FRAMES, in_windows

# WebGPU's default limit for a buffer that a shader uses. Past a device's own limit, the provider gives
# wrong results and no error.
WEBGPU_BUFFER_BYTES = 128 << 20
# A small device is at its peak well before this, so a larger pass would only keep newcomers waiting.
_SMALL_BATCH_ROWS = 1024


class OnnxBackend:
    name = "onnx"
    kernels = "onnxruntime"
    reuses_prefix = True
    out_of_memory: type[Exception] = MemoryError

    def __init__(self, bundle: Bundle, device: str) -> None:
        self._bundle, self.config = bundle, bundle.backbone
        self.device, self.precision = device, bundle.manifest.precision
        self.hindrances: list[str] = []
        self._on_cuda = device.startswith("cuda")
        self.batch_rows = MOST_ROWS if self._on_cuda else _SMALL_BATCH_ROWS
        self._buffer_bytes = WEBGPU_BUFFER_BYTES if device == "webgpu" else math.inf
        self._operand = np.dtype(np.float16 if self.precision == "fp16" else np.float32)
        self._footprint = Footprint.of_graphs(self.precision, device)
        self._held: WeakKeyDictionary[ActiveJob, Held] = WeakKeyDictionary()
        self._graphs: dict[str, Session] = {}

    def memory_needed(self, rows: int) -> float:
        config = self.config
        cache = Limits(rows).cache_rows * math.prod(self._past_shape) * self._operand.itemsize
        logits = 4 * rows * config.codebooks * config.audio_vocab
        if max(cache, logits, 4 * config.heads * rows**2) > self._buffer_bytes:
            return math.inf
        return self._footprint.gib(self._bundle, rows, score_copies=1) + cache / 2**30

    @contextlib.contextmanager
    def open(self, limits: Limits, checked: bool = True) -> Iterator[OnnxBackend]:
        try:
            self._load(limits, checked)
            yield self
        finally:
            self.unload()

    def trial(self) -> float:
        """The seconds of a pass, once loaded and checked. It stays loaded, for `open` or `unload`."""
        self._load(PROBE_LIMITS, checked=True)
        packed = stored_cases(self._bundle)[-1].probe.admitted(self)
        self.run_pass(packed)  # A GPU compiles its shaders for a new shape.
        start = self.fence()
        self.run_pass(packed)
        return self.fence().seconds_since(start)

    def unload(self) -> None:
        self._held.clear()
        self._graphs.clear()
        trim_heap()

    def admit(self, active: ActiveJob) -> None:
        self._grid[active.grid_rows.start : active.grid_rows.stop] = active.first_grid
        past, kept = np.zeros(self._past_shape, self._operand), np.zeros((1, self.config.width), np.float32)
        self._held[active] = Held(self._text_rows(active.job.text_ids), past, kept)

    def run_pass(self, packed: PackedPass) -> None:
        # The grid is written last, so that a pass that runs out of memory can be tried again.
        results = [(jobs, self._call(jobs, "filled")) for jobs in self._calls(packed)]
        for jobs, filled in results:
            self._grid[np.concatenate([active.target_rows for active in jobs])] = filled

    def log_probabilities(self, packed: PackedPass) -> NDArray[np.float32]:
        logits = np.concatenate([self._call(jobs, "logits") for jobs in self._calls(packed)])
        logits = logits.reshape(len(logits), self.config.codebooks, -1)
        with np.errstate(invalid="ignore"):
            logits -= logits.max(-1, keepdims=True)
            return logits - np.log(np.exp(logits).sum(-1, keepdims=True))

    def read_out(self, grid_rows: range) -> Callable[[], Rendered]:
        def decode(codes: NDArray[np.int32]) -> NDArray[np.float32]:
            return self._graphs["codec"].run({"codes": codes}, ["samples"])[0]

        codes = self._grid[grid_rows.start : grid_rows.stop]
        pieces = in_windows(decode, [codes], self._footprint.window, CONTEXT_FRAMES, self._bundle.codec.hop)
        rendered = Rendered(codes.T.copy(), np.concatenate(list(pieces)))
        return lambda: rendered

    def fence(self) -> Clock:
        return Clock()

    @property
    def _past_shape(self) -> tuple[int, ...]:
        """The keys and values of one row."""
        return self.config.layers, 1, 2 * self.config.kv_heads, self.config.head_dim

    def _load(self, limits: Limits, checked: bool) -> None:
        self._grid = np.zeros((limits.grid_rows, self.config.codebooks), np.int32)
        if self._graphs:
            return
        bundle, variant = self._bundle, ".cuda" * (self._on_cuda and self.precision == "fp16")
        self._text_rows = bundle.text_rows()
        for name in ("codec", "pass"):
            self._graphs[name] = Session(bundle, name + variant, self.device, repacked=name == "pass")
            trim_heap()
        if checked:
            self._check(stored_cases(bundle)[1])

    def _check(self, case: Case) -> None:
        require_agreement(self, case)
        if self.device != "cpu":  # That stopped at the logits, and a GPU has its own sampler kernels.
            (active,) = (packed := case.probe.admitted(self)).jobs
            active.fills = [case.probe.codes.size]
            require_likely_codes(self._call(packed.jobs, "filled"), case, f"onnx on {self.device}")

    def _calls(self, packed: PackedPass) -> Iterator[Sequence[ActiveJob]]:
        most_pairs = self._buffer_bytes / (4 * self.config.heads)
        for alike in (list(group) for _, group in itertools.groupby(packed.jobs, reuses)):
            yield from halved_to_fit(alike, lambda jobs: may_share_a_call(jobs, most_pairs))

    def _call(self, jobs: Sequence[ActiveJob], output: str) -> Any:
        first, held = jobs[0], [self._held[active] for active in jobs]
        renewed = {
            "past": first.runs_prefix and bool(first.cache_rows),
            "kept": first.runs_unconditional and reuses(first),
        }
        names = [name for name, is_new in renewed.items() if is_new]
        inputs = feeds(jobs, held, self._grid)
        result, *values = self._graphs["pass"].run(inputs, [output], [f"next_{name}" for name in names])
        vars(held[0]).update(zip(names, values, strict=True))
        return result
