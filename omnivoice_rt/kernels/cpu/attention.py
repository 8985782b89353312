"""Attention as two products, for processors on which PyTorch's own runs far below the matrix peak."""

from __future__ import annotations

import torch
from torch import Tensor

from omnivoice_rt.kernels.cpu.weights import onednn_linear

# Scores that one softmax takes at once: 2 MiB, which stays in cache.
_SCORES = 1 << 19


def attention_by_products(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    """The scores are float32 whatever the operands are: trained ones are too large for bf16."""
    out, rows = torch.empty_like(query), max(64, _SCORES // key.shape[1])
    keys = key.to(torch.float32, copy=True, memory_format=torch.contiguous_format).mul_(key.shape[2] ** -0.5)
    for queries, outs, own_keys, values in zip(query, out, keys, value.mT.contiguous(), strict=True):
        for part, result in zip(queries.split(rows), outs.split(rows), strict=True):
            scores = onednn_linear(part.float(), own_keys)
            result.copy_(onednn_linear(torch.softmax(scores, -1, out=scores).to(value.dtype), values))
    return out
