"""One large product on random data, in each form that a library has for it. A call waits for its result."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

Shape = tuple[int, int, int]
"""Rows, inner size and columns."""
Product = Callable[[int], object]
"""Runs it this many times in a row."""


def torch_products(shape: Shape, device: str, precision: str) -> list[Product]:
    import torch

    from omnivoice_rt.kernels.product import Weight, linear
    from omnivoice_rt.runtime.model.formats import CpuFormat
    from omnivoice_rt.runtime.model.placement import DTYPES, Placement

    def repeated(product: Callable[[], torch.Tensor], count: int) -> object:
        for _ in range(count):
            result = product()
        return result[0, 0].item()

    rows, inner, columns = shape
    left, weight = torch.randn(rows, inner, device=device), torch.randn(columns, inner, device=device)
    if precision == "int8":
        left, weight = ((operand * 20).to(torch.int8) for operand in (left, weight))
        return [partial(repeated, partial(torch._int_mm, left, weight.T))]
    forms: list[Weight] = [weight.to(DTYPES[precision])]
    if left.is_cpu:  # A weight that is prepared once can be several times as fast.
        forms.append(CpuFormat(Placement(left.device, precision)).weight(weight))
    return [partial(repeated, partial(linear, left.to(form.dtype), form)) for form in forms]


def onnx_products(shape: Shape, device: str, precision: str) -> list[Product]:
    """On a GPU, the time includes copying the operands there and the result back."""
    import onnxruntime as ort

    from omnivoice_rt.runtime.backends.onnx.product import product_model
    from omnivoice_rt.runtime.backends.onnx.providers import attach
    from omnivoice_rt.runtime.backends.onnx.session import session_options

    is_half = precision == "fp16" and device.startswith("cuda")  # Elsewhere its products are float32.
    kinds = ["uint8", "int8", "int32"] if precision == "int8" else 3 * ["float16" if is_half else "float32"]
    options, random = session_options(), np.random.default_rng(0)
    session = ort.InferenceSession(product_model(*kinds), options, attach(device, options))
    left, right = random.uniform(0, 4, shape[:2]), random.uniform(0, 4, shape[1:])
    inputs = {"a": left.astype(kinds[0]), "b": right.astype(kinds[1])}
    return [lambda count: [session.run(None, inputs) for _ in range(count)]]
