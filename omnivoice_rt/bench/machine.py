"""What a result was measured on: the device, its matrix ceiling, its memory and the software."""

from __future__ import annotations

import contextlib
import importlib.metadata
import importlib.util
import math
import os
import platform
import re
import subprocess
import sys
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from omnivoice_rt.bench.products import Product, onnx_products, torch_products
from omnivoice_rt.bench.timing import Repeats
from omnivoice_rt.runtime.backends.onnx.threads import thread_count

GIB = 2**30
PACKAGES = ["omnivoice-rt", "torch", "triton", "numpy", "tensorrt"]
PACKAGES += ["onnxruntime", "onnxruntime-gpu", "onnxruntime-ep-webgpu"]
CHECKOUT = Path(__file__).resolve().parents[2]


def describe_machine(device: str, packages: Iterable[str] = ()) -> dict[str, Any]:
    torch = _torch_for(device)
    versions = {"python": platform.python_version(), "cuda": torch and torch.version.cuda}
    for package in (*PACKAGES, *packages):
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            versions[package] = importlib.metadata.version(package)
    processor = _proc_field("cpuinfo", "model name") or platform.processor() or platform.machine()
    threads = torch.get_num_threads() if torch else thread_count() or os.cpu_count()
    return {
        "device": processor if device == "cpu" else torch.cuda.get_device_name(device) if torch else device,
        "host": {"processor": processor, "threads": threads, "system": platform.platform()},
        "versions": versions,
        "commit": find_commit(),
    }


def find_commit(checkout: Path = CHECKOUT) -> str | None:
    """An installed package may lie inside somebody else's repository, so only the checkout's own counts."""
    if (checkout / ".git").exists():
        describe = [
            "git",
            "-C",
            str(checkout),
            "describe",
            "--always",
            "--dirty",
            "--abbrev=12",
            "--exclude=*",
        ]
        with contextlib.suppress(OSError, subprocess.CalledProcessError):
            return subprocess.run(describe, capture_output=True, text=True, check=True).stdout.strip()
    return os.environ.get("OMNIVOICE_COMMIT")


def peak_memory(device: str) -> dict[str, float | None]:
    """The most that this process has held, in GiB, on the host and on a GPU."""
    # Not ru_maxrss, which on Linux starts from the parent's peak.
    resident = _proc_field("self/status", "VmHWM")
    torch = device != "cpu" and _torch_for(device)
    return {
        "resident_gib": int(resident.split()[0]) * 1024 / GIB if resident else None,
        "device_gib": torch.cuda.max_memory_reserved(device) / GIB if torch else None,
    }


def matrix_ceiling(device: str, precision: str) -> dict[str, Any]:
    """The best rate of one large product on random data, in the engine's precision."""
    torch = _torch_for(device)
    side, in_a_row = (8192, 5) if torch and device != "cpu" else (2048, 1)
    shape = (768, 1024, 3072) if device == "cpu" else (side, side, side)
    products = (torch_products if torch else onnx_products)(shape, device, precision)
    seconds = min(_best_seconds(product, in_a_row) for product in products)
    del products
    if torch and device != "cpu":
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats(device)
    return {"tflops": 2 * math.prod(shape) / seconds / 1e12, "precision": precision, "shape": list(shape)}


def _torch_for(device: str) -> Any:
    """PyTorch, if it serves this device in this process. A bundle runs without it."""
    if device.startswith("cuda") and importlib.util.find_spec("torch"):
        torch = importlib.import_module("torch")
        return torch if torch.cuda.is_available() else None
    return sys.modules.get("torch") if device == "cpu" else None


def _best_seconds(product: Product, in_a_row: int) -> float:
    def timed(count: int) -> float:
        start = time.perf_counter()
        product(count)
        return (time.perf_counter() - start) / count

    timed(1)
    return min(timed(in_a_row) for _ in Repeats(seconds=0.3))


def _proc_field(file: str, field: str) -> str | None:
    if sys.platform != "linux":
        return None
    found = re.search(rf"^{field}\s*:\s*(.+)$", Path("/proc", file).read_text(), re.MULTILINE)
    return found[1] if found else None
