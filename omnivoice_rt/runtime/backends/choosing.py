"""From a checkpoint and the user's settings to a running engine. A library is imported once it is chosen."""

from __future__ import annotations

import importlib.util
import logging
import math
import platform
import re
import sys

from omnivoice_rt.runtime.checkpoints.bundle import Bundle
from omnivoice_rt.runtime.checkpoints.checkpoint import Checkpoint
from omnivoice_rt.runtime.checkpoints.manifest import check_gpu_precision
from omnivoice_rt.runtime.engine.backend import Backend
from omnivoice_rt.runtime.engine.engine import Engine
from omnivoice_rt.runtime.engine.limits import BUCKETS, Limits
from omnivoice_rt.runtime.errors import CheckpointError, EngineError, InvalidRequest

logger = logging.getLogger(__name__)

BACKENDS = ("auto", "torch", "onnx", "tensorrt")
_FEWEST_ROWS = 512
_ON_WEBGPU = "make a bundle with `omnivoice-rt export DIR --precision fp16`, and run it on device webgpu"


def start_engine(
    checkpoint: Checkpoint,
    device: str = "auto",
    backend: str = "auto",
    precision: str = "auto",
    max_memory: float | None = None,
) -> Engine:
    """`max_memory` is in GiB."""
    chosen = choose_backend(checkpoint, device, backend, precision, max_memory)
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
    """The largest bucket that fits. A backend needs infinity for one that it cannot hold at all."""
    budget = sys.float_info.max if max_memory is None else max_memory
    rows = max((rows for rows in BUCKETS if backend.memory_needed(rows) <= budget), default=0)
    if rows < _FEWEST_ROWS:
        least = math.ceil(100 * backend.memory_needed(_FEWEST_ROWS)) / 100
        raise InvalidRequest("max_memory", f"this model needs at least {least} GiB in {backend.precision}")
    return Limits(rows, min(rows, backend.batch_rows))


def choose_backend(
    checkpoint: Checkpoint, device: str, backend: str, precision: str, max_memory: float | None = None
) -> Backend:
    if backend not in BACKENDS:
        raise InvalidRequest("backend", f"must be one of {', '.join(BACKENDS)}")
    if re.fullmatch(r"(mps|xpu)(:\d+)?", str(device)):
        remedy = "ask for webgpu" if isinstance(checkpoint, Bundle) else _ON_WEBGPU
        raise InvalidRequest(
            "device", f"{device} is PyTorch's name, and such GPUs run through WebGPU: {remedy}"
        )
    if isinstance(checkpoint, Bundle):
        return _for_bundle(checkpoint, device, backend, precision, max_memory)
    if device == "webgpu":
        raise InvalidRequest("device", f"webgpu runs no checkpoint: {_ON_WEBGPU}")
    if backend not in ("auto", "torch"):
        raise InvalidRequest(
            "backend",
            f"{backend} runs a bundle: make one with `omnivoice-rt export DIR`, and pass it as the model",
        )
    return _for_checkpoint(checkpoint, device, precision)


def _for_checkpoint(checkpoint: Checkpoint, device: str, precision: str) -> Backend:
    from omnivoice_rt.runtime.backends.pytorch.backend import TorchBackend
    from omnivoice_rt.runtime.model.devices import cuda_problem, has_nvidia_gpu
    from omnivoice_rt.runtime.model.placement import Placement

    placement = Placement.choose(device, precision)
    chosen = TorchBackend.fastest(checkpoint, placement)
    if device == "auto" and placement.device.type == "cpu":
        if has_nvidia_gpu():
            chosen.hindrances.append(f"The GPU is not used, because {cuda_problem()}")
        elif (sys.platform, platform.machine()) == ("darwin", "arm64"):
            chosen.hindrances.append(f"For the GPU, {_ON_WEBGPU}")
    return chosen


def _for_bundle(
    bundle: Bundle, device: str, backend: str, precision: str, max_memory: float | None
) -> Backend:
    """`auto` never takes CUDA, which has two backends, and libraries that must match the driver."""
    if precision not in ("auto", exported := bundle.manifest.precision):
        raise InvalidRequest(
            "precision", f"{bundle.name} was exported in {exported}; export another for {precision}"
        )
    if backend == "torch":
        raise InvalidRequest("backend", "torch runs a checkpoint, and a bundle runs on onnx or tensorrt")
    if not re.fullmatch(r"auto|cpu|webgpu|cuda(:\d+)?", str(device)):
        raise InvalidRequest("device", "must be auto, cpu, webgpu, cuda or cuda:N")
    if backend == "tensorrt" or device not in ("auto", "cpu"):
        check_gpu_precision(exported)
    if backend == "tensorrt":
        return _on_tensorrt(bundle, "cuda" if device == "auto" else device)
    if backend == "auto" and device.startswith("cuda"):
        raise InvalidRequest("backend", "to run a bundle on CUDA, name tensorrt or onnx")

    from omnivoice_rt.runtime.backends.onnx import placing
    from omnivoice_rt.runtime.backends.onnx.backend import OnnxBackend

    if bundle.manifest.version == 1:
        chosen = _for_version_1(bundle, device)
    else:
        chosen = placing.fastest(bundle, max_memory) if device == "auto" else OnnxBackend(bundle, device)
    if device == "auto" and chosen.device == "cpu" and exported != "int8" and placing.has_cuda_driver():
        chosen.hindrances.append("For CUDA, ask for backend tensorrt, or onnx on device cuda")
    return chosen


def _on_tensorrt(bundle: Bundle, device: str) -> Backend:
    from omnivoice_rt.runtime.backends.tensorrt.backend import TensorRtBackend
    from omnivoice_rt.runtime.model.placement import Placement

    if not device.startswith("cuda"):
        raise InvalidRequest("device", "tensorrt needs a CUDA device")
    return TensorRtBackend.fastest(bundle, Placement.choose(device, bundle.manifest.precision))


def _for_version_1(bundle: Bundle, device: str) -> Backend:
    if device == "webgpu" or not importlib.util.find_spec("torch"):
        raise CheckpointError(
            f"{bundle.name} is a bundle of format 1, which needs PyTorch and cannot run on webgpu; "
            "export it again with this release"
        )
    from omnivoice_rt.runtime.backends.onnx.version1 import Version1Backend
    from omnivoice_rt.runtime.model.placement import Placement

    placement = Placement.choose("cpu" if device == "auto" else device, bundle.manifest.precision)
    return Version1Backend(bundle, placement)
