"""Turns the decoder's segments into one piece of audio: trimmed, at one gain, joined without clicks."""

from __future__ import annotations

import functools
from dataclasses import dataclass

import numpy as np

from omnivoice_rt.runtime.audio.loudness import Leveller
from omnivoice_rt.runtime.audio.silence import Samples, shorten_silences
from omnivoice_rt.runtime.options import Options

# Seconds.
MARGIN = 0.1  # of the model's own silence, kept at each end of a segment
LIVE_MARGIN = 0.04  # the same, where a listener is waiting for the first sound
JOIN_GAP = 0.1
LONGEST_SILENCE = 1.0
SHORTEST_FADE = 0.005

TARGET_PEAK = 0.5
LARGEST_GAIN = 10.0
# Samples beyond the knee bend towards the ceiling, which leaves room for a resampler's overshoot.
KNEE, CEILING = 0.85, 0.97


@dataclass(frozen=True)
class Edges:
    """What lies on each side of a segment: silence if it `opens` or `closes`, and any pause asked for."""

    opens: bool
    closes: bool
    pause_before: float = 0.0
    pause_after: float = 0.0


def peak(audio: Samples) -> float:
    return float(max(audio.max(initial=0), -audio.min(initial=0)))


def gain_for(audio: Samples) -> float:
    """The gain for speech whose level no recording has set."""
    return TARGET_PEAK / max(peak(audio), TARGET_PEAK / LARGEST_GAIN)


class Finisher:
    """Finishes one request's segments, in order."""

    def __init__(self, options: Options, rate: int, *, live: bool) -> None:
        self._options = options
        self._rate = rate
        self._live = live
        self._length = None if options.duration is None else round(options.duration * rate)
        self._position = 0
        self._leveller = None if options.loudness is None else Leveller(options.loudness, rate)

    def finish(self, decoded: Samples, gain: float, edges: Edges) -> tuple[Samples, float, float]:
        """The segment with the silence around it, and the seconds at which its speech starts and ends."""
        before, after = (round(seconds * self._rate) for seconds in self._silences(edges))
        if self._length is not None:
            room = max(0, self._length - self._position - before - after)
            decoded = decoded[:room]
            if edges.closes:
                after = self._length - self._position - before - len(decoded)
        speech = self._shape(decoded, gain, edges) if self._options.postprocess_output else decoded
        start = self._position + before
        self._position = start + len(speech) + after
        audio = np.zeros(before + len(speech) + after, np.float32)  # Unwritten, a long pause takes no memory.
        audio[before : before + len(speech)] = speech
        return audio, start / self._rate, (start + len(speech)) / self._rate

    def silence(self, seconds: float) -> tuple[Samples, float]:
        """A pause with no segment, and the second at which it starts."""
        start, audio = self._position, np.zeros(round(seconds * self._rate), np.float32)
        self._position += len(audio)
        return audio, start / self._rate

    def _silences(self, edges: Edges) -> tuple[float, float]:
        if self._length is not None or not self._options.postprocess_output:
            return edges.pause_before, edges.pause_after
        pad = self._options.pad_duration
        before = (0 if self._live else pad) if edges.opens else JOIN_GAP
        return edges.pause_before or before, edges.pause_after or (pad if edges.closes else 0)

    def _shape(self, decoded: Samples, gain: float, edges: Edges) -> Samples:
        margin = LIVE_MARGIN if self._live and edges.opens else MARGIN
        trimmed, lead, tail = shorten_silences(
            decoded, self._rate, before=margin, between=LONGEST_SILENCE, after=MARGIN
        )
        speech = trimmed if self._length is None else decoded
        speech = self._leveller.level(speech) if self._leveller else speech * np.float32(gain)
        _limit(speech)
        for edge, outer, silence in ((speech, edges.opens, lead), (speech[::-1], edges.closes, tail)):
            wanted = self._options.fade_duration if outer else MARGIN
            # A fade is meant for the margin. Where the model left less, it shrinks and spares the speech.
            seconds = max(wanted - MARGIN + silence / self._rate, SHORTEST_FADE)
            ramp = _ramp(min(round(min(seconds, wanted) * self._rate), len(speech) // 2))
            edge[: len(ramp)] *= ramp
        return speech


def _limit(audio: Samples) -> None:
    if peak(audio) > KNEE:
        over = np.flatnonzero(np.abs(audio) > KNEE)
        loud, room = audio[over], CEILING - KNEE
        audio[over] = np.copysign(KNEE + room * np.tanh((np.abs(loud) - KNEE) / room), loud)


@functools.lru_cache(maxsize=32)
def _ramp(samples: int) -> Samples:
    """A raised cosine from just above 0 to just below 1."""
    return np.sin((np.arange(samples, dtype=np.float32) + 0.5) * (np.pi / 2 / max(samples, 1))) ** 2
