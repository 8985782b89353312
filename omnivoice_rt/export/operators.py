"""What the runtime's backbone is given in place of its own attention, norm, rotation and 8-bit product."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import torch
from onnxscript import opset23
from torch import Tensor

from omnivoice_rt.kernels.cpu.int8 import Int8Weight, Quantized
from omnivoice_rt.kernels.qk_norm_rope import Rotation
from omnivoice_rt.runtime.checkpoints.config import BackboneConfig

# Finite, so that a sequence that is all padding stays finite too, and within the range of fp16.
_MASKED = -30_000.0


class GatheredAttention:
    """Attention over [sequences, longest], for packed rows. `runtime.backends.gathering` makes its tables."""

    def __init__(
        self, config: BackboneConfig, dtype: torch.dtype, members: Tensor, lengths: Tensor, slots: Tensor
    ) -> None:
        self._config, self._members, self._slots = config, members, slots
        is_key = torch.arange(members.shape[1], dtype=torch.int32) < lengths[:, None]
        self._mask = self._shaped(torch.where(is_key, 0.0, _MASKED)[:, None, None], dtype)

    def __call__(self, qkv: Tensor, layer: int) -> Tensor:
        heads = [self._config.heads, self._config.kv_heads, self._config.kv_heads]
        by_head = (_rows(part, self._members).transpose(1, 2) for part in qkv.split(heads, dim=1))
        return _rows(self._attend(*by_head).transpose(1, 2).flatten(2).flatten(0, 1), self._slots)

    def _shaped(self, mask: Tensor, dtype: torch.dtype) -> Tensor:
        return mask

    def _attend(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        # The heads that share their keys lie end to end, so that no key is copied.
        stacked = query.reshape(query.shape[0], self._config.kv_heads, -1, self._config.head_dim)
        scores = (stacked * self._config.head_dim**-0.5).float() @ key.float().transpose(2, 3)
        return ((scores + self._mask).softmax(-1).to(value.dtype) @ value).reshape(query.shape)


class FusedAttention(GatheredAttention):
    def _shaped(self, mask: Tensor, dtype: torch.dtype) -> Tensor:
        # ONNX Runtime does not broadcast a mask over the queries.
        return mask.to(dtype).expand(-1, -1, mask.shape[3], -1)

    def _attend(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        return torch.onnx.ops.symbolic(
            "Attention", (query, key, value, self._mask), dtype=query.dtype, shape=query.shape
        )


def _rows(table: Tensor, indices: Tensor) -> Tensor:
    """table[indices] as one Gather, where indexing would export as the much slower GatherND."""
    shape = [*indices.shape, *table.shape[1:]]
    return torch.onnx.ops.symbolic("Gather", (table, indices), dtype=table.dtype, shape=shape)


def fused_norm(x: Any, shape: Sequence[int], weight: None = None, eps: float = 0.0) -> Any:
    """For a norm with no gain, the exporter's own translation builds ones as large as x on every run."""
    ones: Any = opset23.Constant(value_floats=[1.0] * shape[0])
    return opset23.RMSNormalization(x, ones, epsilon=eps)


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
    """Both sides are unsigned: unsigned by signed saturates on processors without VNNI."""

    _ZERO = torch.tensor(128, dtype=torch.uint8)

    def __init__(self, quantized: Quantized, result_dtype: torch.dtype) -> None:
        super().__init__(quantized, result_dtype)
        self.values = (self.values.T.contiguous().short() + 128).byte()

    def _product(self, whole: Tensor) -> Tensor:
        inputs = (whole + 128).to(torch.uint8), self.values, self._ZERO, self._ZERO
        shape = whole.shape[0], self.values.shape[1]
        sums = torch.onnx.ops.symbolic("MatMulInteger", inputs, dtype=torch.int32, shape=shape)
        return sums.float() * self.scales
