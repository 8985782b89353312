"""Compile kernels at full size for a GPU that is not here, and print what was generated for each.

    compile_for.py SM PRECISION engine|candidates|thorough

The launches are the engine's own, and so are the alignment hints.
"""

import dataclasses
import json
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import torch

from omnivoice_rt.kernels.launch import compile_only, triton, use_triton
from omnivoice_rt.kernels.tiles import Chip, candidate_tiles
from omnivoice_rt.runtime.backends.pytorch.runners import BucketRunner
from omnivoice_rt.runtime.backends.pytorch.tuning.stack import default_tiles, packing_for, products_of
from omnivoice_rt.runtime.backends.pytorch.workspace import Workspace
from omnivoice_rt.runtime.checkpoints.random_checkpoint import RandomCheckpoint
from omnivoice_rt.runtime.engine.limits import Limits
from omnivoice_rt.runtime.model.formats import TritonFormat
from omnivoice_rt.runtime.model.networks import TorchNetworks
from omnivoice_rt.runtime.model.placement import Placement

# (multiprocessors, KiB of shared memory, MiB of L2): A100, RTX 3060, Jetson Orin, L4, H100, RTX 5090
CHIPS = {80: (108, 163, 40), 86: (28, 99, 3), 87: (16, 163, 4), 89: (58, 99, 48), 90: (132, 227, 50)}
CHIPS[120] = 170, 99, 96
INSTRUCTIONS = r"\b(ld\.global\.(?:nc\.)?b(?:8|16)|cp\.async|wgmma\.mma_async|mma\.sync)\b"


def chip_of(sm):
    multiprocessors, shared, l2 = CHIPS[sm]
    return Chip(divmod(sm, 10), multiprocessors, shared << 10, l2 << 20)


def pretend(sm):
    target = triton.backends.compiler.GPUTarget("cuda", sm, 32)
    driver = SimpleNamespace(
        get_current_device=lambda: sm, get_current_stream=lambda _: 0, get_current_target=lambda: target
    )
    triton.runtime.driver.set_active(driver)


def compile_all(sm, precision, what):
    pretend(sm)
    checkpoint, chip = RandomCheckpoint("full"), chip_of(sm)
    config = checkpoint.backbone = dataclasses.replace(checkpoint.backbone, layers=1)
    format, tiles = (
        TritonFormat(Placement(torch.device("cpu"), precision)),
        default_tiles(config, chip, precision),
    )
    format.stored = format.dtype = torch.float16 if precision == "int8" else format.dtype  # As on a GPU.
    networks = TorchNetworks(checkpoint, format)
    if what == "engine":
        with use_triton(tiles):
            BucketRunner(Workspace(checkpoint, format, networks, Limits()), Limits().buckets).compile()
        return
    arguments = (
        torch.zeros(64, config.width),
        torch.zeros(64, dtype=torch.int32),
        packing_for(64, config, format),
    )
    with compile_only():
        for op, candidates in candidate_tiles(
            chip, precision, products_of(config), what == "thorough"
        ).items():
            for candidate in candidates:
                with use_triton(tiles.replacing(**{op: candidate})):
                    networks.backbone(*arguments)


def describe(*, src, metadata, metadata_group, **_):
    ptx, cubin = (
        next(path for path in metadata_group.values() if path.endswith(end)) for end in (".ptx", ".cubin")
    )
    usage = subprocess.check_output([triton.knobs.nvidia.cuobjdump.path, "-res-usage", cubin], text=True)
    found = {
        "name": metadata["name"],
        "constants": str([*src.constants.values(), metadata["num_warps"], metadata["num_stages"]]),
        "shared": metadata["shared"],
        "spilled": int(re.search(r"STACK:(\d+)", usage)[1]),
        "instructions": Counter(re.findall(INSTRUCTIONS, Path(ptx).read_text())),
        "multiplies": src.constants.get((1,), "a weight") is not None,
    }
    sys.stdout.write(json.dumps(found) + "\n")


if __name__ == "__main__":
    triton.knobs.compilation.listener = describe
    compile_all(int(sys.argv[1]), *sys.argv[2:])
