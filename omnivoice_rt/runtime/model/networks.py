"""The two networks that differ by backend, and PyTorch's own pair."""

from __future__ import annotations

from functools import partial
from typing import Protocol

from torch import Tensor

from omnivoice_rt.kernels.attention import AttentionWay, Packing, attention
from omnivoice_rt.runtime.checkpoints.checkpoint import Checkpoint
from omnivoice_rt.runtime.model.backbone import Backbone
from omnivoice_rt.runtime.model.decoder import Decoder
from omnivoice_rt.runtime.model.formats import StoredFormat, WeightFormat
from omnivoice_rt.runtime.model.quantization import quantized_backbone
from omnivoice_rt.runtime.model.stored import stored_backbone


class Networks(Protocol):
    def backbone(self, x: Tensor, positions: Tensor, packing: Packing) -> Tensor:
        """Embedded rows -> the residual stream before the final norm, both float32 [rows, width]."""

    def decode(self, latents: Tensor, frames: Tensor | None) -> Tensor:
        """float32 [frames, latent] -> float32 samples. In a padded window, `frames` is the true length."""


def load_backbone(checkpoint: Checkpoint, format: WeightFormat) -> Backbone:
    if isinstance(format, StoredFormat):
        return stored_backbone(checkpoint, format)
    if format.placement.precision == "int8":
        return quantized_backbone(checkpoint, format)
    return Backbone.load(checkpoint.backbone, checkpoint.weights, format)


def run_backbone(
    backbone: Backbone, way: AttentionWay, x: Tensor, positions: Tensor, packing: Packing
) -> Tensor:
    return backbone(x, positions, partial(attention, packing=packing, way=way), live_rows=packing.live_rows)


class TorchNetworks:
    def __init__(self, checkpoint: Checkpoint, format: WeightFormat) -> None:
        self._backbone, self._attention = load_backbone(checkpoint, format), format.attention
        self._decoder = Decoder(checkpoint.codec, checkpoint.codec_weights, format)

    def backbone(self, x: Tensor, positions: Tensor, packing: Packing) -> Tensor:
        return run_backbone(self._backbone, self._attention, x, positions, packing)

    def decode(self, latents: Tensor, frames: Tensor | None) -> Tensor:
        return self._decoder(latents, frames)
