"""An exported model, read as a checkpoint whose networks are ONNX graphs."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from omnivoice_rt.runtime.checkpoints.checkpoint import MANIFEST, Checkpoint, read_higgs
from omnivoice_rt.runtime.checkpoints.config import BackboneConfig, CodecConfig
from omnivoice_rt.runtime.checkpoints.files import Stamps, TensorFiles, read_json
from omnivoice_rt.runtime.checkpoints.manifest import ENCODER, TABLES, Manifest
from omnivoice_rt.runtime.checkpoints.shapes import Shapes, backbone_shapes, decoder_shapes
from omnivoice_rt.runtime.errors import CheckpointError
from omnivoice_rt.runtime.hashing import file_hash


def table_shapes(backbone: BackboneConfig, codec: CodecConfig) -> Shapes:
    """The checkpoint's tensors that are stored by name: all but those of the two networks."""
    shapes = backbone_shapes(backbone) | decoder_shapes(codec, backbone.codebooks)
    in_graphs = "llm.layers.", "acoustic_decoder."
    return {name: shape for name, shape in shapes.items() if not name.startswith(in_graphs)}


class Bundle(Checkpoint):
    """Every file is checked against its hash before it is used."""

    def __init__(self, name: str, folder: Path) -> None:
        self.name, self.folder = name, folder
        self.manifest = manifest = read_json(folder / MANIFEST, Manifest.parse)
        self.backbone, self.codec, self.is_random = (
            manifest.backbone,
            manifest.codec,
            manifest.source.is_random,
        )
        self._encoder_files = [name for name in manifest.sha256 if name.startswith(ENCODER)]
        needed = [name for name in manifest.sha256 if name not in self._encoder_files]
        self._stamps = Stamps(folder / name for name in needed)
        self._check(needed)
        tables = TensorFiles(folder / TABLES).require(table_shapes(self.backbone, self.codec))
        self.weights = self.codec_weights = tables
        with self.unchanged():
            _ = self.codec_id  # Every request with a voice needs it, and the file may be gone by then.

    @contextlib.contextmanager
    def unchanged(self) -> Iterator[None]:
        """What is read inside it is what was checked."""
        self._stamps.require_unchanged()
        try:
            yield
        finally:
            self._stamps.require_unchanged()

    def tokenizer_json(self) -> str:
        with self.unchanged():
            return super().tokenizer_json()

    def higgs(self) -> Any:
        if not self._encoder_files:
            raise CheckpointError(
                f"{self.name} was exported without --with-encoder, so it cannot clone; use a saved voice"
            )
        self._check(self._encoder_files)
        return read_higgs(self.folder / ENCODER)

    @property
    def fingerprint(self) -> str:
        return f"{self.manifest.source.fingerprint}-{self.manifest.precision}"

    def _check(self, names: list[str]) -> None:
        paths = [self.folder / name for name in names]
        if missing := next((path for path in paths if not path.is_file()), None):
            raise CheckpointError(f"{missing}: no such file; copy the whole bundle")
        with ThreadPoolExecutor() as pool:
            for name, found in zip(names, pool.map(file_hash, paths), strict=True):
                if found != self.manifest.sha256[name]:
                    raise CheckpointError(
                        f"{self.folder / name}: damaged, as its hash is not the manifest's; copy it again"
                    )
