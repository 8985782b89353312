"""A request's checked arguments, and the plan and the jobs that follow from them."""

from __future__ import annotations

import hashlib
import secrets
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from omnivoice_rt.runtime.engine.job import Job
from omnivoice_rt.runtime.errors import InvalidRequest
from omnivoice_rt.runtime.options import Options
from omnivoice_rt.runtime.text.languages import optional_language
from omnivoice_rt.runtime.text.plan import Pace, PlannedSegment, StreamPlanner, plan_text
from omnivoice_rt.runtime.voices.voice import Voice

if TYPE_CHECKING:
    from omnivoice_rt.runtime.checkpoints.checkpoint import Checkpoint
    from omnivoice_rt.runtime.engine.engine import Engine
    from omnivoice_rt.runtime.text.prompt import Prompter

CONTROL_ROWS = 32


@dataclass(frozen=True)
class Loaded:
    """What a request needs of a loaded model."""

    checkpoint: Checkpoint
    prompter: Prompter
    engine: Engine


class Request:
    def __init__(self, model: Loaded, voice: Voice | None, options: Mapping[str, Any]) -> None:
        self.model = model
        self.voice = voice
        self.options = Options.parse(options)
        # A drawn seed is small enough to survive JSON, and for a person to type.
        self.seed = secrets.randbits(31) if self.options.seed is None else self.options.seed
        self.language = optional_language(self.options.language)
        self._pace = None
        if voice is not None:
            _check_voice(voice, model.checkpoint)
            self._pace = Pace(voice.transcript, voice.frames)

    def plan(self, text: str, *, live: bool) -> list[PlannedSegment]:
        def cut(max_frames: int) -> list[PlannedSegment]:
            return plan_text(text, self.options, self._pace, streaming=live, **self._sizes(max_frames))

        alone, among_others = self._max_frames()
        segments = cut(alone)
        if len(segments) > 1 and any(segment.frames > among_others for segment in segments):
            return cut(among_others)
        return segments

    def planner(self) -> StreamPlanner:
        return StreamPlanner(self.options, self._pace, **self._sizes(self._max_frames()[1]))

    def job(
        self, text: str, frames: int, voice: Voice | None, repeat: int, deadline: float, live: bool
    ) -> Job:
        """Its seed follows from the words, not their place, so an edit elsewhere leaves it as it was."""
        digest = hashlib.blake2b(f"{self.seed} {repeat} {text}".encode(), digest_size=8).digest()
        seed = int.from_bytes(digest, "little") >> 1
        transcript, codes = (None, None) if voice is None else (voice.transcript, voice.codes)
        ids = self.model.prompter.ids(text, self.options, transcript)
        return Job(ids, codes, frames, self.options, seed, deadline, live)

    def _sizes(self, max_frames: int) -> dict[str, Any]:
        return {"max_frames": max_frames, "frame_rate": self.model.checkpoint.codec.frame_rate}

    def _max_frames(self) -> tuple[int, int]:
        """The longest segment that fits the engine: as a request's only one, and among others."""
        # With its text, a target frame takes up to three rows, and a voice's frame about one and a half.
        rows = self.model.engine.max_rows - CONTROL_ROWS
        if self.voice is None:
            return rows // 3, rows // 5  # Among others, one of them is the voice of the rest.
        frames = (rows - self.voice.frames * 3 // 2) // 3
        if frames < self.model.checkpoint.codec.frame_rate:
            raise InvalidRequest("voice", "it is too long to leave room for speech; 3 to 10 s works best")
        return frames, frames


def _check_voice(voice: Voice, checkpoint: Checkpoint) -> None:
    if not isinstance(voice, Voice):
        raise InvalidRequest("voice", f"must be a Voice, not {type(voice).__name__}")
    if (
        (voice.codec_id is not None and voice.codec_id != checkpoint.codec_id)
        or len(voice.codes) != checkpoint.backbone.codebooks
        or voice.codes.max() >= checkpoint.codec.codebook_size
    ):
        raise InvalidRequest("voice", "it was made by another codec than this model's; make it again")
