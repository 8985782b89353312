"""Segments for a stream: a short one for early audio, then longer ones as the listener's buffer allows.

Playback starts when the first segment, F seconds long, is ready. At r times real time, with S seconds
made so far, the next segment is on time if it lasts at most F + (r - 1) S.
"""

from __future__ import annotations

from typing import NamedTuple

from omnivoice_rt.runtime.text.cleaning import is_speakable
from omnivoice_rt.runtime.text.cuts import LongSentence
from omnivoice_rt.runtime.text.length import Ruler, weigh
from omnivoice_rt.runtime.text.phrases import End, Phrase

SHORTEST_SECONDS = 1.0
VOICE_SECONDS = 3.0  # with no voice, the opening becomes the voice of the rest, and less is unreliable
LONGEST_FIRST_SECONDS = 6.0
PUNCTUATED_SPEEDUP = 2  # the r that cuts at punctuation try to serve
ASSURED_SPEEDUP = 4  # the r that is always served, by a cut between words if need be


class _Boundary(NamedTuple):
    position: int
    weight: float
    end: End


class GrowingCutter:
    def __init__(self, ruler: Ruler, has_voice: bool) -> None:
        self._ruler = ruler
        self._voice_seconds_owed = 0.0 if has_voice else VOICE_SECONDS
        self.held = ""
        self._weight = 0.0
        self._boundaries: list[_Boundary] = []
        self.restart()

    def restart(self) -> None:
        """Begin with a short segment again, for a listener who may have run dry."""
        self._first_seconds = self._made_seconds = 0.0

    def add(self, phrase: Phrase) -> list[str]:
        self.held += phrase.text
        self._weight += weigh(phrase.text)
        if phrase.end in (End.CLAUSE, End.SENTENCE):
            self._boundaries.append(_Boundary(len(self.held), self._weight, phrase.end))
        segments = []
        while cut := self._next_cut():
            segments.append(self._take(cut))
        return segments

    def finish(self) -> list[str]:
        return [self._take(len(self.held))] if self.held else []

    def _next_cut(self) -> int | None:
        ruler = self._ruler
        if self._weight <= (most := self._allowed(ASSURED_SPEEDUP)) and not self._boundaries:
            return None
        least = min(ruler.weight(max(SHORTEST_SECONDS, self._voice_seconds_owed)), most / 2)
        usable = [boundary for boundary in self._boundaries if least <= boundary.weight <= most]

        if self._made_seconds:
            wanted = self._allowed(PUNCTUATED_SPEEDUP)
            timely = [boundary for boundary in usable if boundary.weight <= wanted]
            for boundary in timely:
                if boundary.end == End.SENTENCE and boundary.weight >= min(wanted / 2, ruler.aim):
                    return boundary.position
            if self._weight <= wanted:
                return None
            if timely:
                return max(timely, key=lambda boundary: (boundary.end, boundary.weight)).position
        if usable:
            return usable[0].position
        if self._weight > most and weigh(self.held.rstrip()) > most:
            return LongSentence(self.held, ruler).cut(0, most / 2, most)
        return None

    def _allowed(self, speedup: float) -> float:
        seconds = self._first_seconds + (speedup - 1) * self._made_seconds or LONGEST_FIRST_SECONDS
        return min(self._ruler.most, self._ruler.weight(seconds))

    def _take(self, cut: int) -> str:
        segment, self.held = self.held[:cut], self.held[cut:]
        later = [boundary for boundary in self._boundaries if boundary.position > cut]
        self._weight, taken = weigh(self.held), weigh(segment) if later else 0.0
        self._boundaries = [_Boundary(position - cut, weight - taken, end) for position, weight, end in later]
        if is_speakable(segment):
            seconds = self._ruler.frames(segment.strip()) / self._ruler.frame_rate
            self._first_seconds = self._first_seconds or seconds
            self._made_seconds += seconds
            self._voice_seconds_owed -= seconds
        return segment
