"""An 8-bit backbone. The model shows its own outlier channels, on a made-up request at load."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from omnivoice_rt.kernels.attention import KeyValueCache, Packing, attention
from omnivoice_rt.kernels.cpu.host_memory import trim_heap
from omnivoice_rt.kernels.int8 import Int8Weight, Quantized, quantize
from omnivoice_rt.kernels.launch import use_triton
from omnivoice_rt.kernels.product import Weight, linear
from omnivoice_rt.kernels.tables import Span
from omnivoice_rt.runtime.checkpoints.checkpoint import Checkpoint
from omnivoice_rt.runtime.model.backbone import Backbone, Layer, load_layers
from omnivoice_rt.runtime.model.formats import TritonFormat, WeightFormat
from omnivoice_rt.runtime.model.placement import Placement

_PART_ROWS = 24
_CONTROL_TOKENS = 7


class _Observed:
    """A float32 weight that quantizes itself for the input that it is given."""

    dtype = torch.float32
    quantized: Quantized

    def __init__(self, weight: Tensor) -> None:
        self._weight = weight.flatten(0, -2)  # Gate and up become one, so their input is rounded once.

    def multiply(self, x: Tensor) -> Tensor:
        self.quantized = quantize(self._weight, x)
        return linear(x, self._weight)


def quantized_backbone(
    checkpoint: Checkpoint, format: WeightFormat, form: type[Int8Weight] | None = None
) -> Backbone:
    """Each layer is run in float32 and quantized before the next is read, so memory holds only one."""
    form = form or format.int8_weight
    config, device = checkpoint.backbone, format.device
    exact = TritonFormat(Placement(device, "fp32"))

    spans = [Span(0, 3 * _PART_ROWS), Span(3 * _PART_ROWS, _PART_ROWS)]
    x, positions = sample_rows(checkpoint).to(device), torch.cat([torch.arange(span.rows) for span in spans])
    no_cache = KeyValueCache((0, 0, 2 * config.kv_heads, config.head_dim), torch.float32, device)
    attend = partial(attention, packing=Packing(spans, torch.empty(0), no_cache))
    layers = []
    for layer in load_layers(config, checkpoint.weights, exact, range(config.layers)):
        observed = _converted(layer, _Observed)
        with use_triton(None):
            x = Backbone(config, [observed], exact)(x, positions.to(device), attend)
        layers.append(_converted(observed, lambda seen: form(seen.quantized, format.dtype)))
        del layer, observed
        trim_heap()
    return Backbone(config, layers, format)


def _converted(layer: Layer, convert: Callable[..., Weight]) -> Layer:
    qkv, out, gate_up, down = map(convert, (layer.qkv, layer.out, layer.gate_up, layer.down))
    return replace(layer, qkv=qkv, out=out, gate_up=gate_up, down=down)


def sample_rows(checkpoint: Checkpoint) -> Tensor:
    """Embedded rows: text, a voice, a target that fills up from left to right, and that target alone."""
    config, random = checkpoint.backbone, torch.Generator().manual_seed(0)
    text = torch.randint(min(10_000, config.text_vocab), (_PART_ROWS,), generator=random)
    # The control tokens end the vocabulary, and open a prompt, where attention has its sinks.
    text[:_CONTROL_TOKENS] = torch.arange(config.text_vocab - _CONTROL_TOKENS, config.text_vocab)
    voice, target = torch.randint(config.mask_id, (2, _PART_ROWS, config.codebooks), generator=random)
    codebooks = torch.arange(config.codebooks)
    target[codebooks * _PART_ROWS >= torch.arange(_PART_ROWS)[:, None] * config.codebooks] = config.mask_id
    cells = torch.cat([voice, target, target]) + codebooks * config.audio_vocab
    audio = checkpoint.weights["audio_embeddings.weight"][cells].float().sum(1)
    return torch.cat([checkpoint.weights["llm.embed_tokens.weight"][text].float(), audio])
