"""The sizes of a checkpoint, read from its two config files."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class BackboneConfig:
    """The Qwen3 backbone and the audio tables around it."""

    layers: int
    width: int
    mlp_width: int
    heads: int
    kv_heads: int
    head_dim: int
    norm_eps: float
    rope_theta: float
    text_vocab: int
    codebooks: int
    audio_vocab: int
    mask_id: int

    @classmethod
    def parse(cls, config: Mapping[str, Any]) -> BackboneConfig:
        llm = config["llm_config"]
        rope = llm["rope_parameters"]
        supported = {"model_type": "qwen3", "hidden_act": "silu", "attention_bias": False}
        supported |= {"use_sliding_window": False, "rope_type": "default"}
        for key, value in supported.items():
            if (found := {**llm, **rope}.get(key, value)) != value:
                raise ValueError(f"{key} is {found!r}, and only {value!r} is supported")
        if config["audio_mask_id"] != config["audio_vocab_size"] - 1:
            raise ValueError("audio_mask_id must be the last id of the audio vocabulary")
        if llm["head_dim"] not in (32, 64, 128, 256):
            raise ValueError(f"head_dim is {llm['head_dim']!r}, and must be 32, 64, 128 or 256")
        return cls(
            layers=llm["num_hidden_layers"],
            width=llm["hidden_size"],
            mlp_width=llm["intermediate_size"],
            heads=llm["num_attention_heads"],
            kv_heads=llm["num_key_value_heads"],
            head_dim=llm["head_dim"],
            norm_eps=llm["rms_norm_eps"],
            rope_theta=rope["rope_theta"],
            text_vocab=llm["vocab_size"],
            codebooks=config["num_audio_codebook"],
            audio_vocab=config["audio_vocab_size"],
            mask_id=config["audio_mask_id"],
        )

    @property
    def qkv_width(self) -> int:
        return (self.heads + 2 * self.kv_heads) * self.head_dim

    def flops(self, rows: int, attended: int, targets: int) -> int:
        """The work of a pass over `rows` packed rows, `attended` query-key pairs and `targets` frames."""
        query_width = self.heads * self.head_dim
        products = rows * self.width * (self.qkv_width + query_width + 3 * self.mlp_width)
        head = targets * self.width * self.codebooks * self.audio_vocab
        return 2 * (self.layers * (products + 2 * attended * query_width) + head)


@dataclass(frozen=True)
class CodecConfig:
    """The decoding half of the Higgs codec."""

    sample_rate: int
    strides: tuple[int, ...]
    codebook_size: int
    codebook_dim: int
    quantizer_width: int
    latent_width: int
    decoder_width: int

    @classmethod
    def parse(cls, config: Mapping[str, Any]) -> CodecConfig:
        # The nested codebook_dim, n_codebooks and sampling_rate are leftovers that the model never uses.
        acoustic = config["acoustic_model_config"]
        return cls(
            sample_rate=config["sample_rate"],
            strides=tuple(acoustic["upsampling_ratios"]),
            codebook_size=config["codebook_size"],
            codebook_dim=config["codebook_dim"],
            quantizer_width=acoustic["hidden_size"] + config["semantic_model_config"]["hidden_size"],
            latent_width=acoustic["hidden_size"],
            decoder_width=acoustic["decoder_hidden_size"],
        )

    @property
    def hop(self) -> int:
        """Samples a frame."""
        return math.prod(self.strides)

    @property
    def frame_rate(self) -> float:
        return self.sample_rate / self.hop
