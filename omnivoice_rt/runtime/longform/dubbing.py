"""Speaks each cue of a film's subtitles at its time."""

from __future__ import annotations

import itertools
import logging
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from omnivoice_rt.runtime.audio.finishing import JOIN_GAP
from omnivoice_rt.runtime.audio.loudness import limit_peaks
from omnivoice_rt.runtime.audio.silence import Samples, find_sounds
from omnivoice_rt.runtime.errors import InvalidRequest
from omnivoice_rt.runtime.longform.output import Piece
from omnivoice_rt.runtime.longform.subtitles import Cue, timestamp
from omnivoice_rt.runtime.rendering.request import Request
from omnivoice_rt.runtime.speech import Chunk, Segment
from omnivoice_rt.runtime.text.plan import NothingToSay, PlannedSegment

logger = logging.getLogger(__name__)

MOST_SPEED_UP = 1.3
# Subtitles for the deaf describe sounds, as in [door slams].
_ONLY_SOUNDS = re.compile(r"(\[[^\]\[]*\]\s*)+")


@dataclass(frozen=True)
class _Line:
    start: float
    deadline: float
    segments: list[PlannedSegment]


class Dub:
    """A cue has until the next one starts. The last has until the subtitles end, as the film may too."""

    def __init__(self, cues: Sequence[Cue], request: Request, frame_rate: float) -> None:
        if request.options.duration is not None:
            raise InvalidRequest("duration", "cannot be set for subtitles, which have their own times")
        self._frame_rate = frame_rate
        self.seconds = max(cue.end for cue in cues)
        """The least that the audio lasts."""
        spoken = [(cue, segments) for cue in cues if (segments := _plan(cue, request))]
        if not spoken:
            raise InvalidRequest("text", "has nothing to say: no cue has words")
        if silent := len(cues) - len(spoken):
            logger.info("Cues left silent, as they have no words or only [sounds]: %d.", silent)
        # One voice says cues that start together in turn.
        by_start: dict[float, list[PlannedSegment]] = {}
        for cue, segments in spoken:
            by_start.setdefault(cue.start, []).extend(segments)
        times = itertools.pairwise([*by_start, self.seconds])
        self._lines = [self._fitted(start, deadline, by_start[start]) for start, deadline in times]
        self.segments = [segment for line in self._lines for segment in line.segments]

    def planned(self) -> Iterator[Cue]:
        """When each segment is to be heard. Warns of each cue that is not expected to fit."""
        for line in self._lines:
            end = line.start
            for segment in line.segments:
                start = end + segment.pause_before
                yield Cue(segment.text, start, end := start + segment.frames / self._frame_rate)
            _check_fit(line, end)

    def arrange(self, chunks: Iterable[Chunk], rate: int) -> Iterator[Piece]:
        """The track, from the chunks of `segments`. An overrun is mixed with the next, with a warning."""
        speeches, written, ahead = _speeches(chunks, rate), 0, np.zeros(0, np.float32)
        for line in self._lines:
            start = round(line.start * rate)
            yield from _padded(ahead, start - written, rate)
            written, ahead, parts = start, ahead[start - written :], []
            heard: list[Segment] = []
            for segment, (chunk, speech) in zip(line.segments, speeches, strict=False):
                ((first, last),) = find_sounds(speech, rate, math.inf)
                first = 0 if heard else first
                parts += [np.zeros(round(segment.pause_before * rate), np.float32), speech[first:]]
                begins = start + sum(map(len, parts[:-1]))
                delay = (begins - first) / rate - chunk.start
                words = tuple(
                    replace(word, start=word.start + delay, end=word.end + delay) for word in chunk.words
                )
                heard.append(
                    replace(
                        chunk.segment, start=begins / rate, end=(begins + last - first) / rate, words=words
                    )
                )
            _check_fit(line, heard[-1].end)
            ahead = _mixed(ahead, np.concatenate(parts), rate)
            yield ahead[:0], heard
        yield from _padded(ahead, max(len(ahead), round(self.seconds * rate) - written), rate)

    def _fitted(self, start: float, deadline: float, segments: list[PlannedSegment]) -> _Line:
        pauses = [segments[0].pause_before, *(segment.pause_before or JOIN_GAP for segment in segments[1:])]
        room = round((deadline - start - sum(pauses)) * self._frame_rate, 6)
        share = min(1.0, room / sum(segment.frames for segment in segments))
        fitted = [
            replace(
                segment,
                frames=max(int(segment.frames * share + 1e-6), math.ceil(segment.frames / MOST_SPEED_UP)),
                pause_before=pause,
                pause_after=0.0,
            )
            for segment, pause in zip(segments, pauses, strict=True)
        ]
        return _Line(start, deadline, fitted)


def _plan(cue: Cue, request: Request) -> list[PlannedSegment]:
    if _ONLY_SOUNDS.fullmatch(cue.text):
        return []
    try:
        return request.plan(cue.text, live=False)
    except NothingToSay:
        return []
    except InvalidRequest as error:
        raise InvalidRequest(error.field, f"in the cue at {timestamp(cue.start)}, {error.problem}") from None


def _check_fit(line: _Line, end: float) -> None:
    if (excess := end - line.deadline) >= 0.05:
        message = "The cue at %s is %.1f s too long, even when sped up: %.60s"
        logger.warning(message, timestamp(line.start), excess, line.segments[0].text)


def _speeches(chunks: Iterable[Chunk], rate: int) -> Iterator[tuple[Chunk, Samples]]:
    """Each chunk, and its audio without the pauses around it."""
    position = 0
    for chunk in chunks:
        yield chunk, chunk.audio[round(chunk.start * rate) - position : round(chunk.end * rate) - position]
        position += len(chunk.audio)


def _padded(audio: Samples, length: int, rate: int) -> Iterator[Piece]:
    """Cut or padded to `length`. Silence comes a second at a time, since it may last for hours."""
    yield audio[:length], ()
    for start in range(len(audio), length, rate):
        yield np.zeros(min(rate, length - start), np.float32), ()


def _mixed(earlier: Samples, speech: Samples, rate: int) -> Samples:
    if not len(earlier):
        return speech
    length = max(len(earlier), len(speech))
    return limit_peaks(
        np.pad(earlier, (0, length - len(earlier))) + np.pad(speech, (0, length - len(speech))), rate
    )
