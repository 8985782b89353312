"""A bundle's graphs, each traced from the runtime's own modules. docs/bundle.md describes their tensors."""

from __future__ import annotations

from collections.abc import Iterator

import torch
from onnxscript import ir
from torch import Tensor

from omnivoice_rt.export.attention import FusedAttention, GatheredAttention, PassAttention
from omnivoice_rt.export.operators import FusedRotation, OnnxInt8Weight
from omnivoice_rt.export.tracing import Signature, trace
from omnivoice_rt.kernels.embed_sum import embed_sum
from omnivoice_rt.kernels.guided_scores import guided_scores
from omnivoice_rt.kernels.qk_norm_rope import Rotation
from omnivoice_rt.kernels.select_cells import select_cells
from omnivoice_rt.kernels.tables import TEXT_ROW, Targets
from omnivoice_rt.runtime.backends.onnx.feeds import OUTPUTS, TARGET_INPUTS
from omnivoice_rt.runtime.checkpoints.checkpoint import Checkpoint
from omnivoice_rt.runtime.checkpoints.manifest import AUDIO_TABLE
from omnivoice_rt.runtime.model.backbone import Backbone
from omnivoice_rt.runtime.model.decoder import Decoder, latent_table
from omnivoice_rt.runtime.model.formats import WeightFormat
from omnivoice_rt.runtime.model.head import Head
from omnivoice_rt.runtime.model.placement import Placement
from omnivoice_rt.runtime.model.quantization import quantized_backbone

Graphs = Iterator[tuple[str, ir.Model]]
"""Graphs that share their weights, by name. The second is TensorRT's, which takes no int8."""

_ROTATIONS = {"fused": FusedRotation, "plain": Rotation}


def backbone_graphs(checkpoint: Checkpoint, precision: str, operators: str) -> Graphs:
    if precision == "int8":
        backbone = quantized_backbone(checkpoint, _format(precision), OnnxInt8Weight)
    else:
        backbone = Backbone.load(checkpoint.backbone, checkpoint.weights, _format(precision))
    yield "pass", _whole_pass(checkpoint, backbone, operators)
    if precision != "int8":
        yield "backbone", _backbone_alone(backbone, operators)


def decoder_graphs(checkpoint: Checkpoint, precision: str) -> Graphs:
    decoder = Decoder(checkpoint.codec, checkpoint.codec_weights, _format(precision))
    table = latent_table(checkpoint.codec_weights, codebooks := checkpoint.backbone.codebooks)

    def decode(codes: Tensor) -> Tensor:
        return decoder(embed_sum(table, codes, _count(codes)))

    yield "codec", trace(decode, {"codes": (torch.int32, ["frames", codebooks])}, ["samples"], "plain")
    if precision != "int8":
        signature: Signature = {
            "latents": (torch.float32, ["frames", checkpoint.codec.latent_width]),
            "length": (torch.int32, [1]),
        }
        yield "decoder", trace(decoder, signature, ["samples"], "plain")


def _whole_pass(checkpoint: Checkpoint, backbone: Backbone, operators: str) -> ir.Model:
    config, exact = checkpoint.backbone, _format("fp32")
    table = exact.float32(checkpoint.weights[AUDIO_TABLE]).unflatten(0, (config.codebooks, -1))
    head = Head(config, checkpoint.weights, exact)
    signature: Signature = {
        "codes": (torch.int32, ["rows", config.codebooks]),
        "text": (torch.float32, ["tokens", config.width]),
        "positions": (torch.int32, ["rows"]),
        "queries": (torch.int32, ["segments", "most_queries"]),
        "keys": (torch.int32, ["segments", "most_keys"]),
        "unconditional": (torch.int32, ["guided", "most_frames"]),
        "slots": (torch.int32, ["rows"]),
        "past": (backbone.dtype, [config.layers, "past_rows", 2 * config.kv_heads, config.head_dim]),
        "saved": (torch.int32, ["saved_rows"]),
        "kept": (torch.float32, ["kept_rows", config.width]),
        # Not an `If` on the temperatures: the WebGPU provider gives zeros for its result.
        "drawing": (torch.int32, ["drawing_targets"]),
        **{name: (getattr(torch, kind), ["targets"]) for name, kind in TARGET_INPUTS.items()},
    }

    def run(*inputs: Tensor) -> tuple[Tensor, ...]:
        codes, text, positions, queries, keys, unconditional, slots, past, saved, kept, *rest = inputs
        drawing, *columns = rest
        token = (codes[:, 0] == TEXT_ROW).cumsum(0).sub(1).clamp_min(0)
        x = embed_sum(table, codes, _count(codes), text[token])
        attend = PassAttention(config, queries, keys, unconditional, slots, past, saved)
        states = backbone(x, positions, attend, _ROTATIONS[operators])

        # Here the grid and the kept states have only the targets' rows. The twins do not read `frames`.
        given = dict(zip(TARGET_INPUTS, columns, strict=True))
        targets = Targets(grid_row=_count(columns[0]), frames=given["frame"], **given)
        grid = codes[targets.conditional_row]
        kept = kept[targets.frame.clamp_max(kept.shape[0] - 1)]
        logits = head.logits(states, kept, targets)
        chosen, confidences = torch.empty_like(grid), torch.empty_like(grid, dtype=torch.float32)
        guided_scores(logits, head.bias, targets, chosen, confidences, drawing)
        select_cells(grid, chosen, confidences, targets, config.mask_id)
        return grid, logits, torch.stack(attend.saved), kept

    return trace(run, signature, OUTPUTS, operators)


def _backbone_alone(backbone: Backbone, operators: str) -> ir.Model:
    attention = FusedAttention if operators == "fused" else GatheredAttention

    def run(x: Tensor, positions: Tensor, *tables: Tensor) -> Tensor:
        return backbone(
            x, positions, attention(backbone.config, backbone.dtype, *tables), _ROTATIONS[operators]
        )

    signature: Signature = {
        "x": (torch.float32, ["rows", backbone.config.width]),
        "positions": (torch.int32, ["rows"]),
        "members": (torch.int32, ["sequences", "longest"]),
        "lengths": (torch.int32, ["sequences"]),
        "slots": (torch.int32, ["rows"]),
    }
    return trace(run, signature, ["states"], operators)


def _count(rows: Tensor) -> Tensor:
    return torch.arange(rows.shape[0])


def _format(precision: str) -> WeightFormat:
    return WeightFormat(Placement(torch.device("cpu"), "fp32" if precision == "int8" else precision))
