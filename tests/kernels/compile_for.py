"""Compile all that an engine launches, at full size, for a GPU that is not here: compile_for.py SM PRECISION.

Prints each kernel's shared memory. The launches are the engine's own, so are the alignment hints.
"""

import dataclasses
import json
import sys
from types import SimpleNamespace

import torch
import triton
from triton.backends.compiler import GPUTarget

from omnivoice_rt.kernels.launch import use_triton
from omnivoice_rt.kernels.tiles import tiles_for
from omnivoice_rt.runtime.backends.pytorch.runners import BucketRunner
from omnivoice_rt.runtime.backends.pytorch.workspace import Workspace
from omnivoice_rt.runtime.checkpoints.random_checkpoint import RandomCheckpoint
from omnivoice_rt.runtime.engine.limits import Limits
from omnivoice_rt.runtime.model.formats import TritonFormat
from omnivoice_rt.runtime.model.model import Model
from omnivoice_rt.runtime.model.placement import DTYPES, Placement


def pretend(sm):
    target = GPUTarget("cuda", sm, 32)
    driver = SimpleNamespace(
        get_current_device=lambda: sm, get_current_stream=lambda _: 0, get_current_target=lambda: target
    )
    triton.runtime.driver.set_active(driver)


def compile_engine(sm, precision):
    pretend(sm)
    checkpoint = RandomCheckpoint("full")
    checkpoint.backbone = dataclasses.replace(checkpoint.backbone, layers=1)
    tiles = tiles_for(divmod(sm, 10), DTYPES[precision])
    format = TritonFormat(Placement(torch.device("cpu"), precision))
    with use_triton(tiles):
        BucketRunner(Workspace(Model(checkpoint, format), Limits(), format.dtype), Limits().buckets).compile()


if __name__ == "__main__":
    shared = []
    triton.knobs.compilation.listener = lambda *, metadata, **_: shared.append(
        (metadata["name"], metadata["shared"])
    )
    compile_engine(int(sys.argv[1]), sys.argv[2])
    print(json.dumps(shared))
