"""Choosing between a CPU and WebGPU by trying both."""

from __future__ import annotations

import shutil
import sys
from pathlib import Path

from omnivoice_rt.runtime.backends.check import PROBE_LIMITS
from omnivoice_rt.runtime.backends.onnx.backend import OnnxBackend
from omnivoice_rt.runtime.backends.onnx.providers import webgpu_problem
from omnivoice_rt.runtime.checkpoints.bundle import Bundle
from omnivoice_rt.runtime.errors import EngineError


def fastest(bundle: Bundle, max_memory: float | None) -> OnnxBackend:
    """WebGPU, if it passes the load check and is faster than the CPU. Only one is loaded at a time."""
    cpu, gpu = OnnxBackend(bundle, "cpu"), OnnxBackend(bundle, "webgpu")
    if cpu.precision == "int8":
        return cpu
    if problem := webgpu_problem():
        if _has_gpu():
            cpu.hindrances.append(f"WebGPU is not used, because {problem}")
        return cpu
    if max_memory is not None and cpu.memory_needed(PROBE_LIMITS.max_rows) > max_memory:
        return gpu  # The CPU holds fp16 weights at twice their size.
    try:
        cpu_seconds = cpu.trial()
    except MemoryError:
        return gpu
    finally:
        cpu.unload()
    try:
        if gpu.trial() < cpu_seconds:
            return gpu
        cpu.hindrances.append("WebGPU is slower here, and asking for device cpu skips trying it")
    except (EngineError, MemoryError) as error:
        cpu.hindrances.append(f"WebGPU is not used, because {str(error).rstrip('.')}")
    gpu.unload()
    return cpu


def has_cuda_driver() -> bool:
    return Path("/etc/nv_tegra_release").exists() or bool(shutil.which("nvidia-smi"))


def _has_gpu() -> bool:
    return sys.platform in ("darwin", "win32") or any(Path("/dev/dri").glob("render*")) or has_cuda_driver()
