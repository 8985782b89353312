"""From a model's name to the kind of checkpoint that it is."""

from __future__ import annotations

from pathlib import Path

from omnivoice_rt.runtime.checkpoints.bundle import Bundle
from omnivoice_rt.runtime.checkpoints.checkpoint import MANIFEST, Checkpoint, FolderCheckpoint
from omnivoice_rt.runtime.checkpoints.hub import locate
from omnivoice_rt.runtime.checkpoints.random_checkpoint import RANDOM_MODELS, RandomCheckpoint
from omnivoice_rt.runtime.errors import InvalidRequest


def open_checkpoint(model: str | Path, lora: str | Path | None = None) -> Checkpoint:
    """`model` is a hub id, a folder, a bundle, `random` (full size) or `random-small`."""
    if model in RANDOM_MODELS:
        if lora is not None:
            raise InvalidRequest("lora", "an adapter needs the checkpoint that it was trained on")
        return RandomCheckpoint(RANDOM_MODELS[str(model)])
    if ((folder := locate(model)) / MANIFEST).exists():
        if lora is not None:
            raise InvalidRequest("lora", "a bundle's weights are fixed; give the adapter to export instead")
        return Bundle(str(model), folder)
    return FolderCheckpoint(str(model), folder, None if lora is None else locate(lora))
