"""The tiles that a GPU starts from, and those that the tuner may try in their place."""

from __future__ import annotations

import json
import math
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

import torch

from omnivoice_rt.kernels.choices import Choices, Tile

Products = Mapping[str, tuple[int, int]]
"""The (outputs, inputs) of a layer's four products: qkv, out, swiglu and down."""

HOPPER_FILE = Path(__file__).with_name("tiles_sm90.json")

# (m, n, warps)
_SHAPES = ((128, 128, 8), (64, 128, 4), (128, 64, 4), (64, 64, 4), (64, 32, 4))
_LARGE_SHAPES = ((128, 256, 8), (256, 128, 8), (128, 128, 4))
_NARROW = ("out", "down")
# What loading one more row or column of a tile costs, counted in the tile's outputs.
_EDGE_COST = 32


class Chip(NamedTuple):
    capability: tuple[int, int]
    multiprocessors: int
    shared_bytes: int
    """The most that one program may use."""
    l2_bytes: int

    @classmethod
    def of(cls, device: torch.device) -> Chip:
        found = torch.cuda.get_device_properties(device)
        sizes = found.multi_processor_count, found.shared_memory_per_block_optin, found.L2_cache_size
        return cls((found.major, found.minor), *sizes)


def _uniform(product: Tile, attention: Tile, conv: Tile) -> Choices:
    products = dict.fromkeys(("qkv", "out", "swiglu", "down", "head"), product)
    return Choices({}).replacing(**products, attention=attention, conv=conv, rowwise=Tile())


# These fit the 99 KiB of shared memory of the smallest supported chips.
SAFE_HALF = _uniform(Tile(64, 128, 64), Tile(64, 64, stages=2), Tile(128, 64, 32))
SAFE_FLOAT32 = _uniform(Tile(32, 128, 16, stages=2), Tile(64, 16, warps=8, stages=1), Tile(64, 32, 16))


def shipped_tiles(chip: Chip, precision: str) -> Choices | None:
    """Tuned on an H100, and so for chips with as many multiprocessors."""
    if (chip.capability, chip.multiprocessors) != ((9, 0), 132) or precision not in ("fp16", "bf16"):
        return None
    return Choices.from_json(json.loads(HOPPER_FILE.read_text())["choices"])


def formula_tiles(chip: Chip, precision: str, products: Products, buckets: Iterable[int]) -> Choices:
    """For each product and bucket, the shape that leaves the busiest multiprocessor with the least work."""
    if precision == "fp32":
        return SAFE_FLOAT32

    def cost(tile: Tile, rows: int, outputs: int) -> int:
        programs = math.ceil(rows / tile.m) * math.ceil(outputs / tile.n)
        return math.ceil(programs / chip.multiprocessors) * (tile.m * tile.n + _EDGE_COST * (tile.m + tile.n))

    choices = SAFE_HALF
    for op, sizes in products.items():
        tiles = _fitted(chip, precision, op, sizes, _SHAPES)
        choices = choices.by_rows(
            op, {rows: min(tiles, key=lambda t: cost(t, rows, sizes[0])) for rows in buckets}
        )
    return choices


def candidate_tiles(chip: Chip, precision: str, products: Products, thorough: bool) -> dict[str, list[Tile]]:
    """The likeliest to win come first."""
    cublas = [] if precision == "int8" else [Tile(16, 128, cublas=True)]
    if precision == "fp32":
        return dict.fromkeys(products, cublas)
    hopper, candidates = chip.capability >= (9, 0), {}
    for op, sizes in products.items():
        tiles = _fitted(chip, precision, op, sizes, _SHAPES + _LARGE_SHAPES * thorough)
        large, medium, *_ = tiles
        others = [tile._replace(prefetch=True) for tile in (tiles if thorough else [large, medium])]
        others += [large._replace(programs=chip.multiprocessors * count) for count in (1, 2)[: 1 + thorough]]
        if op == "swiglu" and precision != "int8":
            others += _fitted(chip, precision, op, sizes, [(128, 192, 8)])
        if op in _NARROW:
            others += [tile._replace(parts=2) for tile in tiles if tile.m * tile.n >= 128 * 128]
        if hopper:
            stores = (False, True) if op in ("qkv", "swiglu") else (False,)
            bases = [tile for tile in tiles + others if tile.n != 192] if thorough else [large, medium]
            others += [tile._replace(tma=True, tma_store=store) for tile in bases for store in stores]
        if thorough:
            others += [tile._replace(stages=tile.stages - 1) for tile in tiles if tile.stages > 2]
            others += [tile._replace(group=1 if tile.group > 1 else 8) for tile in tiles]
        candidates[op] = [*cublas, *tiles, *others]
    # A warp takes 16 queries, so that only n decides the order of the sums.
    keys = (64, 32, 128) if chip.shared_bytes > 128 << 10 else (64, 32)
    candidates["attention"] = [
        Tile(m, n, warps=m // 16, stages=stages)
        for n in keys[: None if thorough else 2]
        for m in (64, 128, 32)
        for stages in ((2, 3) if thorough and n < 128 else (2,))
    ]
    if hopper and thorough:
        return {
            op: [*tiles, *(t._replace(overlap=o) for t in tiles for o in (1, 2))]
            for op, tiles in candidates.items()
        }
    return candidates


def _fitted(
    chip: Chip, precision: str, op: str, sizes: tuple[int, int], shapes: Iterable[tuple[int, int, int]]
) -> list[Tile]:
    """Tiles of these shapes, with as many stages as shared memory holds and as many rows as L2 does."""
    (outputs, inputs), size, tiles = sizes, 1 if precision == "int8" else 2, []
    for m, n, warps in shapes:
        # A tile of qkv holds whole heads, and one of swiglu two matrices.
        if n >= {"qkv": 128, "swiglu": 64}.get(op, 0):
            stages = min(4, chip.shared_bytes // (128 * (m + n)))
            # Row by row, a weight that does not stay in L2 is read from memory again for every tile of rows.
            group = (
                1
                if 2 * outputs * inputs * size <= chip.l2_bytes
                else chip.l2_bytes // (2 * m * inputs * size)
            )
            # 8-bit sums are scaled in a second accumulator, so more warps must share the tile, though
            # Hopper's products give every four warps 64 rows of their own.
            crowded = size == 1 and m * n > 4096 and (m > 64 or chip.capability[0] != 9)
            # The residual that is fetched early takes as many registers again.
            crowded |= op in _NARROW and m * n == 8192 and chip.capability[0] != 9
            tile = Tile(m, n, 128 // size, 8 if crowded else warps, stages)
            tiles.append(
                tile._replace(
                    group=max(1, min(16, group)), parts=4 if m * n >= 4096 * warps and op in _NARROW else 1
                )
            )
    return tiles
