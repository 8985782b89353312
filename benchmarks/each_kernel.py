"""Each kernel against its PyTorch twin, and each fused product against the bare library product.

    python benchmarks/each_kernel.py [--json FILE] [--rows 256 512]

Without a GPU it times the twins alone. The library column is cuBLAS on the same shape with no epilogue,
so it is a floor for any path that is not fused. Products rotate through more weights than L2 holds.
"""

import argparse
import json
import sys
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

import torch

from benchmarks.layers import full_size_backbone, microseconds
from omnivoice_rt.kernels.attention import attention
from omnivoice_rt.kernels.conv_snake import Conv, Length, conv_snake
from omnivoice_rt.kernels.embed_sum import embed_sum
from omnivoice_rt.kernels.guided_scores import guided_scores
from omnivoice_rt.kernels.guided_state import guided_state
from omnivoice_rt.kernels.launch import use_triton
from omnivoice_rt.kernels.product import linear, product
from omnivoice_rt.kernels.qk_norm_rope import Rotation, qk_norm_rope
from omnivoice_rt.kernels.residual_norm import add_product, open_residual
from omnivoice_rt.kernels.select_cells import select_cells
from omnivoice_rt.kernels.swiglu import swiglu
from omnivoice_rt.kernels.tables import Targets
from omnivoice_rt.runtime.backends.choosing import choose_backend
from omnivoice_rt.runtime.backends.pytorch.tuning.stack import packing_for
from omnivoice_rt.runtime.checkpoints.random_checkpoint import RandomCheckpoint
from omnivoice_rt.runtime.model.formats import CpuFormat, TritonFormat, WeightFormat
from omnivoice_rt.runtime.model.placement import Placement


def cases(backbone, rows, format):
    """name -> (the op on one layer's weights, the bare product if it has one)"""
    config, frames = backbone.config, rows // 3
    floats = partial(torch.randn, device=format.device)
    operands = partial(floats, dtype=format.dtype)
    integers = partial(torch.full, dtype=torch.int32, device=format.device)
    index = torch.arange(rows, dtype=torch.int32, device=format.device)

    residual, normed = open_residual(floats(rows, 1024), format.dtype), operands(rows, 1024)
    attended, hidden, qkv = operands(rows, 2048), operands(rows, 3072), operands(rows, 32, 128)
    rotation, packing = Rotation(index, backbone.frequencies), packing_for(rows, config, format)
    table, grid, head, gain = (
        floats(8, 1025, 1024),
        integers((rows, 8), 1024),
        operands(8200, 1024),
        floats(1024),
    )
    fields = integers((12, frames), 0)
    fields[:4], fields[4] = index[:frames], frames
    targets, kept = Targets.view(fields, torch.float32), floats(rows, 1024)
    logits, bias, codes, scores = (
        floats(frames, 8200),
        floats(8, 1025),
        integers((frames, 8), 0),
        floats(frames, 8),
    )
    signal = (floats if format.decodes_in_pieces else operands)(frames * 160, 128)
    length = Length(integers((1,), frames), 160)
    conv = Conv(format.filters(floats(128, 7, 128) / 30), floats(128), 3, 1, floats(128).exp())

    def gate_up(layer):
        weights = [layer.gate_up.flatten(0, 1)] if isinstance(format, TritonFormat) else layer.gate_up
        return [linear(normed, weight) for weight in weights]

    return {
        "qk_norm_rope": (
            lambda w: qk_norm_rope(residual, w.qkv, w.qk_gain, rotation, 1e-6),
            lambda w: linear(normed, w.qkv),
        ),
        "attention": (lambda _: attention(qkv, 0, packing, format.attention), None),
        "residual_norm out": (
            lambda w: add_product(residual, attended, w.out, "out"),
            lambda w: linear(attended, w.out),
        ),
        "swiglu": (lambda w: swiglu(residual, w.gate_up, 1e-6), gate_up),
        "residual_norm down": (
            lambda w: add_product(residual, hidden, w.down, "down"),
            lambda w: linear(hidden, w.down),
        ),
        "embed_sum": (lambda _: embed_sum(table, grid, index), None),
        "guided_state": (
            lambda _: guided_state(residual.exact, kept, gain, gain, targets, 1e-6, format.dtype),
            None,
        ),
        "product": (lambda _: product(normed[:frames], head, index), lambda _: linear(normed[:frames], head)),
        "guided_scores": (lambda _: guided_scores(logits, bias, targets, codes, scores), None),
        "select_cells": (lambda _: select_cells(grid, codes, scores, targets, 1024), None),
        "conv_snake": (lambda _: conv_snake(signal, conv, length), None),
    }


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--json", type=Path)
    parser.add_argument("--rows", type=int, nargs="+")
    arguments = parser.parse_args()
    placement = Placement.choose()
    on_gpu, tiles = (
        placement.device.type == "cuda",
        choose_backend(RandomCheckpoint("full"), "auto", "auto", "auto").tiles,
    )
    format = (TritonFormat if tiles else WeightFormat if on_gpu else CpuFormat)(placement)
    backbone, results = full_size_backbone(format, 24 if on_gpu else 1), []

    def each(function, tiles, captured=True):
        def run():
            for layer in backbone.layers:
                function(layer)

        with use_triton(tiles):
            return round(microseconds(run, captured=on_gpu and captured) / len(backbone.layers), 1)

    print(f"{'microseconds':20}{'rows':>6}{'kernel':>10}{'twin':>10}{'library':>10}")
    for rows in arguments.rows or ((256, 512, 704, 3840) if on_gpu else (256,)):
        with use_triton(tiles):
            ops = cases(backbone, rows, format)
        for name, (op, bare) in ops.items():
            times = {
                "kernel": tiles and each(op, tiles),
                "twin": each(op, None, captured=name != "guided_scores"),  # That twin reads from the device.
                "library": bare and each(bare, None),
            }
            results.append({"op": name, "rows": rows, **times})
            print(f"{name:20}{rows:6}", *(f"{time or '':>9}" for time in times.values()), flush=True)
    if arguments.json:
        arguments.json.write_text(json.dumps({"unit": "microseconds", "results": results}, indent=1))


if __name__ == "__main__":
    main()
