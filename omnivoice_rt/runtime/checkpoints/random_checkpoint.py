"""Checkpoints with random weights: the real speed with no download, and small ones for tests."""

from __future__ import annotations

import itertools
import json
import math
import string
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from omnivoice_rt.kernels.tables import Array
from omnivoice_rt.runtime.checkpoints.checkpoint import Checkpoint
from omnivoice_rt.runtime.checkpoints.config import BackboneConfig, CodecConfig
from omnivoice_rt.runtime.checkpoints.shapes import Shapes, backbone_shapes, decoder_shapes

RANDOM_MODELS = {"random": "full", "random-small": "small"}
_STRIDES = [8, 5, 4, 2, 3]


def _model_config(small: bool) -> dict[str, Any]:
    llm = {
        "model_type": "qwen3",
        "num_hidden_layers": 2 if small else 28,
        "hidden_size": 96 if small else 1024,
        "intermediate_size": 160 if small else 3072,
        "num_attention_heads": 4 if small else 16,
        "num_key_value_heads": 2 if small else 8,
        "head_dim": 32 if small else 128,
        "vocab_size": 20_000 if small else 151_676,
        "rms_norm_eps": 1e-6,
        "rope_parameters": {"rope_theta": 1_000_000, "rope_type": "default"},
    }
    audio = {"num_audio_codebook": 8, "audio_vocab_size": 1025, "audio_mask_id": 1024}
    return {"model_type": "omnivoice", "architectures": ["OmniVoice"], "llm_config": llm, **audio}


def _codec_config(small: bool) -> dict[str, Any]:
    acoustic = {
        "model_type": "dac",
        "hidden_size": 24 if small else 256,
        "encoder_hidden_size": 2 if small else 64,
        "decoder_hidden_size": 128 if small else 1024,
        "downsampling_ratios": _STRIDES,
        "upsampling_ratios": _STRIDES,
        "hop_length": math.prod(_STRIDES),
    }
    semantic = {
        "model_type": "hubert",
        "hidden_size": 32 if small else 768,
        "intermediate_size": 48 if small else 3072,
        "num_hidden_layers": 2 if small else 12,
        "num_attention_heads": 2 if small else 12,
        "conv_dim": [16 if small else 512] * 7,
        "mask_time_prob": 0.0,
    }
    return {
        "model_type": "higgs_audio_v2_tokenizer",
        "acoustic_model_config": acoustic,
        "semantic_model_config": semantic,
        "sample_rate": 24_000,
        "codebook_size": 1024,
        "codebook_dim": 8 if small else 64,
        "target_bandwidths": [0.5, 1, 1.5, 2],
    }


class RandomCheckpoint(Checkpoint):
    is_random = True

    def __init__(self, size: str, outliers: bool = False) -> None:
        self.name, self._outliers = f"random-{size}".removesuffix("-full"), outliers
        self._model_json, self._codec_json = _model_config(size == "small"), _codec_config(size == "small")
        self.backbone, self.codec = (
            BackboneConfig.parse(self._model_json),
            CodecConfig.parse(self._codec_json),
        )
        self.weights = self._random(backbone_shapes(self.backbone))
        self.codec_weights = self._random(decoder_shapes(self.codec, self.backbone.codebooks))

    def _random(self, shapes: Shapes) -> Mapping[str, Array]:
        # Not before now, since it takes torch, and this module is imported wherever a model is named.
        from omnivoice_rt.runtime.checkpoints.random_weights import RandomWeights

        return RandomWeights(shapes, self._outliers)

    @property
    def fingerprint(self) -> str:
        return self.name + "-outliers" * self._outliers

    def tokenizer_json(self) -> str:
        """Bytes, merged into runs of up to three letters so that English takes a realistic number of rows."""
        letters = string.ascii_lowercase
        pairs = list(itertools.product("Ġ" + letters, letters))
        merges = pairs + list(itertools.product(map("".join, pairs), letters))
        # Byte-level BPE writes a byte as itself where that is visible, and as U+0100 onwards where not.
        visible = [*range(33, 127), *range(161, 173), *range(174, 256)]
        tokens = [*map(chr, [*visible, *range(256, 512 - len(visible))]), *map("".join, merges)]
        byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": True}
        model = {"type": "BPE", "vocab": dict(zip(tokens, itertools.count())), "merges": merges}
        spans = [f"<|{span}_{edge}|>" for span in ("lang", "instruct", "text") for edge in ("start", "end")]
        flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False) | {"special": True}
        added = [
            {"id": index, "content": token, **flags}
            for index, token in enumerate(["<|denoise|>", *spans], len(tokens))
        ]
        parts = {"normalizer": {"type": "NFC"}, "pre_tokenizer": byte_level, "decoder": byte_level}
        return json.dumps({"version": "1.0", "added_tokens": added, "model": model, **parts})

    def higgs(self) -> Any:
        import torch
        from transformers import HiggsAudioV2TokenizerConfig, HiggsAudioV2TokenizerModel

        with torch.device("meta"):
            model = HiggsAudioV2TokenizerModel(
                HiggsAudioV2TokenizerConfig(**json.loads(json.dumps(self._codec_json)))
            )
        shapes = {name: tuple(tensor.shape) for name, tensor in model.state_dict().items()}
        model.load_state_dict(_owned(self._random(shapes)), assign=True)
        return model.eval()

    def save(self, folder: Path) -> None:
        import torch
        from safetensors.torch import save_file

        codec = folder / "audio_tokenizer"
        codec.mkdir(parents=True, exist_ok=True)
        extractor = {"feature_extractor_type": "DacFeatureExtractor", "sampling_rate": self.codec.sample_rate}
        for path, content in {
            folder / "config.json": self._model_json,
            folder / "tokenizer_config.json": {"tokenizer_class": "PreTrainedTokenizerFast"},
            codec / "config.json": self._codec_json,
            codec / "preprocessor_config.json": {**extractor, "hop_length": self.codec.hop},
        }.items():
            path.write_text(json.dumps(content, indent=2))
        (folder / "tokenizer.json").write_text(self.tokenizer_json())
        offsets = torch.arange(self.backbone.codebooks) * self.backbone.audio_vocab
        save_file({**_owned(self.weights), "codebook_layer_offsets": offsets}, folder / "model.safetensors")
        save_file(self.higgs().state_dict(), codec / "model.safetensors")


def _owned(tensors: Mapping[str, Array]) -> dict[str, Array]:
    return {name: tensor.contiguous().clone() for name, tensor in tensors.items()}


def write_random_checkpoint(folder: str | Path, size: str = "small", outliers: bool = False) -> Path:
    """Write a random checkpoint in the published format, which the reference loads too."""
    RandomCheckpoint(size, outliers).save(Path(folder))
    return Path(folder)
