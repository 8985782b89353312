"""A user's batch list as lines to time. A bad row is an error, since skipping it would change the figure."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from omnivoice_rt.bench.workloads import Line
from omnivoice_rt.runtime.errors import InvalidRequest
from omnivoice_rt.runtime.longform.rows import BadRow, Row, read_rows
from omnivoice_rt.runtime.voices.store import VoiceStore
from omnivoice_rt.runtime.voices.voice import Voice

if TYPE_CHECKING:
    from omnivoice_rt.runtime.synthesizer import Synthesizer


class BatchList:
    def __init__(self, path: Path, voice: Voice | None, store: VoiceStore) -> None:
        """`voice` speaks the rows that have no recording and name no voice."""
        self.path, self._voice = path, voice
        self._rows: list[Row] = []
        for row in read_rows(path, store):
            if isinstance(row, BadRow):
                raise InvalidRequest(f"{path}:{row.line}", row.problem)
            self._rows.append(row)

    def lines(self, tts: Synthesizer, shared: Mapping[str, Any]) -> Sequence[Line]:
        """Clones each recording now, outside the clock. A row's own options come before the `shared` ones."""
        clone, lines = functools.cache(tts.clone), []
        for row in self._rows:
            options = {"seed": 0, **shared, **row.options}
            try:
                voice = clone(row.recording, row.transcript) if row.recording else row.voice or self._voice
                frames = sum(segment.frames for segment in tts.plan(row.text, voice=voice, **options))
            except InvalidRequest as error:
                raise InvalidRequest(f"{self.path}:{row.line}", str(error)) from None
            lines.append(Line(row.text, voice, frames, options))
        return lines
