"""A model as stored: its sizes, tensors and tokenizer, before any of it is on a device."""

from __future__ import annotations

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

from omnivoice_rt.kernels.tables import Array
from omnivoice_rt.runtime.checkpoints.config import BackboneConfig, CodecConfig
from omnivoice_rt.runtime.checkpoints.files import TensorFiles, read_json
from omnivoice_rt.runtime.checkpoints.hub import DEFAULT_CODEC, locate
from omnivoice_rt.runtime.checkpoints.lora import MergedWeights
from omnivoice_rt.runtime.checkpoints.shapes import backbone_shapes, decoder_shapes
from omnivoice_rt.runtime.checkpoints.vocabulary import added_tokens
from omnivoice_rt.runtime.errors import CheckpointError

MANIFEST = "omnivoice-rt.json"
"""The file that makes a folder a bundle."""
TOKENIZER = "tokenizer.json"
TEXT_TABLE = "llm.embed_tokens.weight"


class Checkpoint(ABC):
    name: str
    folder: Path
    is_random = False
    backbone: BackboneConfig
    codec: CodecConfig
    weights: Mapping[str, Array]
    codec_weights: Mapping[str, Array]

    def tokenizer_json(self) -> str:
        """As it is stored. What one release of `tokenizers` writes, an earlier one may not read."""
        return (self.folder / TOKENIZER).read_text(encoding="utf-8")

    def tokenizer(self) -> Tokenizer:
        try:
            tokenizer = Tokenizer.from_str(stored := self.tokenizer_json())
            if max(added_tokens(stored).values(), default=0) >= self.backbone.text_vocab:
                raise ValueError(f"it has more tokens than the model's {self.backbone.text_vocab}")
        except Exception as error:  # The library raises nothing narrower.
            raise CheckpointError(f"{self.folder / TOKENIZER}: {error}") from error
        return tokenizer

    def text_rows(self) -> Callable[[Sequence[int]], NDArray[np.float32]]:
        """Embeds tokens. Their table is a quarter of the checkpoint, so it stays in its file if it can."""
        return _rows(self.weights, TEXT_TABLE)

    @abstractmethod
    def higgs(self) -> Any:
        """transformers' whole codec in float32, for its encoder. Each call loads it anew."""

    @property
    @abstractmethod
    def fingerprint(self) -> str:
        """Changes when the weights do."""

    @cached_property
    def codec_id(self) -> str:
        """Names the codebooks, which give a voice's codes their meaning."""
        digest = hashlib.sha256()
        for index in range(self.backbone.codebooks):
            codebook = _rows(self.codec_weights, f"quantizer.quantizers.{index}.codebook.embed")
            bits = codebook(range(self.codec.codebook_size)).view(np.uint32)
            # Rounded to the nearest even bf16, so that a copy saved in that type is still the same codec.
            digest.update(((bits + 0x7FFF + (bits >> 16 & 1)) >> 16).astype("<u2").tobytes())
        return digest.hexdigest()[:16]


class FolderCheckpoint(Checkpoint):
    """The published format. Every tensor's presence and shape is checked here, before any is loaded."""

    def __init__(self, name: str, folder: Path, lora: Path | None) -> None:
        if (folder / "adapter_config.json").exists() and not (folder / "config.json").exists():
            raise CheckpointError(f"{folder} is a LoRA adapter: pass it as --lora, with its base as --model")
        self.name, self.folder = name, folder
        self.backbone = read_json(folder / "config.json", BackboneConfig.parse)
        shapes = backbone_shapes(self.backbone)
        self.weights = base = TensorFiles(folder / "model.safetensors").require(shapes)

        own_codec = folder / "audio_tokenizer"
        self.codec_folder = own_codec if own_codec.is_dir() else locate(DEFAULT_CODEC)
        self.codec = read_json(self.codec_folder / "config.json", CodecConfig.parse)
        if self.codec.codebook_size != self.backbone.mask_id:
            raise CheckpointError(f"{self.codec_folder}: this codec's codebook_size is not the model's")
        codec_shapes = decoder_shapes(self.codec, self.backbone.codebooks)
        self.codec_weights = codec = TensorFiles(self.codec_folder / "model.safetensors").require(
            codec_shapes
        )

        self._files, self._stored = [folder / "config.json", *base.paths, *codec.paths], [base, codec]
        if lora is not None:
            self.weights = merged = MergedWeights(base, shapes, lora)
            self._files += [lora / "adapter_config.json", *merged.adapter.paths]
            self._stored.append(merged.adapter)
        _ = self.codec_id  # Every request with a voice needs it, and the file may be gone by then.

    def higgs(self) -> Any:
        self._stored[1].require_unchanged()
        return read_higgs(self.codec_folder)

    @cached_property
    def fingerprint(self) -> str:
        for stored in self._stored:
            stored.require_unchanged()
        # Hashing gigabytes would cost seconds. 4 KiB of every MiB reaches every matrix of the model.
        digest = hashlib.sha256()
        for path in self._files:
            size = path.stat().st_size
            with path.open("rb") as file:
                for offset in range(0, size, 1 << 20 if size > 1 << 26 else 4096):
                    file.seek(offset)
                    digest.update(file.read(4096))
        return digest.hexdigest()[:16]


def _rows(weights: Mapping[str, Array], name: str) -> Callable[[Sequence[int]], NDArray[np.float32]]:
    if isinstance(weights, MergedWeights) and not weights.adapts(name):
        weights = weights.base
    if isinstance(weights, TensorFiles):
        return weights.rows(name)
    table = weights[name]
    return lambda indices: table[list(indices)].float().numpy()


def read_higgs(folder: Path) -> Any:
    from transformers import HiggsAudioV2TokenizerModel

    try:
        loaded: Any = HiggsAudioV2TokenizerModel.from_pretrained(
            folder, dtype="float32", output_loading_info=True, ignore_mismatched_sizes=True
        )
    except OSError as error:
        raise CheckpointError(f"{folder}: {error}") from error
    model, report = loaded
    # transformers would go on with random values in their place.
    if absent := sorted([*report["missing_keys"], *(entry[0] for entry in report["mismatched_keys"])]):
        raise CheckpointError(
            f"{folder / 'model.safetensors'}: {absent[0]} is missing or has the wrong shape"
        )
    for tensor in (*model.parameters(), *model.buffers()):
        tensor.data = tensor.data.clone()  # It may be a view of the mapped file, which can be overwritten.
    return model.eval()
