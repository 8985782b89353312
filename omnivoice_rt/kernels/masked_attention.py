"""Attention at fixed shapes in plain PyTorch, so that a CUDA graph can hold it where there is no Triton.

Every row is scored against every key of the pass, and a mask keeps the sequences apart.
"""

from __future__ import annotations

import torch
from torch import Tensor


class Masks:
    """One pass's tables, worked out on the device by the first layer. The cache's last row is a spare."""

    def __init__(self, tiles: Tensor, cache_keys: int, cache_rows: int) -> None:
        self._tiles, self._cache_keys, self._cache_rows = tiles, cache_keys, cache_rows
        self._mask: Tensor | None = None

    def attend(self, qkv: Tensor, heads: int, cache: Tensor | None) -> Tensor:
        """[rows, Q | K | V heads, head_dim] -> [rows, heads * head_dim]"""
        if self._mask is None:
            self._mask = self._prepare(len(qkv), qkv.dtype)
        query, key_value = qkv[:, :heads], qkv[:, heads:]
        if cache is not None:
            cache.index_copy_(0, self._saved_at, key_value)
            key_value = torch.cat([key_value, cache.index_select(0, self._read_from)], dim=0)
        # No mask hides a NaN, so it is taken out of the keys, and given to just the rows that would read it.
        faulty = (self._allowed & ~key_value.sum((1, 2), dtype=torch.float32).isfinite()).any(1, keepdim=True)
        key, value = key_value.nan_to_num(0, 0, 0).transpose(0, 1).chunk(2)
        # The heads that share their keys make the batch.
        query = query.unflatten(1, (len(key), -1)).permute(2, 1, 0, 3)
        key, value = (part.expand(len(query), -1, -1, -1) for part in (key, value))
        attended = torch.nn.functional.scaled_dot_product_attention(query, key, value, self._mask)
        return attended.permute(2, 1, 0, 3).flatten(1).masked_fill_(faulty, torch.nan)

    def _prepare(self, rows: int, dtype: torch.dtype) -> Tensor:
        def within(places: Tensor, start: Tensor, count: Tensor) -> Tensor:
            return (places >= start[:, None]) & (places < (start + count)[:, None])

        row = torch.arange(rows, device=self._tiles.device)
        owners = within(row, self._tiles[:, 0], self._tiles[:, 1]).int().argmax(0)
        _, _, key_start, keys, cache_start, cached, saved, _ = self._tiles[owners].T
        # Padding has no keys, so it is given its own.
        allowed = within(row, key_start, keys) | (row == row[:, None])
        if self._cache_keys:
            spare, offset = self._cache_rows - 1, row - key_start
            self._saved_at = torch.where(offset < saved, cache_start + offset, spare)
            reads = within(torch.arange(spare, device=row.device), cache_start, cached)
            self._read_from = reads.any(0).int().argsort(descending=True, stable=True)[: self._cache_keys]
            allowed = torch.cat([allowed, reads.index_select(1, self._read_from)], dim=1)
        self._allowed = allowed
        return torch.zeros_like(allowed, dtype=dtype).masked_fill_(~allowed, -torch.inf)
