"""An estimate of the memory that a backend's tensors take."""

from __future__ import annotations

import math
from typing import NamedTuple

from omnivoice_rt.runtime.checkpoints.checkpoint import Checkpoint
from omnivoice_rt.runtime.checkpoints.shapes import backbone_shapes, decoder_shapes
from omnivoice_rt.runtime.engine.limits import CODEC_WINDOWS, Limits

# A value of a matrix, with the twentieth that its outlier channels add.
INT8_BYTES = 1.05


class Footprint(NamedTuple):
    """The bytes of a value of each kind, and the frames that the decoder works on at once."""

    operand: float
    layer_weight: float
    decoder_weight: float
    window: int

    @classmethod
    def of_graphs(cls, precision: str, device: str) -> Footprint:
        if precision == "int8":  # It is chosen for its size, so it gives up a little speed for that.
            return cls(4, INT8_BYTES, 4, CODEC_WINDOWS[0])
        size = 2 if precision == "fp16" and device != "cpu" else 4  # A CPU widens fp16 as it loads it.
        return cls(size, size, size, CODEC_WINDOWS[-1])

    def gib(self, checkpoint: Checkpoint, rows: int, score_copies: int = 0) -> float:
        """A graph may hold attention's scores whole. With no copies of them, there is a prefix cache."""
        config, codec, limits, size = checkpoint.backbone, checkpoint.codec, Limits(rows), self.operand
        layers = sum(
            math.prod(shape) for name, shape in backbone_shapes(config).items() if ".layers." in name
        )
        decoder = sum(map(math.prod, decoder_shapes(codec, config.codebooks).values()))
        tables = config.codebooks * config.audio_vocab * (2 * config.width + codec.latent_width)
        held = self.layer_weight * layers + self.decoder_weight * decoder + 4 * tables
        held += 4 * limits.grid_rows * config.width
        one_pass = rows * (4 * (config.width + config.qkv_width) + size * 2 * config.mlp_width)
        one_pass += 4 * min(rows, 1024) * config.codebooks * config.audio_vocab
        # The widest of the decoder's activations is its last; a skip, a sum and three operands are live.
        one_window = self.window * codec.hop * (codec.decoder_width >> len(codec.strides)) * (8 + 3 * size)
        if score_copies:
            return (held + one_pass + one_window + score_copies * (4 + size) * config.heads * rows**2) / 2**30
        cache = size * limits.cache_rows * config.layers * 2 * config.kv_heads * config.head_dim
        return (held + cache + max(one_pass, one_window)) / 2**30
