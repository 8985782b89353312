"""Find the fastest way to run each op on this device, searching further than a first start does.

The result replaces the cached one. To ship it in an image, copy the file into the image's OMNIVOICE_CACHE.
"""

from __future__ import annotations

import argparse
import math
from pathlib import Path

from omnivoice_rt.cli import flags
from omnivoice_rt.runtime.errors import InvalidRequest


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-o", "--output", type=Path, metavar="DIR", help="write the file here, and leave the cache alone")
    add("--seconds", type=float, default=math.inf, metavar="S", help="stop trying candidates after this long")
    flags.add_model_flags(parser)


def run(args: argparse.Namespace) -> None:
    from omnivoice_rt.runtime.backends.choosing import choose_backend, describe
    from omnivoice_rt.runtime.backends.pytorch.backend import TorchBackend
    from omnivoice_rt.runtime.backends.pytorch.tuning.cache import TuningFile, conditions
    from omnivoice_rt.runtime.backends.pytorch.tuning.search import label
    from omnivoice_rt.runtime.backends.pytorch.tuning.tuner import tune
    from omnivoice_rt.runtime.checkpoints.opening import open_checkpoint
    from omnivoice_rt.runtime.model.numerics import strict_float32
    from omnivoice_rt.runtime.model.placement import Placement

    if not args.seconds > 0:
        raise InvalidRequest("--seconds", "must be above 0")
    checkpoint = open_checkpoint(args.model, args.lora)
    backend = choose_backend(checkpoint, args.device, args.backend, args.precision)
    if not (isinstance(backend, TorchBackend) and backend.tunes):
        raise InvalidRequest("model", f"there is nothing to tune. {describe(backend)}")
    print(describe(backend))
    placement = Placement.choose(backend.device, backend.precision)
    with backend.thread_set_up(), strict_float32:
        choices, gains = tune(checkpoint, placement, args.seconds, thorough=True)
        file = TuningFile(conditions(checkpoint.backbone, placement), args.output)
    print(f"\n{'op':10}{'rows':>5}{'saves':>7}  choice" if gains else "\nNo candidate beats the defaults.")
    for op, rows, candidate, saved in gains:
        print(f"{op:10}{rows:5}{saved:7.1%}  {label(candidate)}")
    file.write(choices, replace=True)
    print(f"\nWrote {file.path}.")
