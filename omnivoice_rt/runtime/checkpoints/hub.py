"""From a model's name to a folder on disk."""

from __future__ import annotations

import errno
import re
from pathlib import Path

from omnivoice_rt.runtime.errors import CheckpointError

DEFAULT_MODEL = "k2-fsa/OmniVoice"
DEFAULT_REVISION = "c5fdb5ccb189668d56333f77ba2629f4cd7535f4"
DEFAULT_CODEC = "eustlb/higgs-audio-v2-tokenizer"
_DEFAULT_FILES = (
    "config.json",
    "tokenizer.json",
    "audio_tokenizer/config.json",
    "audio_tokenizer/model.safetensors",
    "model.safetensors",
)
_STORAGE_ERRORS = (errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOSPC)
_HUB_ID = re.compile(r"(?P<repo>\w[\w.-]*/\w[\w.-]*)(@(?P<revision>[\w./-]+))?")


def locate(model: str | Path) -> Path:
    """A folder as it is, or a hub id (`owner/name` or `owner/name@revision`) fetched into the hub's cache."""
    if (folder := Path(model).expanduser()).is_dir():
        return folder
    if not (hub_id := _HUB_ID.fullmatch(str(model))):
        raise CheckpointError(f"{model} is not a folder, a hub id such as {DEFAULT_MODEL}, or 'random'")

    import huggingface_hub as hub

    try:
        if str(model) == DEFAULT_MODEL:
            # File by file at a pinned revision, a full cache needs no network at all.
            files = [
                hub.hf_hub_download(DEFAULT_MODEL, name, revision=DEFAULT_REVISION) for name in _DEFAULT_FILES
            ]
            return Path(files[0]).parent
        wanted = ["*.json", "*.safetensors"]
        return Path(hub.snapshot_download(hub_id["repo"], revision=hub_id["revision"], allow_patterns=wanted))
    except Exception as error:  # The hub's client raises its HTTP library's errors as well as its own.
        if isinstance(error, OSError) and error.errno in _STORAGE_ERRORS:
            raise CheckpointError(
                f"{model} cannot be stored in {hub.constants.HF_HUB_CACHE} ({error.strerror}). Let this "
                "user write there, or set HF_HOME to another folder. Kubernetes usually ignores fsGroup "
                "on a shared volume"
            ) from error
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise CheckpointError(
            f"{model} is not a folder and could not be downloaded ({cause}). Check the name, the "
            "connection and `hf auth login`; or download it elsewhere and pass its folder; or use "
            "--model random, which needs no files and speaks noise at the real speed"
        ) from error
