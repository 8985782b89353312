"""A voice is a value: a few seconds of speech as codes, and what was said."""

from __future__ import annotations

import io
import json
import math
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from omnivoice_rt.runtime.atomic import atomic_file
from omnivoice_rt.runtime.errors import InvalidRequest

FORMAT_VERSION = 1
MAX_FILE_BYTES = 4 << 20
# The model hears a quieter recording raised to this level, so its speech is lowered again by as much.
MODEL_RMS = 0.1


@dataclass(frozen=True, eq=False)
class Voice:
    """Made by `Synthesizer.clone`, `Synthesizer.design` or `Voice.load`."""

    codes: NDArray[np.int32] = field(repr=False)
    """[codebooks, frames]"""
    transcript: str
    gain: float = 1.0
    """Applied to everything that is spoken in this voice."""
    codec_id: str | None = None
    """The codec that made the codes, where that is known."""
    instruct: str | None = None
    """The attributes it was designed from."""

    def __post_init__(self) -> None:
        codes = np.asarray(self.codes)
        if codes.ndim != 2 or codes.dtype.kind not in "iu" or not codes.size:
            raise InvalidRequest("voice", "codes must be integers, shaped [codebooks, frames]")
        if codes.min() < 0 or codes.max() >= 2**31:
            raise InvalidRequest("voice", "a code is out of range")
        if not isinstance(self.transcript, str) or not self.transcript.strip():
            raise InvalidRequest("voice", "the transcript must be the words that were said")
        if not 0 < self.gain < math.inf:
            raise InvalidRequest("voice", "gain must be above 0")
        object.__setattr__(self, "codes", np.array(codes, np.int32, order="C"))
        self.codes.flags.writeable = False

    @property
    def frames(self) -> int:
        return self.codes.shape[1]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Voice) and self.to_dict() == other.to_dict()

    def __hash__(self) -> int:
        return hash((self.transcript, self.codes.tobytes()))

    def to_dict(self) -> dict[str, Any]:
        """What a voice file holds, as JSON."""
        described = {"transcript": self.transcript, "gain": float(self.gain), "instruct": self.instruct}
        return {
            "version": FORMAT_VERSION,
            **described,
            "codec_id": self.codec_id,
            "codes": self.codes.tolist(),
        }

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> Voice:
        _check_version(saved["version"], FORMAT_VERSION)
        return cls(saved["codes"], saved["transcript"], saved["gain"], saved["codec_id"], saved["instruct"])

    def save(self, path: str | os.PathLike[str]) -> None:
        with atomic_file(Path(path)) as file:
            file.write(json.dumps(self.to_dict()).encode())

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Voice:
        """Read a file that `save` wrote, or a `.pt` prompt that the reference implementation saved."""
        with Path(path).open("rb") as file:
            data = file.read(MAX_FILE_BYTES)
        try:
            return _from_reference(data) if data.startswith(b"PK") else cls.from_dict(json.loads(data))
        except InvalidRequest as error:
            raise InvalidRequest("voice", f"{path}: {error.problem}") from None
        except ModuleNotFoundError:
            raise
        except Exception as error:  # torch.load alone raises five kinds.
            raise InvalidRequest("voice", f"{path} is damaged, or is not a saved voice") from error


def gain_of_recording(rms: float) -> float:
    return min(1.0, rms / MODEL_RMS)


def _check_version(found: int, newest: int) -> None:
    if found > newest:
        raise InvalidRequest("voice", f"it has format version {found}, which needs a newer omnivoice-rt")


def _from_reference(data: bytes) -> Voice:
    import torch

    saved = torch.load(io.BytesIO(data), map_location="cpu", weights_only=True)
    _check_version(saved["format_version"], 1)
    return Voice(saved["ref_audio_tokens"].numpy(), saved["ref_text"], gain_of_recording(saved["ref_rms"]))
