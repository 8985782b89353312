"""Writes speech as it comes, with its subtitles."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from omnivoice_rt.runtime.audio.encoding import audio_file
from omnivoice_rt.runtime.audio.silence import Samples
from omnivoice_rt.runtime.longform.subtitles import Cue, subtitle_file

Piece = tuple[Samples, Iterable[Any]]
"""The next samples, and what starts to be said in them: each has `text`, `start` and `end`."""


@dataclass(frozen=True)
class Output:
    path: Path
    sample_rate: int | None = None
    subtitles: Path | None = None

    def write(self, pieces: Iterable[Piece], source_rate: int) -> float:
        """The seconds written."""
        samples = 0
        with (
            subtitle_file(self.subtitles) if self.subtitles else nullcontext(lambda _: None) as add_cue,
            audio_file(self.path, source_rate, self.sample_rate) as encoder,
        ):
            for audio, cues in pieces:
                encoder.encode(audio)
                samples += len(audio)
                for cue in cues:
                    add_cue(Cue(cue.text, cue.start, cue.end))
        return samples / source_rate
