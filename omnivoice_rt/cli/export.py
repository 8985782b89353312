"""Export a model as a bundle of ONNX graphs, and build its TensorRT engines."""

from __future__ import annotations

import argparse
import contextlib
import logging
from pathlib import Path
from typing import Any

from omnivoice_rt.cli import flags
from omnivoice_rt.runtime.errors import InvalidRequest

logger = logging.getLogger(__name__)

_EXPORT_FLAGS = ("model", "lora", "precision", "operators", "with_encoder")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="a new folder; or a bundle, with --tensorrt")
    add = parser.add_argument_group("bundle").add_argument
    add("--model", help=f"hub id, folder, or random (default: {flags.DEFAULT_MODEL})")
    add("--lora", metavar="DIR", help="a LoRA adapter to merge")
    add("--precision", choices=("fp32", "fp16", "int8"), help="(default: fp32, or fp16 with --tensorrt)")
    add(
        "--operators",
        choices=("fused", "plain"),
        help="plain is for JetPack 6, and for CUDA on ONNX Runtime 1.23 (default: fused)",
    )
    add("--with-encoder", action="store_true", help="add the voice encoder, so that the bundle can clone")
    add = parser.add_argument_group("TensorRT").add_argument
    add("--tensorrt", action="store_true", help="build engines for this machine's GPU")
    add("--device", default="auto", help="the GPU to build for, as cuda:N")
    add("--max-memory", type=float, metavar="GIB", help="the limit that the engines will run under")


def run(args: argparse.Namespace) -> None:
    from omnivoice_rt.runtime.checkpoints.checkpoint import MANIFEST

    given = {name: value for name in _EXPORT_FLAGS if (value := getattr(args, name))}
    if args.tensorrt:
        from omnivoice_rt.runtime.backends.tensorrt.engines import target_gpu
        from omnivoice_rt.runtime.checkpoints.manifest import check_gpu_precision

        # Now, and not after minutes of exporting.
        check_gpu_precision(given.get("precision", "fp16"))
        target_gpu()
    elif args.max_memory is not None or args.device != "auto":
        raise InvalidRequest(
            "tensorrt", "--device and --max-memory size the engines, so they need --tensorrt"
        )

    if given or not args.tensorrt or not (args.folder / MANIFEST).exists():
        from omnivoice_rt.export.bundle import export_bundle

        defaults: dict[str, Any] = {
            "model": flags.DEFAULT_MODEL,
            "precision": "fp16" if args.tensorrt else "fp32",
        }
        logger.info("Wrote %s.", export_bundle(args.folder, **defaults | given))
    if args.tensorrt:
        _build_engines(args)


def _build_engines(args: argparse.Namespace) -> None:
    import torch

    from omnivoice_rt.runtime.backends.choosing import limits_for
    from omnivoice_rt.runtime.backends.tensorrt.backend import TensorRtBackend
    from omnivoice_rt.runtime.backends.tensorrt.engines import EngineFiles, profiles
    from omnivoice_rt.runtime.checkpoints.bundle import Bundle
    from omnivoice_rt.runtime.model.placement import Placement

    bundle = Bundle(str(args.folder), args.folder)
    device = Placement.choose(args.device).device
    backend = TensorRtBackend(bundle, Placement(torch.device("cuda"), bundle.manifest.precision))
    limits = limits_for(backend, args.max_memory)
    with torch.cuda.device(device) if device.type == "cuda" else contextlib.nullcontext():
        files = EngineFiles(bundle)
        for graph, shapes in profiles(bundle, limits.max_rows).items():
            logger.info("%s is ready.", files.ensure(graph, shapes))
