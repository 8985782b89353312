"""Where the networks run, and in what precision."""

from __future__ import annotations

from typing import NamedTuple

import torch

from omnivoice_rt.kernels.cpu import processor
from omnivoice_rt.runtime.errors import InvalidRequest
from omnivoice_rt.runtime.model.devices import find_device

DTYPES = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}
PRECISIONS = (*DTYPES, "int8")


class Placement(NamedTuple):
    device: torch.device
    precision: str

    @classmethod
    def choose(cls, device: str = "auto", precision: str = "auto") -> Placement:
        if precision not in ("auto", *PRECISIONS):
            raise InvalidRequest("precision", f"must be auto or one of {', '.join(PRECISIONS)}")
        where = find_device(device)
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
