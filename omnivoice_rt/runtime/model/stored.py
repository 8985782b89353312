"""A backbone that is never loaded: each product reads its matrices from the checkpoint, in float32.

It shares none of the loaded backbone's preparation and takes next to no memory, so it suits a check.
"""

from __future__ import annotations

from collections.abc import Mapping

import torch
from torch import Tensor

from omnivoice_rt.runtime.checkpoints.checkpoint import Checkpoint
from omnivoice_rt.runtime.model.backbone import Backbone, Layer, head_gains
from omnivoice_rt.runtime.model.formats import WeightFormat


class _StoredWeight:
    dtype = torch.float32

    def __init__(
        self, weights: Mapping[str, Tensor], layer: int, *matrices: str, norm: str | None = None
    ) -> None:
        self._weights, self._layer, self._matrices, self._norm = weights, layer, matrices, norm

    def multiply(self, x: Tensor) -> Tensor:
        def read(name: str) -> Tensor:
            return self._weights[f"llm.layers.{self._layer}.{name}.weight"].to(x)

        gained = x * read(self._norm) if self._norm else x
        return torch.cat([gained @ read(name).T for name in self._matrices], dim=1)


def stored_backbone(checkpoint: Checkpoint, format: WeightFormat) -> Backbone:
    config, weights = checkpoint.backbone, checkpoint.weights
    layers = [
        Layer(
            _StoredWeight(
                weights, index, *(f"self_attn.{part}_proj" for part in "qkv"), norm="input_layernorm"
            ),
            format.float32(head_gains(config, weights, index)),
            _StoredWeight(weights, index, "self_attn.o_proj"),
            _StoredWeight(weights, index, "mlp.gate_proj", "mlp.up_proj", norm="post_attention_layernorm"),
            _StoredWeight(weights, index, "mlp.down_proj"),
        )
        for index in range(config.layers)
    ]
    return Backbone(config, layers, format)
