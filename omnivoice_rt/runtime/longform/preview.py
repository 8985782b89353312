"""What a request will say, and when, worked out with no model."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from omnivoice_rt.runtime.audio.finishing import JOIN_GAP
from omnivoice_rt.runtime.audio.silence import Samples, trim_recording
from omnivoice_rt.runtime.engine.limits import MOST_ROWS
from omnivoice_rt.runtime.longform.dubbing import Dub
from omnivoice_rt.runtime.longform.subtitles import Cue, timestamp
from omnivoice_rt.runtime.options import Options
from omnivoice_rt.runtime.rendering.request import Request
from omnivoice_rt.runtime.text.cleaning import clean_transcript, with_final_stop
from omnivoice_rt.runtime.voices.voice import Voice

FRAME_RATE = 25.0  # The Higgs codec's.


def preview(text: str | Sequence[Cue], voice: Voice | None, options: Mapping[str, Any]) -> Iterator[str]:
    """A line for each segment with its start, its seconds and its words, and a last one for the whole."""
    request = Request(voice, Options.parse(options), max_rows=MOST_ROWS, frame_rate=FRAME_RATE)
    if isinstance(text, str):
        cues, seconds = _timeline(text, request)
    else:
        dub = Dub(text, request, FRAME_RATE)
        cues = list(dub.planned())
        seconds = max(dub.seconds, *(cue.end for cue in cues))
    for cue in cues:
        yield f"{timestamp(cue.start)} {cue.end - cue.start:5.1f} s  {cue.text}"
    yield f"{timestamp(seconds)} in all, in {len(cues)} segment{'s' * (len(cues) > 1)}"


def voice_with_pace(recording: tuple[Samples, int], transcript: str, *, preprocess_prompt: bool) -> Voice:
    """As long as the voice that this recording would give, and so as fast, but with no sound in its codes."""
    (clip, rate), transcript = recording, clean_transcript(transcript)
    if preprocess_prompt:
        clip, transcript = trim_recording(clip, rate), with_final_stop(transcript)
    return Voice(np.zeros((1, max(1, int(len(clip) / rate * FRAME_RATE))), np.int32), transcript)


def _timeline(text: str, request: Request) -> tuple[list[Cue], float]:
    options, segments = request.options, request.plan(text, live=False)
    is_padded = options.postprocess_output and options.duration is None
    pad, gap = (options.pad_duration, JOIN_GAP) if is_padded else (0.0, 0.0)
    cues: list[Cue] = []
    for segment in segments:
        start = cues[-1].end + (segment.pause_before or gap) if cues else segment.pause_before or pad
        cues.append(Cue(segment.text, start, start + segment.frames / FRAME_RATE))
    return cues, options.duration or cues[-1].end + (segments[-1].pause_after or pad)
