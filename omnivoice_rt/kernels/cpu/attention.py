"""Attention as two products, for processors on which PyTorch's own runs far below the matrix peak."""

from __future__ import annotations

import torch
from torch import Tensor

from omnivoice_rt.kernels.cpu.weights import onednn_linear

# Scores that one softmax takes at once: 2 MiB, which stays in cache.
_SCORES = 1 << 19


def attention_by_products(query: Tensor, key: Tensor, value: Tensor, out: Tensor) -> None:
    """The scores are float32 whatever the operands are: trained ones are too large for bf16."""
    rows = max(32, _SCORES // (key.shape[1] * query.shape[2]))
    keys = key.to(torch.float32, copy=True, memory_format=torch.contiguous_format).mul_(key.shape[2] ** -0.5)
    queries = query.to(torch.float32, memory_format=torch.contiguous_format)
    for head, values in enumerate(value):
        for part, result in zip(queries[head].split(rows), out[head].split(rows), strict=True):
            scores = onednn_linear(part, keys[head])
            weights = torch.softmax(scores, -1, out=scores).to(values.dtype)
            result.copy_(onednn_linear(weights, values.T) if weights is scores else weights @ values)
