"""The two networks that differ by backend, and PyTorch's own pair."""

from __future__ import annotations

from functools import partial
from typing import Protocol

from torch import Tensor

from omnivoice_rt.kernels.attention import Packing, attention
from omnivoice_rt.runtime.checkpoints.checkpoint import Checkpoint
from omnivoice_rt.runtime.model.backbone import Backbone
from omnivoice_rt.runtime.model.decoder import Decoder
from omnivoice_rt.runtime.model.formats import WeightFormat
from omnivoice_rt.runtime.model.quantization import quantized_backbone


class Networks(Protocol):
    def backbone(self, x: Tensor, positions: Tensor, packing: Packing) -> Tensor:
        """Embedded rows -> the residual stream before the final norm, both float32 [rows, width]."""

    def decode(self, latents: Tensor, frames: Tensor | None) -> Tensor:
        """float32 [frames, latent] -> float32 samples. In a padded window, `frames` is the true length."""


class TorchNetworks:
    def __init__(self, checkpoint: Checkpoint, format: WeightFormat) -> None:
        if format.placement.precision == "int8":
            self._backbone = quantized_backbone(checkpoint, format)
        else:
            self._backbone = Backbone.load(checkpoint.backbone, checkpoint.weights, format)
        self._decoder = Decoder(checkpoint.codec, checkpoint.codec_weights, format)

    def backbone(self, x: Tensor, positions: Tensor, packing: Packing) -> Tensor:
        return self._backbone(x, positions, partial(attention, packing=packing))

    def decode(self, latents: Tensor, frames: Tensor | None) -> Tensor:
        return self._decoder(latents, frames)
