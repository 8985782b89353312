"""What a result was measured on: the device, its matrix ceiling, its memory and the software."""

from __future__ import annotations

import contextlib
import importlib.metadata
import os
import platform
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

import torch

from omnivoice_rt.bench.timing import Repeats
from omnivoice_rt.kernels.product import Weight, linear
from omnivoice_rt.runtime.model.formats import CpuFormat
from omnivoice_rt.runtime.model.placement import DTYPES, Placement

GIB = 2**30
PACKAGES = ("omnivoice-rt", "torch", "triton", "numpy", "onnxruntime", "onnxruntime-gpu", "tensorrt")
CHECKOUT = Path(__file__).resolve().parents[2]


def describe_machine(device: str, packages: Iterable[str] = ()) -> dict[str, Any]:
    versions = {"python": platform.python_version(), "cuda": torch.version.cuda}
    for package in (*PACKAGES, *packages):
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            versions[package] = importlib.metadata.version(package)
    processor = _proc_field("cpuinfo", "model name") or platform.processor() or platform.machine()
    return {
        "device": torch.cuda.get_device_name(device) if device.startswith("cuda") else processor,
        "host": {"processor": processor, "threads": torch.get_num_threads(), "system": platform.platform()},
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
    return {
        "resident_gib": int(resident.split()[0]) * 1024 / GIB if resident else None,
        "device_gib": torch.cuda.max_memory_reserved(device) / GIB if device.startswith("cuda") else None,
    }


def matrix_ceiling(device: str, precision: str) -> dict[str, Any]:
    """The best rate of one large product on random data, in the engine's precision."""
    rows, inner, columns, in_a_row = (768, 1024, 3072, 1) if device == "cpu" else (8192, 8192, 8192, 5)
    left, weight = torch.randn(rows, inner, device=device), torch.randn(columns, inner, device=device)
    seconds = min(_best_seconds(product, in_a_row) for product in _products(left, weight, precision))
    del left, weight
    if device.startswith("cuda"):
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats(device)
    shape = [rows, inner, columns]
    return {"tflops": 2 * rows * inner * columns / seconds / 1e12, "precision": precision, "shape": shape}


def _products(left: torch.Tensor, weight: torch.Tensor, precision: str) -> list[Callable[[], torch.Tensor]]:
    if precision == "int8":
        left, weight = ((operand * 20).to(torch.int8) for operand in (left, weight))
        return [partial(torch._int_mm, left, weight.T)]
    forms: list[Weight] = [weight.to(DTYPES[precision])]
    if left.is_cpu:  # A weight that is prepared once can be several times as fast.
        forms.append(CpuFormat(Placement(left.device, precision)).weight(weight))
    return [partial(linear, left.to(form.dtype), form) for form in forms]


def _best_seconds(product: Callable[[], torch.Tensor], in_a_row: int) -> float:
    def timed(count: int) -> float:
        start = time.perf_counter()
        for _ in range(count):
            result = product()
        result[0, 0].item()  # Waits for the device.
        return (time.perf_counter() - start) / count

    timed(1)
    return min(timed(in_a_row) for _ in Repeats(seconds=0.3))


def _proc_field(file: str, field: str) -> str | None:
    if sys.platform != "linux":
        return None
    found = re.search(rf"^{field}\s*:\s*(.+)$", Path("/proc", file).read_text(), re.MULTILINE)
    return found[1] if found else None
