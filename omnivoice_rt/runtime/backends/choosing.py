"""From a checkpoint and the user's settings to a running engine. A library is imported once it is chosen."""

from __future__ import annotations

import logging

from omnivoice_rt.runtime.backends.pytorch.backend import TorchBackend
from omnivoice_rt.runtime.backends.tensorrt.engines import check_precision
from omnivoice_rt.runtime.checkpoints.bundle import Bundle
from omnivoice_rt.runtime.checkpoints.checkpoint import Checkpoint
from omnivoice_rt.runtime.engine.backend import Backend
from omnivoice_rt.runtime.engine.engine import Engine
from omnivoice_rt.runtime.engine.limits import Limits, rows_within
from omnivoice_rt.runtime.errors import EngineError, InvalidRequest
from omnivoice_rt.runtime.model.devices import cuda_problem, has_nvidia_gpu
from omnivoice_rt.runtime.model.placement import Placement

logger = logging.getLogger(__name__)

BACKENDS = ("auto", "torch", "onnx", "tensorrt")


def start_engine(
    checkpoint: Checkpoint,
    device: str = "auto",
    backend: str = "auto",
    precision: str = "auto",
    max_memory: float | None = None,
) -> Engine:
    """`max_memory` is in GiB."""
    chosen = choose_backend(checkpoint, device, backend, precision)
    try:
        engine = Engine(chosen, limits_for(chosen, max_memory))
    except chosen.out_of_memory as error:
        problem = f"the model does not fit in the free memory of {chosen.device}; set max_memory"
        raise EngineError(problem) from error
    logger.log(logging.WARNING if chosen.hindrances else logging.INFO, "%s", describe(chosen))
    return engine


def describe(backend: Backend) -> str:
    line = (
        f"Running {backend.name} on {backend.device} in {backend.precision}, with {backend.kernels} kernels"
    )
    return ". ".join([line, *backend.hindrances]) + "."


def limits_for(backend: Backend, max_memory: float | None) -> Limits:
    rows = rows_within(max_memory, backend.memory_needed, backend.precision)
    return Limits(rows, min(rows, backend.batch_rows))


def choose_backend(checkpoint: Checkpoint, device: str, backend: str, precision: str) -> Backend:
    if backend not in BACKENDS:
        raise InvalidRequest("backend", f"must be one of {', '.join(BACKENDS)}")
    if isinstance(checkpoint, Bundle):
        return _for_bundle(checkpoint, device, backend, precision)
    if backend not in ("auto", "torch"):
        raise InvalidRequest(
            "backend",
            f"{backend} runs a bundle: make one with `omnivoice-rt export DIR`, and pass it as the model",
        )
    placement = Placement.choose(device, precision)
    chosen = TorchBackend.fastest(checkpoint, placement)
    if device == "auto" and placement.device.type == "cpu" and has_nvidia_gpu():
        chosen.hindrances.append(f"The GPU is not used, because {cuda_problem()}")
    return chosen


def _for_bundle(bundle: Bundle, device: str, backend: str, precision: str) -> Backend:
    """`auto` takes only what is known to work, which is ONNX Runtime on the CPU."""
    if precision not in ("auto", exported := bundle.manifest.precision):
        raise InvalidRequest(
            "precision", f"{bundle.name} was exported in {exported}; export another for {precision}"
        )
    if backend == "torch":
        raise InvalidRequest("backend", "torch runs a checkpoint, and a bundle runs on onnx or tensorrt")
    chosen = {"auto": "cuda" if backend == "tensorrt" else "cpu"}.get(device, device)
    placement = Placement.choose(chosen, exported)
    if backend == "tensorrt" or placement.device.type == "cuda":
        check_precision(exported)
        if backend == "auto":
            raise InvalidRequest("backend", "to run a bundle on a GPU, name tensorrt or onnx")
        if placement.device.type != "cuda":
            raise InvalidRequest("device", "tensorrt needs a CUDA device")
    if backend == "tensorrt":
        from omnivoice_rt.runtime.backends.tensorrt.backend import TensorRtBackend

        return TensorRtBackend.fastest(bundle, placement)
    from omnivoice_rt.runtime.backends.onnx.version1 import Version1Backend

    onnx = Version1Backend(bundle, placement)
    if device == "auto" and exported != "int8" and has_nvidia_gpu():
        onnx.hindrances.append("For the GPU, ask for backend tensorrt, or onnx on device cuda")
    return onnx
