"""The two networks that differ by backend, and PyTorch's own pair."""

from __future__ import annotations

from functools import partial
from typing import Protocol

from torch import Tensor

from omnivoice_rt.kernels.attention import Packing, attention
from omnivoice_rt.runtime.checkpoints.checkpoint import Checkpoint
from omnivoice_rt.runtime.model.backbone import Backbone
from omnivoice_rt.runtime.model.decoder import Decoder
from omnivoice_rt.runtime.model.placement import Placement


class Networks(Protocol):
    name: str
    reuses_prefix: bool
    """Whether `backbone` honours the cache ranges of its spans."""

    def backbone(self, x: Tensor, positions: Tensor, packing: Packing) -> Tensor:
        """Embedded rows -> the residual stream before the final norm, both float32 [rows, width]."""

    def decode(self, latents: Tensor, frames: Tensor | None) -> Tensor:
        """float32 [frames, latent] -> float32 samples. In a padded window, `frames` is the true length."""


class TorchNetworks:
    name = "torch"
    reuses_prefix = True

    def __init__(self, checkpoint: Checkpoint, placement: Placement) -> None:
        if placement.precision == "int8":
            from omnivoice_rt.runtime.model.quantization import quantized_backbone

            self._backbone = quantized_backbone(checkpoint, placement)
        else:
            self._backbone = Backbone.load(checkpoint.backbone, checkpoint.weights, placement)
        self._decoder = Decoder(checkpoint.codec, checkpoint.codec_weights, placement)

    def backbone(self, x: Tensor, positions: Tensor, packing: Packing) -> Tensor:
        return self._backbone(x, positions, partial(attention, packing=packing))

    def decode(self, latents: Tensor, frames: Tensor | None) -> Tensor:
        return self._decoder(latents, frames)
