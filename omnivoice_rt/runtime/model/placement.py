"""Where the networks run, and in what precision."""

from __future__ import annotations

from typing import NamedTuple

import torch

from omnivoice_rt.kernels.cpu import processor
from omnivoice_rt.runtime.errors import InvalidRequest

DTYPES = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}
PRECISIONS = (*DTYPES, "int8")


class Placement(NamedTuple):
    device: torch.device
    precision: str

    @classmethod
    def choose(cls, device: str = "auto", precision: str = "auto") -> Placement:
        if precision not in ("auto", *PRECISIONS):
            raise InvalidRequest("precision", f"must be auto or one of {', '.join(PRECISIONS)}")
        where = _device(device)
        return cls(where, _default_precision(where) if precision == "auto" else precision)

    @property
    def float_precision(self) -> str:
        """That of all but the backbone's matrices, which alone may be int8."""
        if self.precision != "int8":
            return self.precision
        return "fp16" if self.device.type == "cuda" else "bf16" if processor.has_native_bf16() else "fp32"


def _default_precision(device: torch.device) -> str:
    if device.type == "cuda":
        return "fp16"
    return "bf16" if processor.has_native_bf16() else "fp16" if processor.has_fbgemm() else "fp32"


def _device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    kind, _, index = str(name).partition(":")
    if name == "cpu":
        return torch.device("cpu")
    if kind != "cuda" or (index and not index.isdecimal()):
        raise InvalidRequest("device", "must be auto, cpu, cuda or cuda:N")
    if int(index or 0) >= (count := torch.cuda.device_count()):
        raise InvalidRequest("device", f"{name} was asked for, but PyTorch sees {count} CUDA devices")
    return torch.device("cuda", int(index) if index else torch.cuda.current_device())
