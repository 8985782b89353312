"""Choose the tile settings for Hopper, and write them in the form of omnivoice_rt/kernels/tiles_sm90.json.

    python benchmarks/tune.py tiles_sm90.json [--log times.json] [--rows 256 512]

A tile is timed inside a stack of layers, not alone: how well one kernel overlaps the next depends on
both, and the stack's weights are too large for the L2 cache, as the model's are.
"""

import argparse
import json
import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

import torch

from benchmarks.layers import backbone_call, full_size_backbone, microseconds
from omnivoice_rt.kernels.launch import use_triton
from omnivoice_rt.kernels.tiles import SAFE_HALF, Tile, TileTable, tiles_for
from omnivoice_rt.runtime.backends.check import relative_error
from omnivoice_rt.runtime.checkpoints.random_checkpoint import RandomCheckpoint
from omnivoice_rt.runtime.engine.limits import BUCKETS
from omnivoice_rt.runtime.model.decoder import Decoder
from omnivoice_rt.runtime.model.formats import TritonFormat
from omnivoice_rt.runtime.model.placement import Placement

LAYERS = 6
# A tile already chosen for a smaller bucket wins within this margin: each further one slows start-up.
REUSE_MARGIN = 1.006

# m, n, k, warps, stages
LARGE = [(128, 128, 64, 8, 3), (128, 128, 64, 4, 3), (128, 128, 64, 8, 5), (128, 128, 128, 8, 3)]
LARGE += [(128, 256, 64, 8, 4), (256, 128, 64, 8, 4)]
MEDIUM = [(64, 128, 64, 4, 3), (64, 128, 64, 4, 4), (64, 128, 128, 4, 4), (64, 256, 64, 4, 4)]
SMALL = [
    (64, 64, 64, 4, 6),
    (64, 64, 128, 4, 3),
    (64, 64, 128, 4, 6),
    (128, 64, 64, 8, 4),
    (128, 64, 128, 8, 4),
]
SPLIT = [(128, 128, 64, 8, 4), (64, 128, 64, 4, 4), (64, 64, 128, 4, 3)]
ATTENTION = [(64, 64, 0, 4, 2), (64, 64, 0, 4, 3), (64, 128, 0, 4, 2), (64, 32, 0, 4, 3), (64, 32, 0, 4, 4)]
ATTENTION += [(128, 64, 0, 8, 2), (128, 64, 0, 8, 3), (128, 128, 0, 8, 2)]
CONV = [
    (128, 64, 32, 4, 3),
    (64, 64, 64, 4, 4),
    (128, 64, 64, 4, 3),
    (128, 128, 64, 8, 3),
    (64, 128, 64, 4, 3),
]


def products(shapes, splits=(1,)):
    ways = [(1, True), (2, True), (1, False)]
    return [Tile(*shape, *way, split) for shape in shapes for way in ways for split in splits]


NARROW = products(LARGE + MEDIUM + SMALL) + products(SPLIT, splits=(2, 4))
CANDIDATES = {
    "swiglu": products(LARGE + MEDIUM + SMALL),
    "down": NARROW,
    "qkv": products(LARGE + MEDIUM),
    "out": NARROW,
    "attention": [Tile(*shape, overlap) for shape in ATTENTION for overlap in (1, 2)],
    "conv": [Tile(*shape, 1) for shape in CONV],
}


def plausible(op, tile, rows):
    if op == "attention":
        return True
    return tile.m <= rows and (rows <= 1280 or (tile.splits == 1 and tile.m * tile.n >= 8192))


@cache
def placement():
    return TritonFormat(Placement(torch.device("cuda", 0), "fp16"))


@cache
def decoder_call():
    checkpoint = RandomCheckpoint("full")
    decoder = Decoder(checkpoint.codec, checkpoint.codec_weights, placement())
    latents, frames = (
        torch.randn(192, 256, device="cuda"),
        torch.tensor([147], dtype=torch.int32, device="cuda"),
    )
    return lambda: decoder(latents, frames)[: 147 * 960]


@cache
def layer_call():
    return backbone_call(full_size_backbone(placement(), 1), 448, placement())


def works(op, tile):
    """In a worker: compile the candidate into Triton's cache, and check it against the safe settings."""
    function = decoder_call() if op == "conv" else layer_call()
    try:
        with use_triton(SAFE_HALF.replacing(**{op: tile})):
            actual = function()
        with use_triton(SAFE_HALF):
            if (error := relative_error(actual.cpu(), function().cpu())) < 5e-3:
                return True
    except Exception as failure:
        error = failure
    print(f"dropped {op} {tuple(tile)}: {str(error)[:200]}", flush=True)
    return False


def time_with(table, function):
    with use_triton(table):
        return microseconds(function, repeats=5)


def tune_bucket(function, rows, table, candidates, chosen, log):
    """Coordinate descent: every candidate once, then each op's best few again beside the others' best."""
    shortlist = {
        op: [tile for tile in tiles if plausible(op, tile, rows)] for op, tiles in candidates.items()
    }
    for _ in range(2):
        for op, tiles in shortlist.items():
            times = {tile: time_with(table.replacing(**{op: tile}), function) / LAYERS for tile in tiles}
            log.append(
                {"op": op, "rows": rows, "times": [[*tile, round(time, 2)] for tile, time in times.items()]}
            )
            known = {tile for _, tile in chosen[op]}
            ranked = sorted(tiles, key=lambda tile: times[tile] / (REUSE_MARGIN if tile in known else 1))
            table, shortlist[op] = table.replacing(**{op: ranked[0]}), ranked[:5]
    print(
        f"{rows:5} rows {times[ranked[0]]:7.1f} us a layer",
        *(tuple(map(int, t[0])) for t in shortlist.values()),
        flush=True,
    )
    return table


def tune_decoder(table, candidates):
    """The decoder's tiles go by input channels."""
    best = dict.fromkeys((32, 64, 128, 256, 512, 1024), candidates[0])
    for channels in best:
        tables = {
            t: TileTable({**table.ops, "conv": list((best | {channels: t}).items())}) for t in candidates
        }
        times = {tile: time_with(trial, decoder_call()) for tile, trial in tables.items()}
        best[channels] = min(times, key=times.get)
    print(f"decoder {min(times.values()):.0f} us", *(tuple(tile) for tile in best.values()))
    return list(best.items())


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("output", type=Path)
    parser.add_argument("--log", type=Path, help="write every candidate's time here")
    parser.add_argument("--rows", type=int, nargs="+", default=BUCKETS)
    arguments = parser.parse_args()

    pairs = [(op, tile) for op in reversed(CANDIDATES) for tile in CANDIDATES[op]]
    with ProcessPoolExecutor(os.cpu_count(), multiprocessing.get_context("spawn")) as pool:
        good = {
            pair for pair, ok in zip(pairs, pool.map(works, *zip(*pairs, strict=True)), strict=True) if ok
        }
    candidates = {op: [tile for tile in tiles if (op, tile) in good] for op, tiles in CANDIDATES.items()}

    table, log = tiles_for((9, 0), torch.float16), []
    conv = tune_decoder(table, candidates.pop("conv"))
    chosen = {op: [] for op in candidates}
    call = partial(backbone_call, full_size_backbone(placement(), LAYERS))
    for rows in arguments.rows:
        table = tune_bucket(call(rows, placement()), rows, table, candidates, chosen, log)
        for op, choices in chosen.items():
            if choices and choices[-1][1] == table.pick(op, rows):
                choices.pop()
            choices.append((rows, table.pick(op, rows)))
        ops = {**table.ops, **chosen, "conv": conv}
        lines = {op: ",\n".join(f"  {json.dumps([most, *tile])}" for most, tile in ops[op]) for op in ops}
        arguments.output.write_text(
            "{\n" + ",\n".join(f'"{op}": [\n{text}\n]' for op, text in lines.items()) + "\n}\n"
        )
        if arguments.log:
            arguments.log.write_text(json.dumps(log))


if __name__ == "__main__":
    main()
