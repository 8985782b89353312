"""Writing a bundle, which appears whole or not at all."""

from __future__ import annotations

import contextlib
import gc
import logging
import os
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import save_file

from omnivoice_rt.export.graphs import backbone_graphs, decoder_graphs
from omnivoice_rt.export.storing import GraphWriter
from omnivoice_rt.export.tracing import OPSETS
from omnivoice_rt.runtime.atomic import DRAFT_SUFFIX, sync_folder
from omnivoice_rt.runtime.backends.check import save_cases
from omnivoice_rt.runtime.backends.pytorch.exact import exact_cases
from omnivoice_rt.runtime.checkpoints import manifest as layout
from omnivoice_rt.runtime.checkpoints.bundle import Bundle, table_shapes
from omnivoice_rt.runtime.checkpoints.checkpoint import MANIFEST, TEXT_TABLE, TOKENIZER, Checkpoint
from omnivoice_rt.runtime.checkpoints.manifest import Manifest, Source
from omnivoice_rt.runtime.checkpoints.opening import open_checkpoint
from omnivoice_rt.runtime.errors import CheckpointError, InvalidRequest
from omnivoice_rt.runtime.hashing import file_hash

logger = logging.getLogger(__name__)


def export_bundle(
    folder: str | Path,
    model: str | Path,
    *,
    lora: str | Path | None = None,
    precision: str = "fp32",
    operators: str = "fused",
    with_encoder: bool = False,
) -> Path:
    """Export `model` into `folder`, which must be new or empty."""
    for field, value, choices in (
        ("precision", precision, layout.PRECISIONS),
        ("operators", operators, OPSETS),
    ):
        if value not in choices:
            raise InvalidRequest(field, f"must be one of {', '.join(choices)}")
    with _draft_of(Path(folder).expanduser().resolve()) as draft:
        if isinstance(checkpoint := open_checkpoint(model, lora), Bundle):
            raise InvalidRequest("model", f"{model} is a bundle already; export from its checkpoint")
        logger.info("Exporting in %s, from PyTorch on the CPU.", precision)
        _write_tables(checkpoint, precision, draft, with_encoder)
        logger.info("Running the probes in float32.")
        save_cases(exact_cases(checkpoint), draft / layout.PROBES)
        inputs = _write_graphs(checkpoint, precision, operators, draft)

        files = sorted(path for path in draft.rglob("*") if path.is_file())
        manifest = Manifest(
            layout.VERSION,
            Source(
                _label(model), _label(lora) if lora else None, checkpoint.fingerprint, checkpoint.is_random
            ),
            precision,
            operators,
            checkpoint.backbone,
            checkpoint.codec,
            inputs,
            {path.relative_to(draft).as_posix(): file_hash(path) for path in files},
        )
        (draft / MANIFEST).write_text(manifest.dumps(), encoding="utf-8")
    return Path(folder)


def _write_tables(checkpoint: Checkpoint, precision: str, folder: Path, with_encoder: bool) -> None:
    checkpoint.tokenizer()  # A damaged one must not be passed on.
    (folder / TOKENIZER).write_text(checkpoint.tokenizer_json(), encoding="utf-8")
    tables = {}
    for name in table_shapes(checkpoint.backbone, checkpoint.codec):
        weights = checkpoint.weights if name.startswith(("llm.", "audio_")) else checkpoint.codec_weights
        tables[name] = weights[name].to(torch.float32, copy=True, memory_format=torch.contiguous_format)
    if precision != "fp32" and (halved := tables[TEXT_TABLE].half()).isfinite().all():
        tables[TEXT_TABLE] = halved
    save_file(tables, folder / layout.TABLES)
    if with_encoder:
        codec = checkpoint.higgs()
        codec.config.save_pretrained(folder / layout.ENCODER)
        save_file(codec.state_dict(), folder / layout.ENCODER / "model.safetensors")


def _write_graphs(checkpoint: Checkpoint, precision: str, operators: str, folder: Path) -> dict[str, object]:
    """Returns each graph's inputs."""
    writer = GraphWriter(folder, precision, checkpoint.backbone.codebooks * checkpoint.backbone.audio_vocab)
    logger.info("Exporting the decoder.")
    writer.write(decoder_graphs(checkpoint, precision))
    gc.collect()
    logger.info("Exporting the backbone.")
    writer.write(backbone_graphs(checkpoint, precision, operators))
    return writer.inputs


def _label(model: str | Path) -> str:
    """Bundles are passed around, so a folder goes by its name and not its path."""
    path = Path(model).expanduser()
    return path.resolve().name if path.is_dir() else str(model)


@contextlib.contextmanager
def _draft_of(folder: Path) -> Iterator[Path]:
    """A hidden folder that becomes `folder` when the block succeeds."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InvalidRequest("folder", f"{folder} is taken; remove it, or name a new folder")
    if folder == Path.cwd() or folder.is_mount():
        raise InvalidRequest("folder", f"{folder} cannot be replaced whole; name a new folder inside it")
    draft = folder.with_name(f".export-{secrets.token_hex(6)}{DRAFT_SUFFIX}")
    draft.mkdir(parents=True)
    try:
        yield draft
        for path in filter(Path.is_file, draft.rglob("*")):
            # safetensors makes its files private, and a service may run as another user.
            path.chmod(draft.stat().st_mode & 0o666)
            with path.open("r+b") as file:
                os.fsync(file.fileno())
        sync_folder(draft)
        if folder.exists():
            folder.rmdir()
        draft.rename(folder)
        sync_folder(folder.parent)
    except SafetensorError as error:
        raise CheckpointError(f"{folder} could not be written: {error}") from error
    finally:
        shutil.rmtree(draft, ignore_errors=True)
