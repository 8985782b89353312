"""ONNX Runtime's execution provider for each device, and why one cannot be had."""

from __future__ import annotations

import importlib.metadata
import importlib.util
from functools import cache
from typing import Any

import onnxruntime as ort

from omnivoice_rt.runtime.errors import EngineError

PROVIDERS = {
    "cpu": "CPUExecutionProvider",
    "cuda": "CUDAExecutionProvider",
    "webgpu": "WebGpuExecutionProvider",
}


def attach(device: str, options: ort.SessionOptions) -> list[Any] | None:
    """A session's `providers` argument. A plugin goes into its options instead."""
    kind, _, index = device.partition(":")
    if kind == "cpu":
        return [PROVIDERS[kind]]
    if kind == "webgpu":
        if problem := webgpu_problem():
            raise EngineError(f"webgpu was asked for, but {problem}")
        options.add_provider_for_devices(_webgpu_devices()[:1], {"enableMatmulFp32Accumulation": "1"})
        return None
    if PROVIDERS[kind] not in ort.get_available_providers():
        raise EngineError(_why_no_cuda())
    ort.preload_dlls()  # CUDA and cuDNN, where pip has installed them.
    settings = {
        "device_id": index or "0",
        "use_tf32": "0",
        # The default times every algorithm again for each new length.
        "cudnn_conv_algo_search": "HEURISTIC",
        "arena_extend_strategy": "kSameAsRequested",
    }
    return [(PROVIDERS[kind], settings)]


def has_webgpu_plugin() -> bool:
    return importlib.util.find_spec("onnxruntime_ep_webgpu") is not None


def webgpu_problem() -> str | None:
    if not has_webgpu_plugin():
        return "its provider is missing: pip install onnxruntime-ep-webgpu (Python 3.11 or later)"
    try:
        if _webgpu_devices():
            return None
    except Exception as error:  # ONNX Runtime's errors share no narrower class.
        return f"its provider does not load ({error}); upgrade onnxruntime"
    return "it finds no GPU; on Linux it needs libvulkan.so.1 and the GPU's Vulkan driver"


@cache
def _webgpu_devices() -> list[Any]:
    import onnxruntime_ep_webgpu

    ort.register_execution_provider_library("omnivoice-rt", onnxruntime_ep_webgpu.get_library_path())
    return [device for device in ort.get_ep_devices() if device.ep_name == PROVIDERS["webgpu"]]


def _why_no_cuda() -> str:
    try:
        importlib.metadata.version("onnxruntime-gpu")
    except importlib.metadata.PackageNotFoundError:
        cause = "this onnxruntime is the build for CPUs"
    else:
        cause = "onnxruntime has overwritten onnxruntime-gpu, as installing the onnx or export extra does"
    return (
        f"there is no CUDAExecutionProvider, because {cause}. To repair it: "
        "pip uninstall -y onnxruntime onnxruntime-gpu && pip install onnxruntime-gpu"
    )
