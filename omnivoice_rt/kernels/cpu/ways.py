"""The ways in which a CPU can run the backbone's ops, by the names that the tuner knows them by."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from omnivoice_rt.kernels.choices import Choices
from omnivoice_rt.kernels.cpu import processor
from omnivoice_rt.kernels.cpu.weights import BlockedWeight, FbgemmWeight, OneDnnWeight

PRODUCTS: dict[str, Callable[[Tensor], Any]] = {
    "onednn": OneDnnWeight,
    "mkl": BlockedWeight,
    "fbgemm": FbgemmWeight,
    "pytorch": Tensor.clone,
}


def candidate_ways(dtype: torch.dtype) -> dict[str, list[str]]:
    """For weights of this type, the likeliest to be fastest first.

    PyTorch's own product is only a last resort, since a row's result in it depends on the other rows.
    """
    usable = {
        "onednn": processor.onednn_takes(dtype),
        "mkl": dtype == torch.float32 and torch.backends.mkl.is_available(),
        "fbgemm": dtype == torch.float16 and processor.has_fbgemm(),
    }
    products = [name for name in usable if usable[name]] or ["pytorch"]
    if "mkl" in products and processor.mkl_beats_onednn():
        products.reverse()
    return {
        "product": products,
        "attention": ["flash", "products"][: 1 + processor.onednn_takes(torch.float32)],
    }


def default_ways(dtype: torch.dtype) -> Choices:
    return Choices({}).replacing(**{op: ways[0] for op, ways in candidate_ways(dtype).items()})
