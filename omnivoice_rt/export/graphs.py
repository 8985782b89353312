"""The runtime's backbone and decoder, traced into ONNX."""

from __future__ import annotations

import logging
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path

import torch
from torch import Tensor

from omnivoice_rt.export.operators import (
    FusedAttention,
    FusedRotation,
    GatheredAttention,
    OnnxInt8Weight,
    fused_norm,
)
from omnivoice_rt.kernels.qk_norm_rope import Rotation
from omnivoice_rt.runtime.checkpoints.checkpoint import Checkpoint
from omnivoice_rt.runtime.model.backbone import Backbone
from omnivoice_rt.runtime.model.decoder import Decoder
from omnivoice_rt.runtime.model.formats import WeightFormat
from omnivoice_rt.runtime.model.placement import Placement
from omnivoice_rt.runtime.model.quantization import quantized_backbone

OPSETS = {"fused": 23, "plain": 18}
_EXAMPLE_SIZES = {"rows": 19, "sequences": 3, "longest": 11, "frames": 13}

Signature = dict[str, tuple[torch.dtype, list[int | str]]]
"""Each input's type and shape, with a name for each size that varies."""


def export_backbone(checkpoint: Checkpoint, precision: str, operators: str, path: Path) -> Signature:
    config, format, fused = checkpoint.backbone, _format(precision), operators == "fused"
    if precision == "int8":
        backbone = quantized_backbone(checkpoint, _format("fp32"), OnnxInt8Weight)
    else:
        backbone = Backbone.load(config, checkpoint.weights, format)

    def run(x: Tensor, positions: Tensor, *tables: Tensor) -> Tensor:
        attend = (FusedAttention if fused else GatheredAttention)(config, backbone.dtype, *tables)
        return backbone(x, positions, attend, FusedRotation if fused else Rotation)

    signature: Signature = {
        "x": (torch.float32, ["rows", config.width]),
        "positions": (torch.int32, ["rows"]),
        "members": (torch.int32, ["sequences", "longest"]),
        "lengths": (torch.int32, ["sequences"]),
        "slots": (torch.int32, ["rows"]),
    }
    _export(run, signature, "states", OPSETS[operators], path)
    return signature


def export_decoder(checkpoint: Checkpoint, precision: str, path: Path) -> Signature:
    decoder = Decoder(checkpoint.codec, checkpoint.codec_weights, _format(precision))
    signature: Signature = {
        "latents": (torch.float32, ["frames", checkpoint.codec.latent_width]),
        "length": (torch.int32, [1]),
    }
    _export(decoder, signature, "samples", OPSETS["plain"], path)
    return signature


def _format(precision: str) -> WeightFormat:
    return WeightFormat(Placement(torch.device("cpu"), "fp32" if precision == "int8" else precision))


class _Traced(torch.nn.Module):
    def __init__(self, function: Callable[..., Tensor]) -> None:
        super().__init__()
        self._function = function

    def forward(self, inputs: Mapping[str, Tensor]) -> Tensor:
        return self._function(*inputs.values())


def _export(function: Callable[..., Tensor], inputs: Signature, output: str, opset: int, path: Path) -> None:
    examples, varying = {}, {}
    for name, (dtype, shape) in inputs.items():
        examples[name] = torch.zeros(
            [_EXAMPLE_SIZES[n] if isinstance(n, str) else n for n in shape], dtype=dtype
        )
        varying[name] = {axis: n for axis, n in enumerate(shape) if isinstance(n, str)}
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        program = torch.onnx.export(
            _Traced(function).eval(),
            (examples, {}),
            input_names=list(inputs),
            output_names=[output],
            dynamic_shapes=(varying,),
            opset_version=opset,
            dynamo=True,
            custom_translation_table={torch.ops.aten.rms_norm.default: fused_norm} if opset >= 23 else None,
            verbose=False,
        )
    assert program is not None
    for node in program.model.graph:
        node.metadata_props.clear()  # Stack traces, with this machine's paths.
    program.save(path, external_data=True)
