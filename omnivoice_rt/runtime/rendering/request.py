"""A request's checked arguments, and the plan that follows from them."""

from __future__ import annotations

import hashlib
import secrets
from typing import Any

from omnivoice_rt.runtime.errors import InvalidRequest
from omnivoice_rt.runtime.options import Options
from omnivoice_rt.runtime.text.languages import optional_language
from omnivoice_rt.runtime.text.plan import MAX_TEXT_CHARACTERS, Pace, PlannedSegment, StreamPlanner, plan_text
from omnivoice_rt.runtime.voices.voice import Voice

CONTROL_ROWS = 32


class Request:
    """It needs no model: only the rows of the engine's largest job, and the codec's frames a second.

    Numbers are read in `default_language` if the options name none. The model is not told of it.
    """

    def __init__(
        self,
        voice: Voice | None,
        options: Options,
        *,
        max_rows: int,
        frame_rate: float,
        default_language: str | None = None,
    ) -> None:
        self.voice, self.options = voice, options
        # A drawn seed is small enough to survive JSON, and for a person to type.
        self.seed = secrets.randbits(31) if options.seed is None else options.seed
        self.language = optional_language(options.language)
        self._max_rows, self._frame_rate, self._default_language = max_rows, frame_rate, default_language
        self._pace = None if voice is None else Pace(voice.transcript, voice.frames)

    def plan(
        self, text: str, *, live: bool, max_characters: int = MAX_TEXT_CHARACTERS
    ) -> list[PlannedSegment]:
        def cut(max_frames: int) -> list[PlannedSegment]:
            settings = self._settings(max_frames)
            return plan_text(
                text, self.options, self._pace, streaming=live, max_characters=max_characters, **settings
            )

        alone, among_others = self._max_frames()
        segments = cut(alone)
        if len(segments) > 1 and any(segment.frames > among_others for segment in segments):
            return cut(among_others)
        return segments

    def planner(self, offset: int = 0) -> StreamPlanner:
        return StreamPlanner(self.options, self._pace, offset=offset, **self._settings(self._max_frames()[1]))

    def seed_for(self, text: str, repeat: int) -> int:
        """A segment's seed follows from its words, not their place, so an edit elsewhere leaves it be."""
        digest = hashlib.blake2b(f"{self.seed} {repeat} {text}".encode(), digest_size=8).digest()
        return int.from_bytes(digest, "little") >> 1

    def _settings(self, max_frames: int) -> dict[str, Any]:
        return {
            "max_frames": max_frames,
            "frame_rate": self._frame_rate,
            "default_language": self._default_language,
        }

    def _max_frames(self) -> tuple[int, int]:
        """The longest segment that fits the engine: as a request's only one, and among others."""
        # With its text, a target frame takes up to three rows, and a voice's frame about one and a half.
        rows = self._max_rows - CONTROL_ROWS
        if self.voice is None:
            return rows // 3, rows // 5  # Among others, one of them is the voice of the rest.
        frames = (rows - self.voice.frames * 3 // 2) // 3
        if frames < self._frame_rate:
            raise InvalidRequest("voice", "it is too long to leave room for speech; 3 to 10 s works best")
        return frames, frames
