"""From a checkpoint to a warm engine."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, cast

import torch

from omnivoice_rt.kernels.cpu.host_memory import bound_onednn_caches
from omnivoice_rt.kernels.launch import use_triton
from omnivoice_rt.runtime.checkpoints.checkpoint import Checkpoint
from omnivoice_rt.runtime.engine.engine import Engine
from omnivoice_rt.runtime.engine.limits import Limits
from omnivoice_rt.runtime.engine.probe import calibrate_and_check
from omnivoice_rt.runtime.engine.resources import limits_for, use_available_cores
from omnivoice_rt.runtime.engine.runners import BucketRunner, ExactRunner, Runner
from omnivoice_rt.runtime.engine.transfer import stock_pinned_pool
from omnivoice_rt.runtime.engine.workspace import Workspace
from omnivoice_rt.runtime.errors import EngineError, InvalidRequest
from omnivoice_rt.runtime.model.model import Model
from omnivoice_rt.runtime.model.placement import Placement

if TYPE_CHECKING:
    from omnivoice_rt.runtime.checkpoints.bundle import Bundle

BACKENDS = ("auto", "torch", "onnx", "tensorrt")


def start_engine(
    checkpoint: Checkpoint,
    device: str = "auto",
    backend: str = "auto",
    precision: str = "auto",
    max_memory: float | None = None,
) -> Engine:
    """`max_memory` is in GiB."""
    backend, placement = choose_backend(checkpoint, device, backend, precision)
    limits = limits_for(checkpoint, placement, max_memory, backend)
    try:
        return Engine(partial(open_runner, checkpoint, placement, limits, backend), limits)
    except torch.OutOfMemoryError as error:
        raise EngineError(
            f"the model does not fit in the free memory of {placement.device}; set max_memory"
        ) from error


def choose_backend(
    checkpoint: Checkpoint, device: str, backend: str, precision: str
) -> tuple[str, Placement]:
    if backend not in BACKENDS:
        raise InvalidRequest("backend", f"must be one of {', '.join(BACKENDS)}")
    if checkpoint.is_bundle:
        from omnivoice_rt.runtime.backends.opening import place_bundle

        return place_bundle(cast("Bundle", checkpoint), device, backend, precision)
    if backend not in ("auto", "torch"):
        raise InvalidRequest(
            "backend",
            f"{backend} runs a bundle: make one with `omnivoice-rt export DIR`, and pass it as the model",
        )
    return "torch", Placement.choose(device, precision)


@contextlib.contextmanager
def open_runner(
    checkpoint: Checkpoint, placement: Placement, limits: Limits, backend: str = "torch", checked: bool = True
) -> Iterator[Runner]:
    """Load the model, and set this thread up to run it. A bundle is `checked` against its stored results."""
    with torch.no_grad(), use_triton(placement.tiles), _own_stream(placement.device):
        use_available_cores()
        if placement.device.type == "cpu":
            bound_onednn_caches()
        if backend != "torch":
            from omnivoice_rt.runtime.backends.opening import open_bundle

            yield open_bundle(cast("Bundle", checkpoint), backend, placement, limits, checked)
            return
        workspace = Workspace(Model(checkpoint, placement), limits)
        if placement.tiles is None:
            yield ExactRunner(workspace)
            return
        runner = BucketRunner(workspace, limits)
        if placement.device.type == "cuda":
            runner.compile()
            calibrate_and_check(workspace.model)
            stock_pinned_pool()
            runner.capture()
        yield runner


@contextlib.contextmanager
def _own_stream(device: torch.device) -> Iterator[None]:
    """Graphs cannot be captured on the default stream, and other threads' work on it must not delay ours."""
    if device.type != "cuda":
        yield
        return
    with torch.cuda.device(device), torch.cuda.stream(stream := torch.cuda.Stream(device, priority=-1)):
        yield
        stream.synchronize()
