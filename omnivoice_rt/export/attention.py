"""Attention for a graph. Products stay packed, and rows are gathered into padded sequences for this alone."""

from __future__ import annotations

import torch
from torch import Tensor

from omnivoice_rt.runtime.checkpoints.config import BackboneConfig

# Finite, so that a sequence that is all padding stays finite too, and within the range of fp16.
_MASKED = -30_000.0


def _mask(is_key: Tensor) -> Tensor:
    return torch.where(is_key, 0.0, _MASKED)[:, None, None]


def _attend(query: Tensor, key: Tensor, value: Tensor, mask: Tensor) -> Tensor:
    """Each is [sequences, KV heads, rows, head_dim]: the heads that share their keys lie end to end."""
    scores = (query * query.shape[3] ** -0.5).float() @ key.float().transpose(2, 3)
    return (scores + mask).softmax(-1).to(value.dtype) @ value


class PassAttention:
    """For a whole pass, in plain operators, since the WebGPU provider has no fused one.

    Conditional and unconditional sequences are padded apart, as the second kind is much shorter. Tables of
    rows become tables of single heads here, so that in each layer one Gather also transposes.
    """

    def __init__(
        self,
        config: BackboneConfig,
        queries: Tensor,
        keys: Tensor,
        unconditional: Tensor,
        slots: Tensor,
        past: Tensor,
        saved: Tensor,
    ) -> None:
        heads, kv_heads, rows = config.heads, config.kv_heads, slots.shape[0]
        stride = heads + 2 * kv_heads
        head, kv_head = (torch.arange(count, dtype=torch.int32) for count in (heads, 2 * kv_heads))

        def indices(queries: Tensor, keys: Tensor) -> tuple[Tensor, ...]:
            # Padding repeats a sequence's own first row: masked or not, another's NaN would spread.
            query, key = (torch.where(table < 0, table[:, :1], table)[:, None] for table in (queries, keys))
            query = (query * stride + head[:, None]).reshape(query.shape[0], kv_heads, -1)
            key = torch.where(key < rows, key * stride + heads, key * 2 * kv_heads + rows * heads)
            key = key + kv_head[:kv_heads, None]
            return query, key, key + kv_heads, _mask(keys >= 0)

        def places(table: Tensor) -> Tensor:
            """[sequences * longest, heads]: where each entry's heads lie among the attended ones."""
            count, longest = table.shape
            order = torch.arange(count * heads * longest, dtype=torch.int32)
            return order.view(count, heads, longest).transpose(1, 2).flatten(0, 1)

        self._groups = indices(queries, keys), indices(unconditional, unconditional)
        first = places(queries)
        self._slots = torch.cat([first, places(unconditional) + first.numel()])[slots]
        self._past, self._saved = past, saved[:, None] * stride + heads + kv_head
        self.saved: list[Tensor] = []
        """Each layer's keys and values of the rows that were to be saved."""

    def __call__(self, qkv: Tensor, layer: int) -> Tensor:
        self.saved.append(saved := qkv.flatten(0, 1)[self._saved])
        # Nothing reads `saved` here. It is joined so that it is taken now, and no `qkv` is held to the end.
        table = torch.cat([part.flatten(0, 1) for part in (qkv, self._past[layer], saved)])
        attended = [
            _attend(table[query], table[key], table[value], mask).flatten(0, 2)
            for query, key, value, mask in self._groups
        ]
        return torch.cat(attended)[self._slots].flatten(1)


class GatheredAttention:
    """For TensorRT, over [sequences, longest]. `runtime.backends.gathering` makes its tables."""

    def __init__(
        self, config: BackboneConfig, dtype: torch.dtype, members: Tensor, lengths: Tensor, slots: Tensor
    ) -> None:
        self._config, self._members, self._slots = config, members, slots
        is_key = torch.arange(members.shape[1], dtype=torch.int32) < lengths[:, None]
        self._mask = self._shaped(_mask(is_key), dtype)

    def __call__(self, qkv: Tensor, layer: int) -> Tensor:
        heads = [self._config.heads, self._config.kv_heads, self._config.kv_heads]
        by_head = (part[self._members].transpose(1, 2) for part in qkv.split(heads, dim=1))
        return self._attend(*by_head).transpose(1, 2).flatten(2).flatten(0, 1)[self._slots]

    def _shaped(self, mask: Tensor, dtype: torch.dtype) -> Tensor:
        return mask

    def _attend(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        stacked = query.reshape(query.shape[0], self._config.kv_heads, -1, self._config.head_dim)
        return _attend(stacked, key, value, self._mask).reshape(query.shape)


class FusedAttention(GatheredAttention):
    def _shaped(self, mask: Tensor, dtype: torch.dtype) -> Tensor:
        # Not every runtime broadcasts a mask over the queries.
        return mask.to(dtype).expand(-1, -1, mask.shape[3], -1)

    def _attend(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        return torch.onnx.ops.symbolic(
            "Attention", (query, key, value, self._mask), dtype=query.dtype, shape=query.shape
        )
