"""When each word of a segment is spoken. The model does not tell, so this is an estimate.

Each pause in the audio, longest first, is pinned to the gap between words that suits it best. Between two
pins, time is shared out by the characters' weights. benchmarks/word_times.py measures the result.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right, insort
from collections.abc import Iterable
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import regex

from omnivoice_rt.runtime.audio.silence import WINDOWS_A_SECOND, Samples
from omnivoice_rt.runtime.text.length import character_weights

# A breath is louder than silence, but lies this far under the loudest vowel. Times are in windows.
_PAUSE_POWER = 10 ** (-30 / 10)
_SHORTEST_PAUSE = 10
# Weights, in letters, that a gap adds. Speech slows down before a mark.
_SPACE_WEIGHT, _MARK_WEIGHT = 0.5, 2.5
# A pause is pinned if its distance from a gap, in standard deviations, is under its length times this.
_TRUST = 0.15
_UNMARKED_DISTANCE = 3.0

_GAP = regex.compile(r"""([\p{Term}…—][\p{Pe}\p{Pf}"']*+(?:\s|\Z|(?<![ -~]))| [-–] )|\s""")


class _Pin(NamedTuple):
    position: int
    """In the text."""
    start: int
    end: int
    """Of the pause."""
    voiced: int
    """The time spent in speech before it."""


def estimate_times(
    speech: Samples, rate: int, text: str, spans: Iterable[tuple[int, int]]
) -> list[tuple[float, float]]:
    """The seconds of `speech` at which each of these spans of `text`, its transcript, starts and ends."""
    weights, is_marked = character_weights(text), {}
    for gap in _GAP.finditer(text):
        is_marked[end := gap.end()] = marked = gap.lastindex is not None
        weights[end - 1] += _MARK_WEIGHT if marked else _SPACE_WEIGHT
    totals = list(accumulate(weights, initial=0.0))
    pins = _pins(speech, rate, totals, is_marked)
    positions, duration = [pin.position for pin in pins], len(speech) / rate

    def seconds(position: int, next_pin: int) -> float:
        left, right = pins[next_pin - 1], pins[next_pin]
        base = totals[left.position]
        share = (totals[position] - base) / (totals[right.position] - base or 1)
        return min(duration, (left.end + share * (right.start - left.end)) / WINDOWS_A_SECOND)

    times, last_pin = [], len(pins) - 1
    for first, last in spans:
        first += text[first : first + 1] == " "  # A space counts with the word before it.
        last += text[last : last + 1] == " "
        start = seconds(first, bisect_right(positions, first, 1, last_pin))
        times.append((start, max(start, seconds(last, bisect_left(positions, last, 1, last_pin)))))
    return times


def _pins(speech: Samples, rate: int, totals: list[float], is_marked: dict[int, bool]) -> list[_Pin]:
    """The two ends of the speech, and the pauses between them that have found a gap."""
    loud, gaps = _loud_windows(speech, rate), list(is_marked)
    start, end = int(loud[0]), int(loud[-1]) + 1
    pins = [_Pin(0, start, start, 0), _Pin(len(totals) - 1, end, end, 0)]
    pauses, silent = [], start
    for before in np.flatnonzero(np.diff(loud) > _SHORTEST_PAUSE).tolist():
        pauses.append(pause := _Pin(0, at := int(loud[before]) + 1, int(loud[before + 1]), at - silent))
        silent += pause.end - pause.start
    pins[-1] = pins[-1]._replace(voiced=end - silent)

    for pause in sorted(pauses, key=lambda pause: pause.start - pause.end):
        index = bisect_left(pins, pause.voiced, key=lambda pin: pin.voiced)
        left, right = pins[index - 1], pins[index]
        done, whole = pause.voiced - left.voiced, right.voiced - left.voiced
        base = totals[left.position]
        pace = whole / (totals[right.position] - base or 1)
        # Errors add up like a random walk that is tied at both pins.
        deviation = 2 * (done * (whole - done) / whole) ** 0.5 + 5
        best, position = _TRUST * (pause.end - pause.start), 0
        for gap in gaps[bisect_right(gaps, left.position) : bisect_left(gaps, right.position)]:
            distance = abs((totals[gap] - base) * pace - done) / deviation
            if (distance := distance if is_marked[gap] else distance + _UNMARKED_DISTANCE) < best:
                best, position = distance, gap
        if position:
            insort(pins, _Pin(position, *pause[1:]))
    return pins


def _loud_windows(speech: Samples, rate: int) -> np.ndarray:
    """Their numbers. If there is no sound, all count as loud."""
    size = rate // WINDOWS_A_SECOND
    windows = speech[: len(speech) // size * size].reshape(-1, size)
    power = np.einsum("ij,ij->i", windows, windows)
    loud = np.flatnonzero(power > power.max(initial=0) * _PAUSE_POWER)
    return loud if loud.size else np.arange(len(power) + 1)
