"""What a graph is given in place of the runtime's own indexing, sort, norm, rotation and 8-bit product.

PyTorch 2.8 takes a translation only if its parameters have the names of the ATen operator's.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import torch
from onnxscript import ir, opset18, opset23
from torch import Tensor

from omnivoice_rt.kernels.int8 import Int8Weight, Quantized
from omnivoice_rt.kernels.qk_norm_rope import Rotation


def gather_rows(self: Any, indices: Sequence[Any]) -> Any:
    """self[rows], which the exporter would make the much slower GatherND, with indices that it refuses."""
    (rows,) = indices
    return opset18.Gather(self, rows)


def stable_sort(self: Any, stable: bool = True, dim: int = -1, descending: bool = False) -> Any:
    """Of a vector. WebGPU's TopK does not keep equal values in order, and leaves float64 to the CPU's."""
    op: Any = opset18
    values, order = op.TopK(op.Cast(self, to=ir.DataType.DOUBLE), op.Shape(self), largest=descending)
    return op.CastLike(values, self), order


def fused_norm(input: Any, normalized_shape: Sequence[int], weight: None = None, eps: float = 0.0) -> Any:
    """For a norm with no gain, the exporter's own translation fills an array of ones on every run."""
    ones: Any = opset23.Constant(value_floats=[1.0] * normalized_shape[0])
    return opset23.RMSNormalization(input, ones, epsilon=eps)


class FusedRotation(Rotation):
    @cached_property
    def _tables(self) -> list[Tensor]:
        return [table[:, None] for table in self.cos_sin]

    def apply(self, x: Tensor) -> Tensor:
        """Each row is a batch of one position, which needs no transpose."""
        x = x[:, :, None]
        rotated = torch.onnx.ops.symbolic("RotaryEmbedding", (x, *self._tables), dtype=x.dtype, shape=x.shape)
        return rotated.squeeze(2)


class OnnxInt8Weight(Int8Weight):
    """Unsigned inputs by signed weights, which is over twice as fast as any other pair.

    On x86 without VNNI that saturates, unless the session has `session.x64quantprecision`.
    """

    _ZERO = torch.tensor(128, dtype=torch.uint8)

    def __init__(self, quantized: Quantized, result_dtype: torch.dtype) -> None:
        super().__init__(quantized, result_dtype)
        self.values = self.values.T.contiguous()

    def _product(self, whole: Tensor) -> Tensor:
        inputs = (whole + 128).to(torch.uint8), self.values, self._ZERO
        shape = whole.shape[0], self.values.shape[1]
        sums = torch.onnx.ops.symbolic("MatMulInteger", inputs, dtype=torch.int32, shape=shape)
        return sums.float() * self.scales
