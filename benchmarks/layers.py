"""A stack of full-size layers and a clock, for timing kernels as a pass runs them."""

import dataclasses
import itertools
import statistics
import time
from functools import cache, partial

import torch

from omnivoice_rt.kernels.attention import KeyValueCache, Packing, attention
from omnivoice_rt.kernels.tables import Span, query_tiles
from omnivoice_rt.runtime.checkpoints.random_checkpoint import RandomCheckpoint
from omnivoice_rt.runtime.engine.limits import tile_capacity
from omnivoice_rt.runtime.model.backbone import Backbone


def full_size_backbone(format, layers):
    checkpoint = RandomCheckpoint("full")
    return Backbone.load(dataclasses.replace(checkpoint.backbone, layers=layers), checkpoint.weights, format)


def packing_for(rows, config, format):
    """Segments with `clone`'s proportions that fill this many rows."""
    spans, segments = [], max(1, round(rows / 480))
    for index in range(segments):
        start, stop = rows * index // segments, rows * (index + 1) // segments
        frames = (stop - start) * 147 // 454
        spans += [Span(start, stop - start - frames), Span(stop - frames, frames)]
    tiles = query_tiles(spans, rows)
    tiles += [(0,) * 8] * (tile_capacity(rows) - len(tiles))
    cache = KeyValueCache(
        (config.layers, 1, 2 * config.kv_heads, config.head_dim), format.dtype, format.device
    )
    return Packing(spans, torch.tensor(tiles, dtype=torch.int32, device=format.device), cache)


def backbone_call(backbone, rows, format):
    x = torch.randn(rows, backbone.config.width, device=format.device)
    positions = torch.arange(rows, dtype=torch.int32, device=format.device) % 300
    attend = partial(attention, packing=packing_for(rows, backbone.config, format))
    return lambda: backbone(x.clone(), positions, attend)


@cache
def _capture_site():
    """One stream and one pool for all graphs. A pool lives only as long as some graph in it does."""
    stream, pool, anchor = torch.cuda.Stream(), torch.cuda.graph_pool_handle(), torch.cuda.CUDAGraph()
    with torch.cuda.stream(stream):
        square = torch.ones(64, 64, device="cuda", dtype=torch.float16)
        square @ square  # cuBLAS sets a stream up at its first product, which it cannot do in a capture.
    with torch.cuda.graph(anchor, pool, stream):
        square + 1
    return stream, pool, anchor


def microseconds(function, repeats=7, captured=True):
    """The median time of one call. Captured, it is a graph replay, so launching costs nothing."""
    function()
    if not captured:
        times = []
        for _ in range(repeats):
            start = time.perf_counter()
            function()
            times.append(time.perf_counter() - start)
        return 1e6 * statistics.median(times)

    graph = torch.cuda.CUDAGraph()
    events = [torch.cuda.Event(enable_timing=True) for _ in range(repeats + 1)]
    torch.cuda.synchronize()
    stream, pool, _ = _capture_site()
    with torch.cuda.stream(stream):
        graph.capture_begin(pool)
        function()
        graph.capture_end()
        for event in events:
            graph.replay()
            event.record()
    torch.cuda.synchronize()
    return 1e3 * statistics.median(start.elapsed_time(end) for start, end in itertools.pairwise(events))
