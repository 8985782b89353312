"""Finding the device that was asked for, and why a machine's GPU cannot be used."""

from __future__ import annotations

import os
import shutil
import warnings
from pathlib import Path

import torch

from omnivoice_rt.kernels.launch import HAS_TRITON
from omnivoice_rt.runtime.errors import InvalidRequest

_INSTALL = "install a build for this card and driver from pytorch.org"
TRITON_NEEDS = (
    "It needs a C compiler, Python's headers, a cache folder that it can write to, and a release that knows "
    "this GPU"
)


def find_device(name: str) -> torch.device:
    if name == "cpu" or (name == "auto" and (not has_nvidia_gpu() or cuda_problem())):
        return torch.device("cpu")
    kind, _, index = ("cuda" if name == "auto" else str(name)).partition(":")
    if kind != "cuda" or (index and not index.isdecimal()):
        raise InvalidRequest("device", "must be auto, cpu, cuda or cuda:N")
    if problem := cuda_problem(int(index) if index else None):
        raise InvalidRequest("device", f"{name} was asked for, but {problem}")
    return torch.device("cuda", int(index) if index else torch.cuda.current_device())


def has_nvidia_gpu() -> bool:
    """The driver's own files show it even where PyTorch cannot."""
    is_jetson = Path("/etc/nv_tegra_release").exists()
    return is_jetson or bool(shutil.which("nvidia-smi")) or torch.cuda.device_count() > 0


def cuda_problem(index: int | None = None) -> str | None:
    """Why a kernel does not run on this card, with the repair. `is_available` does not try one."""
    if not torch.backends.cuda.is_built():
        return f"PyTorch {torch.__version__} is a build for CPUs only; {_INSTALL}"
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # It would say the same at length.
        try:
            torch.cuda.init()
        except RuntimeError as error:
            cause = str(error).partition(". ")[0].partition("\n")[0]
            return (
                f"CUDA {torch.version.cuda} does not start ({cause}); update NVIDIA's driver, or {_INSTALL}"
            )
        if (index or 0) >= (count := torch.cuda.device_count()):
            return f"PyTorch sees {count} CUDA devices"
        try:
            torch.ones(1, device="cuda" if index is None else f"cuda:{index}").item()
        except RuntimeError as error:
            card, cause = torch.cuda.get_device_name(index), str(error).partition("\n")[0]
            if "no kernel image" not in cause:
                return f"the {card} fails ({cause})"
            return f"PyTorch {torch.__version__} has no kernels for the {card}; {_INSTALL}"
    return None


def why_no_triton(device: torch.device) -> str | None:
    if os.environ.get("OMNIVOICE_TRITON") == "0":
        return "OMNIVOICE_TRITON is 0"
    if torch.version.hip is not None or torch.cuda.get_device_capability(device) < (8, 0):
        return "they need an NVIDIA card of compute capability 8.0 or later"
    if not HAS_TRITON:
        return "they need Triton 3.6 or later: install torch 2.10 or later, or on Windows triton-windows"
    return None
