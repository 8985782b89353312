"""Writes speech as it comes, with its subtitles."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

from omnivoice_rt.runtime.audio.encoding import AudioEncoder, audio_file
from omnivoice_rt.runtime.audio.silence import Samples
from omnivoice_rt.runtime.longform.captions import short_cues
from omnivoice_rt.runtime.longform.subtitles import subtitle_file

Piece = tuple[Samples, Iterable[Any]]
"""The next samples, and the segments that start in them."""


@dataclass(frozen=True)
class Output:
    path: Path | None
    """None is standard output."""
    format: str
    sample_rate: int | None = None
    subtitles: Path | None = None

    def write(self, pieces: Iterable[Piece], source_rate: int) -> float:
        """The seconds written."""
        samples = 0
        with (
            subtitle_file(self.subtitles) if self.subtitles else nullcontext() as add_cue,
            self._open(source_rate) as add_audio,
        ):
            for audio, segments in pieces:
                add_audio(audio)
                samples += len(audio)
                if add_cue:
                    for cue in chain.from_iterable(map(short_cues, segments)):
                        add_cue(cue)
        return samples / source_rate

    def __str__(self) -> str:
        return str(self.path or "standard output")

    @contextmanager
    def _open(self, source_rate: int) -> Iterator[Callable[[Samples], object]]:
        if self.path:
            with audio_file(self.path, source_rate, self.sample_rate, self.format) as encoder:
                yield encoder.encode
        else:
            encoder = AudioEncoder(self.format, source_rate, self.sample_rate)
            yield lambda audio: _send(encoder.encode(audio))
            _send(encoder.finish())


def _send(data: bytes) -> None:
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()
