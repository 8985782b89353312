"""The time of one pass, split by kernel, from a profile of one request."""

from __future__ import annotations

import json
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from omnivoice_rt.runtime.engine.job import EngineStats

Event = dict[str, Any]
DEVICE_WORK = ("kernel", "gpu_memcpy", "gpu_memset")


def profile_request(speak: Callable[[], object], device: str, stats: EngineStats) -> dict[str, Any]:
    """The profiler slows later launches too, so call this after everything else is timed."""
    if device == "webgpu" or not sys.modules.get("torch"):
        return {"covers": "nothing: the profiler is PyTorch's, which does not run this model", "pass": []}
    import torch
    from torch.profiler import ProfilerActivity, profile

    if device.startswith("cuda"):
        # CUPTI sees every thread, and each kernel of a replayed graph.
        profiler = profile(activities=[ProfilerActivity.CUDA])
    else:
        every_thread = torch.profiler._ExperimentalConfig(profile_all_threads=True)
        profiler = profile(activities=[ProfilerActivity.CPU], experimental_config=every_thread)
    before = stats.passes
    with profiler:
        speak()
    with tempfile.TemporaryDirectory() as folder:
        trace = Path(folder, "trace.json")
        profiler.export_chrome_trace(str(trace))
        return split_trace(json.loads(trace.read_bytes())["traceEvents"], stats.passes - before)


def split_trace(events: Sequence[Event], passes: int) -> dict[str, Any]:
    """Without CUDA graphs a pass has no edges in the trace, so the whole request is divided by `passes`."""
    work = [event for event in events if event.get("cat") in DEVICE_WORK]
    work = work or _outermost(event for event in events if event.get("cat") == "cpu_op")
    replays = _pass_replays(work)
    if not replays:
        return {"covers": "the request, codec included, over its passes", "pass": _by_kernel(work, passes)}
    inside = [event for replay in replays for event in replay]
    launches = {_launch(event) for event in inside}
    spans = [max(e["ts"] + e["dur"] for e in replay) - min(e["ts"] for e in replay) for replay in replays]
    return {
        "covers": f"the mean of {len(replays)} replays of the pass's graph",
        "pass_us": sum(spans) / len(spans),
        "kernels_us": sum(event["dur"] for event in inside) / len(replays),
        "pass": _by_kernel(inside, len(replays)),
        "rest_of_request": _by_kernel([event for event in work if _launch(event) not in launches], 1),
    }


def _launch(event: Event) -> int | None:
    """All kernels of one replay carry the id of the call that launched the graph."""
    return event.get("args", {}).get("correlation")


def _pass_replays(work: Iterable[Event]) -> list[list[Event]]:
    """The replays of the graph that took the most time; graphs are told apart by their count of kernels."""
    launches, graphs = defaultdict(list), defaultdict(list)
    for event in work:
        launches[_launch(event)].append(event)
    for launch, kernels in launches.items():
        if launch is not None and len(kernels) > 1:
            graphs[len(kernels)].append(kernels)
    return max(graphs.values(), key=lambda runs: sum(e["dur"] for run in runs for e in run), default=[])


def _outermost(operators: Iterable[Event]) -> list[Event]:
    """An operator's time includes that of the operators it calls."""
    kept, busy_until = [], dict[Any, float]()
    for event in sorted(operators, key=lambda event: (event["ts"], -event["dur"])):
        if event["ts"] >= busy_until.get(event["tid"], float("-inf")):
            kept.append(event)
            busy_until[event["tid"]] = event["ts"] + event["dur"]
    return kept


def _by_kernel(events: Iterable[Event], divisor: int) -> list[dict[str, Any]]:
    """The grid tells apart the shapes that one kernel serves."""
    durations = defaultdict(list)
    for event in events:
        durations[event["name"][:120], tuple(event.get("args", {}).get("grid", ()))].append(event["dur"])
    return [
        {"name": name, "grid": list(grid), "calls": len(times) / divisor, "us": sum(times) / divisor}
        for (name, grid), times in sorted(durations.items(), key=lambda item: -sum(item[1]))
    ]
