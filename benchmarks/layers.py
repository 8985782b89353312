"""Full-size layers and a clock, for timing kernels as a pass runs them."""

import dataclasses
import itertools
import statistics
import time
from functools import cache

import torch

from omnivoice_rt.runtime.checkpoints.random_checkpoint import RandomCheckpoint
from omnivoice_rt.runtime.model.backbone import Backbone


def full_size_backbone(format, layers):
    checkpoint = RandomCheckpoint("full")
    return Backbone.load(dataclasses.replace(checkpoint.backbone, layers=layers), checkpoint.weights, format)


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
