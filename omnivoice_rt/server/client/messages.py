"""From a caller's arguments to requests, and from responses to replies and errors."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import grpc
import numpy as np

from omnivoice_rt.runtime.audio.encoding import audio_file
from omnivoice_rt.runtime.audio.silence import Samples
from omnivoice_rt.runtime.errors import InvalidRequest
from omnivoice_rt.server.proto import omnivoice_pb2 as pb
from omnivoice_rt.server.proto.conversions import ENCODINGS, options_message
from omnivoice_rt.server.status import INVALID_REQUESTS, CallFailed, Code

FLUSHED, INTERRUPTED = "flushed", "interrupted"

AudioFile = bytes | str | os.PathLike[str]
"""A recording's bytes, or its path on the client's machine."""


@dataclass(frozen=True)
class Reply:
    """A whole request's audio, or the next part of a stream's."""

    audio: bytes = field(repr=False)
    format: str
    sample_rate: int
    seed: int
    segments: Sequence[pb.Segment]
    """Those that start in it, each with `text`, `start`, `end` and `words`."""

    @classmethod
    def of(cls, response: pb.SynthesizeResponse, config: pb.SpeechConfig) -> Reply:
        format = next(name for name, code in ENCODINGS.items() if code == config.encoding)
        return cls(response.audio, format, response.sample_rate, response.seed, list(response.segments))

    @property
    def samples(self) -> Samples:
        if self.format == "pcm":
            return (np.frombuffer(self.audio, "<i2") / 32768).astype(np.float32)
        if self.format == "f32":
            return np.frombuffer(self.audio, "<f4")
        raise InvalidRequest("format", f"samples need pcm or f32, and this audio is {self.format}")

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the samples in the format that the suffix names."""
        with audio_file(Path(path), self.sample_rate) as encoder:
            encoder.encode(self.samples)


def recording_message(
    audio: AudioFile, transcript: str | None, preprocess_prompt: bool = True
) -> pb.Recording:
    data = audio if isinstance(audio, bytes) else Path(audio).read_bytes()
    return pb.Recording(audio=data, transcript=transcript, preprocess_prompt=preprocess_prompt)


def config_message(
    voice: str | None = None,
    audio: AudioFile | None = None,
    transcript: str | None = None,
    preprocess_prompt: bool = True,
    format: str = "pcm",
    sample_rate: int | None = None,
    **options: Any,
) -> pb.SpeechConfig:
    if format not in ENCODINGS:
        raise InvalidRequest("format", f"must be one of {', '.join(ENCODINGS)}")
    if voice is not None and (audio is not None or not isinstance(voice, str)):
        raise InvalidRequest("voice", "give either the name of one of the server's voices, or audio to clone")
    if transcript is not None and audio is None:
        raise InvalidRequest("transcript", "it needs the recording too, as audio")
    return pb.SpeechConfig(
        voice=voice,
        recording=None if audio is None else recording_message(audio, transcript, preprocess_prompt),
        options=options_message(options),
        encoding=ENCODINGS[format],
        sample_rate=sample_rate,
    )


def sendable(text: str) -> str:
    """Protobuf refuses a lone surrogate, which the runtime would only drop."""
    if not isinstance(text, str):
        raise InvalidRequest("text", f"must be str, not {type(text).__name__}")
    return text.encode(errors="ignore").decode()


@contextlib.contextmanager
def as_our_errors() -> Iterator[None]:
    """Bad input raises what it would in the server's own process, and the rest raises CallFailed."""
    try:
        yield
    except grpc.RpcError as error:
        code, message = Code[error.code().name], error.details() or ""
        field, colon, problem = message.partition(": ")
        if code in INVALID_REQUESTS and colon:
            raise INVALID_REQUESTS[code](field, problem) from None
        raise CallFailed(code, message) from None
