"""From a function of tensors to an ONNX graph whose sizes may vary."""

from __future__ import annotations

import logging
import warnings
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from itertools import count
from typing import Any

import torch
from onnxscript import ir
from torch import Tensor

from omnivoice_rt.export.operators import fused_norm, gather_rows, stable_sort

OPSETS = {"fused": 23, "plain": 18}

Signature = dict[str, tuple[torch.dtype, list[int | str]]]
"""Each input's type and shape, with a name for each size that varies."""


class _Traced(torch.nn.Module):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__()
        self._function = function

    def forward(self, inputs: Mapping[str, Tensor]) -> Any:
        return self._function(*inputs.values())


def trace(
    function: Callable[..., Any], inputs: Signature, outputs: Sequence[str], operators: str
) -> ir.Model:
    # No two examples have the same size, and none has a size of 1, which would be taken for fixed.
    sizes: dict[str, int] = defaultdict(count(11, 2).__next__)
    examples, varying = {}, {}
    for name, (dtype, shape) in inputs.items():
        examples[name] = torch.zeros([sizes[n] if isinstance(n, str) else n for n in shape], dtype=dtype)
        varying[name] = {axis: n for axis, n in enumerate(shape) if isinstance(n, str)}
    aten = torch.ops.aten
    translations: dict[Any, Any] = {aten.index.Tensor: gather_rows, aten.sort.stable: stable_sort}
    if operators == "fused":
        translations[aten.rms_norm.default] = fused_norm
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        program = torch.onnx.export(
            _Traced(function).eval(),
            (examples, {}),
            input_names=list(inputs),
            output_names=list(outputs),
            dynamic_shapes=(varying,),
            opset_version=OPSETS[operators],
            dynamo=True,
            custom_translation_table=translations,
            verbose=False,
        )
    assert program is not None
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # Stack traces, with this machine's paths.
    return program.model
