"""What a request gives back."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from omnivoice_rt.runtime.audio.encoding import audio_file, encode_audio
from omnivoice_rt.runtime.audio.silence import Samples


@dataclass(frozen=True, slots=True)
class Word:
    """A word as the caller wrote it, with its punctuation, and an estimate of when it is spoken."""

    text: str
    offset: int
    """Characters into the caller's text. For a stream, that is all that it was ever fed."""
    start: float
    end: float
    """Seconds into the request's audio."""


@dataclass(frozen=True, eq=False)
class Segment:
    """A piece of text that the model spoke in one go."""

    text: str
    start: float
    end: float
    """Seconds into the request's audio, without the pauses around it."""
    codes: NDArray[np.int32] = field(repr=False)
    """[codebooks, frames]"""
    words: tuple[Word, ...] = field(default=(), repr=False, kw_only=True)

    @property
    def frames(self) -> int:
        """Frames generated, before any trimming."""
        return self.codes.shape[1]


@dataclass(frozen=True, eq=False)
class Chunk(Segment):
    """A segment with its audio and the silence around it. A request's chunks play end to end."""

    audio: Samples = field(repr=False)

    @property
    def segment(self) -> Segment:
        """All but the audio, to keep once that has been played."""
        return Segment(self.text, self.start, self.end, self.codes, words=self.words)


@dataclass(frozen=True, eq=False)
class Speech:
    """A whole request's mono audio."""

    audio: Samples = field(repr=False)
    sample_rate: int
    seed: int
    segments: list[Segment]

    @classmethod
    def join(cls, chunks: Sequence[Chunk], sample_rate: int, seed: int) -> Speech:
        pieces = [chunk.audio for chunk in chunks] or [np.zeros(0, np.float32)]
        segments = [chunk.segment for chunk in chunks if chunk.frames]
        return cls(pieces[0] if len(pieces) == 1 else np.concatenate(pieces), sample_rate, seed, segments)

    @property
    def duration(self) -> float:
        return len(self.audio) / self.sample_rate

    def encode(self, format: str = "wav", sample_rate: int | None = None) -> bytes:
        return encode_audio(self.audio, self.sample_rate, format, sample_rate)

    def save(self, path: str | os.PathLike[str], sample_rate: int | None = None) -> None:
        """Write the format that the suffix names. The file appears whole or not at all."""
        with audio_file(Path(path), self.sample_rate, sample_rate) as encoder:
            encoder.encode(self.audio)
