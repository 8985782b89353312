"""Each cell's code and confidence from its guided logits. The log-probabilities are never stored."""

from __future__ import annotations

import math

import torch
from torch import Tensor

from omnivoice_rt.kernels.launch import (
    admit_next_kernel,
    await_inputs,
    block,
    jit,
    launch,
    runs_on_cpu,
    tile_for,
    tl,
)
from omnivoice_rt.kernels.noise import gumbel, gumbel_twin
from omnivoice_rt.kernels.tables import Targets

DRAWN_SHARE = 0.1


@jit
def _is_among_largest(x: tl.tensor, COUNT: tl.constexpr) -> tl.tensor:
    """Find the COUNT-th largest bit by bit, on integers that sort as the floats do."""
    bits = x.to(tl.uint32, bitcast=True)
    order = tl.where(bits >> 31 == 1, bits ^ 0xFFFFFFFF, bits | 0x80000000)
    threshold, bit = tl.full((), 0, tl.uint32), tl.full((), 0x80000000, tl.uint32)
    for _ in range(32):
        enough = tl.sum((order >= (threshold | bit)).to(tl.int32)) >= COUNT
        threshold = tl.where(enough, threshold | bit, threshold)
        bit >>= 1
    return order >= threshold


@jit
def guided_scores_kernel(
    logits: tl.tensor, bias: tl.tensor, grid_rows: tl.tensor, frames: tl.tensor, temperatures: tl.tensor,
    keys_low: tl.tensor, keys_high: tl.tensor, codes: tl.tensor, confidences: tl.tensor,
    CODEBOOKS: tl.constexpr, MASK_ID: tl.constexpr, BLOCK: tl.constexpr, DRAWN: tl.constexpr,
    OVERLAP: tl.constexpr,
) -> None:  # fmt: skip
    cell, code = tl.program_id(0), tl.arange(0, BLOCK)
    target, codebook = cell // CODEBOOKS, cell % CODEBOOKS
    grid_row, temperature = tl.load(grid_rows + target), tl.load(temperatures + target)
    await_inputs(OVERLAP)
    admit_next_kernel(OVERLAP)
    if grid_row < 0:
        return
    logits += cell * (MASK_ID + 1)
    bias += codebook * (MASK_ID + 1)
    logit = tl.load(logits + code, code < MASK_ID, other=float("-inf"))
    logit += tl.load(bias + code, code < MASK_ID, other=0.0)
    mask_logit = tl.load(logits + MASK_ID) + tl.load(bias + MASK_ID)
    best, chosen = tl.max(logit, 0, return_indices=True)
    peak = tl.maximum(best, mask_logit)
    confidence = best - peak - tl.log(tl.sum(tl.exp(logit - peak)) + tl.exp(mask_logit - peak))
    if temperature > 0:
        counter = (tl.load(frames + target) * CODEBOOKS + codebook) * MASK_ID + code
        noise = gumbel(counter, tl.load(keys_high + target), tl.load(keys_low + target))
        drawn = tl.where(_is_among_largest(logit, DRAWN), logit - best + temperature * noise, float("-inf"))
        chosen = tl.argmax(drawn, 0)
    finite = confidence > float("-inf")
    tl.store(codes + cell, tl.where(finite, chosen, MASK_ID))
    tl.store(confidences + cell, tl.where(finite, confidence, 1e30))


def guided_scores(
    logits: Tensor,
    bias: Tensor,
    targets: Targets,
    codes: Tensor,
    confidences: Tensor,
    drawing: Tensor | None = None,
) -> None:
    """Fill `codes` and `confidences`, [targets, codebooks], from logits + bias, [codebooks, vocab] a target.

    The mask id, last in the vocabulary, counts in the softmax but is never the code. One exception: a
    cell with broken logits gets it, with top confidence. That cell takes a turn and stays masked, so
    the fault shows in the finished grid without the host reading anything between passes.

    `drawing` lists at least the targets that have a temperature, and spares the twin drawing for the rest.
    """
    codebooks, vocab = bias.shape
    mask_id, drawn = vocab - 1, math.ceil(DRAWN_SHARE * vocab)
    if tile := tile_for("rowwise"):
        tables = targets.grid_row, targets.frame, targets.class_temperature, targets.key_low, targets.key_high
        sizes = {"CODEBOOKS": codebooks, "MASK_ID": mask_id, "BLOCK": block(mask_id), "DRAWN": drawn}
        grid, tile = (codes.numel(),), tile._replace(warps=1)
        launch(guided_scores_kernel, grid, tile, logits, bias, *tables, codes, confidences, **sizes)
        return

    logits = logits.view(-1, codebooks, vocab) + bias
    best, chosen = logits[..., :mask_id].max(-1)
    peak = torch.maximum(best, logits[..., mask_id])
    # Not `logsumexp`: as an ONNX operator, it overflows on some providers.
    confidence = best - peak - (logits - peak[..., None]).exp_().sum(-1).log()
    operands = logits, chosen, targets.frame, targets.class_temperature, targets.key_low, targets.key_high
    if drawing is None and not runs_on_cpu(logits):  # A CUDA graph cannot look at its data.
        chosen = _drawn(*operands)
    else:
        rows = targets.class_temperature.nonzero()[:, 0] if drawing is None else drawing.long()
        chosen[rows] = _drawn(*(operand[rows] for operand in operands))
    finite = confidence.isfinite()
    codes.copy_(torch.where(finite, chosen, mask_id))
    confidences.copy_(torch.where(finite, confidence, 1e30))


def _drawn(logits: Tensor, likeliest: Tensor, *columns: Tensor) -> Tensor:
    """For targets with a temperature, a Gumbel draw among each cell's likeliest codes."""
    frame, temperature, key_low, key_high = (column[:, None, None] for column in columns)
    _, codebooks, vocab = logits.shape
    top, top_codes = logits[..., :-1].topk(math.ceil(DRAWN_SHARE * vocab))
    cell = frame * codebooks + torch.arange(codebooks, device=logits.device)[:, None]
    noise = gumbel_twin(cell * (vocab - 1) + top_codes, key_high, key_low)
    draw = (top - top[..., :1] + temperature * noise).argmax(-1, keepdim=True)
    return torch.where(temperature[..., 0] > 0, top_codes.gather(-1, draw)[..., 0], likeliest)
