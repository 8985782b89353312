"""Non-causal grouped-query attention over sequences that lie end to end."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from omnivoice_rt.kernels.launch import admit_next_kernel, await_inputs, jit, launch, tile_for, tl
from omnivoice_rt.kernels.masked_attention import Masks
from omnivoice_rt.kernels.tables import QUERY_TILE, Span


class KeyValueCache:
    """[layers, rows, K | V heads, head_dim], allocated at its first use.

    The kernel finds it through `addresses`, so graphs captured before then can use it too.
    """

    def __init__(self, shape: tuple[int, int, int, int], dtype: torch.dtype, device: torch.device) -> None:
        self.shape, self.dtype = shape, dtype
        self.addresses = torch.zeros((shape[0], 2), dtype=torch.int64, device=device)[:, :1]  # 16 bytes apart
        self.layers: Sequence[Tensor] = ()

    def allocate(self) -> None:
        if not self.layers:
            self.layers = torch.empty(self.shape, dtype=self.dtype, device=self.addresses.device).unbind()
            self.addresses.copy_(torch.tensor([[layer.data_ptr()] for layer in self.layers]))


@dataclass
class Packing:
    """Where the sequences lie: `spans` for the twin, and the same as a device table for the kernel."""

    spans: Sequence[Span]
    tiles: Tensor
    cache: KeyValueCache
    live_rows: Tensor | None = None
    """One int32: the rows that are not padding."""
    cache_keys: int | None = None
    """If set, the twin reads the table too, as it must in a graph, and at most this many cached keys."""

    @cached_property
    def masks(self) -> Masks:
        assert self.cache_keys is not None
        return Masks(self.tiles, self.cache_keys, self.cache.shape[1])


@jit
def attention_kernel(
    qkv: tl.tensor, tiles: tl.tensor, cache_address: tl.tensor, out: tl.tensor,
    HEADS: tl.constexpr, KV_HEADS: tl.constexpr, D: tl.constexpr, SCALE: tl.constexpr,
    BQ: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr, OVERLAP: tl.constexpr,
) -> None:  # fmt: skip
    """A program takes BQ of one tile's queries, for BM / BQ heads that share their keys."""
    KV_WIDTH: tl.constexpr = KV_HEADS * D
    STRIDE: tl.constexpr = HEADS * D + 2 * KV_WIDTH
    GROUP: tl.constexpr = HEADS // KV_HEADS
    # The host wrote these tables, so they can be read while the previous kernel still runs.
    tile = tiles + tl.program_id(1) * 8
    query_start, queries, key_start, keys = (
        tl.load(tile),
        tl.load(tile + 1),
        tl.load(tile + 2),
        tl.load(tile + 3),
    )
    cache_start, cached, saved = tl.load(tile + 4), tl.load(tile + 5), tl.load(tile + 6)
    cache = tl.multiple_of(tl.load(cache_address).to(qkv.dtype), 16)
    query_start, queries = query_start + tl.program_id(2) * BQ, queries - tl.program_id(2) * BQ
    if queries <= 0:  # Never the first tile, so some program does wait.
        return
    await_inputs(OVERLAP)

    head0 = tl.program_id(0) * (BM // BQ)
    lane, dim = tl.arange(0, BM)[:, None], tl.arange(0, D)[None, :]
    row, col = query_start + lane % BQ, (head0 + lane // BQ) * D + dim
    inside = lane % BQ < queries
    query = tl.load(qkv + row * STRIDE + col, lane % BQ < tl.minimum(queries, keys), other=0.0)
    own = qkv + key_start * STRIDE + (HEADS + head0 // GROUP) * D
    cache += cache_start * (2 * KV_WIDTH) + head0 // GROUP * D

    total, mass = tl.zeros((BM, D), tl.float32), tl.zeros((BM,), tl.float32)
    peak = tl.full((BM,), float("-inf"), tl.float32)
    # An online softmax over the cached keys and then its own. Each value lies KV_WIDTH after its key.
    for first in range(0, cached + keys, BN):
        index = first + tl.arange(0, BN)
        place = tl.where(index < cached, cache + index * (2 * KV_WIDTH), own + (index - cached) * STRIDE)
        place = tl.multiple_of(place, 16)  # `where` loses this, and loads would be two bytes at a time.
        real = index < cached + keys
        key = tl.load(place[:, None] + dim, real[:, None], other=0.0)
        value = tl.load(place[:, None] + KV_WIDTH + dim, real[:, None], other=0.0)
        score = tl.where(real[None, :], tl.dot(query, key.T, input_precision="ieee"), float("-inf"))
        new_peak = tl.maximum(peak, tl.max(score, 1) * SCALE)
        weight, decay = tl.exp2(score * SCALE - new_peak[:, None]), tl.exp2(peak - new_peak)
        mass = mass * decay + tl.sum(weight, 1)
        total = tl.dot(weight.to(value.dtype), value, total * decay[:, None], input_precision="ieee")
        peak = new_peak
    admit_next_kernel(OVERLAP)
    tl.store(out + row * (HEADS * D) + col, total * (1 / tl.where(keys > 0, mass, 1.0))[:, None], inside)

    if (query_start - key_start < saved) & (head0 % GROUP == 0):
        prefix_row = query_start - key_start + tl.arange(0, BQ)[:, None]
        for half in tl.static_range(2):
            kept = tl.load(own + prefix_row * STRIDE + half * KV_WIDTH + dim, prefix_row < saved)
            tl.store(cache + prefix_row * (2 * KV_WIDTH) + half * KV_WIDTH + dim, kept, prefix_row < saved)


AttentionWay = Callable[[Tensor, Tensor, Tensor, Tensor], None]
"""One sequence's queries [K heads, rows, group, head_dim], keys and values [K heads, keys, head_dim], and
where to write the result, in the queries' shape. The heads of a group share their keys."""


def flash_attention(query: Tensor, key: Tensor, value: Tensor, out: Tensor) -> None:
    # A group's queries go end to end as one head's, which makes larger products.
    attended = torch.nn.functional.scaled_dot_product_attention(
        query.flatten(1, 2)[None], key[None], value[None]
    )
    out.copy_(attended[0].unflatten(1, query.shape[1:3]))


def attention(qkv: Tensor, layer: int, packing: Packing, way: AttentionWay = flash_attention) -> Tensor:
    """[rows, Q | K | V heads, head_dim] -> [rows, heads * head_dim]."""
    rows, all_heads, head_dim = qkv.shape
    kv_heads = packing.cache.shape[2] // 2
    heads = all_heads - 2 * kv_heads
    out = qkv.new_empty((rows, heads, head_dim))
    if tile := tile_for("attention", rows):
        queries = min(tile.m, QUERY_TILE)
        together = math.gcd(tile.m // queries, heads // kv_heads)
        launch(
            attention_kernel, (heads // together, len(packing.tiles), QUERY_TILE // queries), tile,
            qkv, packing.tiles, packing.cache.addresses[layer], out,
            HEADS=heads, KV_HEADS=kv_heads, D=head_dim, SCALE=math.log2(math.e) / math.sqrt(head_dim),
            BQ=queries, BM=queries * together, BN=tile.n,
        )  # fmt: skip
        return out.flatten(1)

    if packing.cache_keys is not None:
        return packing.masks.attend(qkv, heads, packing.cache.layers[layer] if packing.cache_keys else None)
    for start, count, cache_start, cached, saved in packing.spans:
        query, key_value = qkv[start : start + count].split([heads, 2 * kv_heads], dim=1)
        if saved:
            packing.cache.layers[layer][cache_start : cache_start + saved] = key_value[:saved]
        if cached:
            key_value = torch.cat(
                [packing.cache.layers[layer][cache_start : cache_start + cached], key_value]
            )
        query, result = (
            part.unflatten(1, (kv_heads, -1)).transpose(0, 1) for part in (query, out[start : start + count])
        )
        key, value = key_value.transpose(0, 1).chunk(2)
        way(query, key, value, result)
    return out.flatten(1)
