"""A few of a model's layers on a device, checked and timed as a pass runs them.

An op is not timed alone: how well it overlaps the next depends on both, and its weight would stay in cache.
"""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import itertools
import os
from collections.abc import Callable, Mapping, Sequence

import torch
from torch import Tensor

from omnivoice_rt.kernels.attention import KeyValueCache, Packing
from omnivoice_rt.kernels.choices import Candidate, Choices
from omnivoice_rt.kernels.cpu.ways import candidate_ways, default_ways
from omnivoice_rt.kernels.launch import compile_only, use_triton
from omnivoice_rt.kernels.tables import QueryTile, Span, query_tiles
from omnivoice_rt.kernels.tiles import Chip, Products, candidate_tiles, formula_tiles, shipped_tiles
from omnivoice_rt.runtime.backends.pytorch.transfer import captured, fence_on
from omnivoice_rt.runtime.backends.pytorch.tuning.search import Trial
from omnivoice_rt.runtime.checkpoints.checkpoint import Checkpoint
from omnivoice_rt.runtime.checkpoints.config import BackboneConfig
from omnivoice_rt.runtime.engine.limits import BUCKETS, tile_capacity
from omnivoice_rt.runtime.model.backbone import Backbone
from omnivoice_rt.runtime.model.formats import CpuFormat, StoredFormat, TritonFormat, WeightFormat
from omnivoice_rt.runtime.model.networks import load_backbone, run_backbone
from omnivoice_rt.runtime.model.placement import DTYPES, Placement
from omnivoice_rt.runtime.model.quantization import sample_rows


def products_of(config: BackboneConfig) -> Products:
    """The dearest first."""
    width, hidden = config.width, config.mlp_width
    qkv, out = (config.qkv_width, width), (width, config.heads * config.head_dim)
    return {"swiglu": (2 * hidden, width), "down": (width, hidden), "qkv": qkv, "out": out}


def default_tiles(config: BackboneConfig, chip: Chip, precision: str) -> Choices:
    return shipped_tiles(chip, precision) or formula_tiles(chip, precision, products_of(config), BUCKETS)


def packing_for(rows: int, config: BackboneConfig, format: WeightFormat) -> Packing:
    """Segments in the proportions of a typical request, with a little padding after them."""
    live = rows - rows // 32
    spans, segments = [], max(1, round(rows / 480))
    for index in range(segments):
        start, stop = live * index // segments, live * (index + 1) // segments
        frames = (stop - start) // 3
        spans += [Span(start, stop - start - frames), Span(stop - frames, frames)]
    tiles = query_tiles(spans, rows)
    tiles += [QueryTile(0, 0)] * (tile_capacity(rows) - len(tiles))
    cache = KeyValueCache(
        (config.layers, 1, 2 * config.kv_heads, config.head_dim), format.dtype, format.device
    )
    table, live_rows = (
        torch.tensor(part, dtype=torch.int32, device=format.device) for part in (tiles, [live])
    )
    return Packing(spans, table, cache, live_rows)


class LayerStack:
    default: Choices
    candidates: Mapping[str, Sequence[Candidate]]
    margin: float
    built_at_once = 1
    _repeats = 5

    def __init__(
        self, checkpoint: Checkpoint, placement: Placement, layers: int, buckets: Sequence[int]
    ) -> None:
        self._checkpoint, self._placement = copy.copy(checkpoint), placement
        config = dataclasses.replace(checkpoint.backbone, layers=min(layers, checkpoint.backbone.layers))
        self._checkpoint.backbone, self._sample = config, sample_rows(checkpoint).to(placement.device)
        exact = StoredFormat(Placement(placement.device, "fp32"))
        stored = load_backbone(self._checkpoint, exact)
        with use_triton(None):
            self._expected = {rows: self._added(rows, self._call(stored, exact, rows)()) for rows in buckets}

    def build(self, choices: Sequence[Choices]) -> None:
        pass

    def _trial(self, calls: Mapping[int, Callable[..., Tensor]]) -> Trial:
        errors, bits, seconds = [], [], {}
        for rows, call in calls.items():
            actual, expected = self._added(rows, call()), self._expected[rows]
            # Or a later candidate that skips a store would find the right values in its reused memory.
            call(on_other_rows=True)
            errors.append((actual - expected).norm() / expected.norm())
            bits.append(int(actual.view(torch.int32).sum(dtype=torch.int64)))
            replay, fences = self._replayable(call), [fence_on(self._placement.device)]
            for _ in range(self._repeats):
                replay()
                fences.append(fence_on(self._placement.device))
            seconds[rows] = min(end.seconds_since(start) for start, end in itertools.pairwise(fences))
        return Trial(float(torch.stack(errors).max()), tuple(bits), seconds)

    def _replayable(self, call: Callable[[], Tensor]) -> Callable[[], Tensor]:
        return call

    def _rows(self, rows: int) -> Tensor:
        return self._sample[torch.arange(rows, device=self._sample.device) % len(self._sample)]

    def _added(self, rows: int, states: Tensor) -> Tensor:
        """What the layers added, since the input's outliers would hide any error. Padding is left out."""
        return (states - self._rows(rows))[: rows - rows // 32]

    def _call(self, backbone: Backbone, format: WeightFormat, rows: int) -> Callable[..., Tensor]:
        x, packing = self._rows(rows), packing_for(rows, backbone.config, format)
        positions = torch.arange(rows, dtype=torch.int32, device=format.device) % 307

        def call(on_other_rows: bool = False) -> Tensor:
            return run_backbone(
                backbone, format.attention, -x if on_other_rows else x.clone(), positions, packing
            )

        return call


class CpuStack(LayerStack):
    """One size serves, because a weight is packed for one library whatever the rows.

    It is that of 8 s of speech: in a shorter pass, the ways of attention differ by less than the noise.
    """

    margin = 0.04

    def __init__(self, checkpoint: Checkpoint, placement: Placement, thorough: bool) -> None:
        super().__init__(checkpoint, placement, 4 if thorough else 2, [640])
        dtype, self._repeats = DTYPES[placement.float_precision], 15 if thorough else 4
        self.default, candidates = default_ways(dtype), candidate_ways(dtype)
        self.candidates = (
            {"attention": candidates["attention"]} if placement.precision == "int8" else candidates
        )
        self._loaded: dict[str, Backbone] = {}

    def run(self, choices: Choices) -> Trial:
        format, product = CpuFormat(self._placement, choices), choices.pick("product")
        if product not in self._loaded:
            self._loaded = {product: load_backbone(self._checkpoint, format)}
        return self._trial({rows: self._call(self._loaded[product], format, rows) for rows in self._expected})


class GpuStack(LayerStack):
    margin = 0.01

    def __init__(
        self,
        checkpoint: Checkpoint,
        placement: Placement,
        chip: Chip,
        thorough: bool,
        buckets: Sequence[int] = (),
    ) -> None:
        super().__init__(
            checkpoint, placement, 6, buckets or (BUCKETS if thorough else (256, 512, 1024, 3072))
        )
        products, format = products_of(checkpoint.backbone), TritonFormat(placement)
        self.default = default_tiles(checkpoint.backbone, chip, placement.precision)
        self.candidates = candidate_tiles(chip, placement.precision, products, thorough)
        self.built_at_once = min(16, os.cpu_count() or 1)
        backbone = load_backbone(self._checkpoint, format)
        self._calls = {rows: self._call(backbone, format, rows) for rows in self._expected}
        self._graph: tuple[object, Callable[[], Tensor]] | None = None

    def build(self, choices: Sequence[Choices]) -> None:
        with contextlib.suppress(Exception), compile_only():
            for each, call in itertools.product(choices, self._calls.values()):
                with use_triton(each):
                    call()

    def run(self, choices: Choices) -> Trial:
        with use_triton(choices):
            return self._trial(self._calls)

    def _replayable(self, call: Callable[[], Tensor]) -> Callable[[], Tensor]:
        # The graphs share a pool, which lives only as long as one of them does.
        pool = self._graph[0] if self._graph else torch.cuda.graph_pool_handle()
        self._graph = pool, captured(call, pool)
        return self._graph[1]
