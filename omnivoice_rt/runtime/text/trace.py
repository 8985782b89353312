"""Where each stretch of a rewritten text came from."""

from __future__ import annotations

from array import array
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple


class Run(NamedTuple):
    """`text[start:end]` stands for `source[source_start:source_end]`: as a whole, unless it is a copy."""

    start: int
    end: int
    source_start: int
    source_end: int
    is_copy: int


_FIELDS = len(Run._fields)


class Trace:
    """The runs of one step of rewriting, in order. What the step adds or drops is in none of them.

    It only grows at its end, so one thread may look back while another writes.
    """

    def __init__(self) -> None:
        self.length = 0
        """Of the text that the step has made."""
        self._read = 0
        self._runs = array("q")  # flat, so that a book's runs give the garbage collector nothing to visit

    def copy(self, length: int, source_start: int) -> None:
        """The next `length` characters are the source's from `source_start` on."""
        runs, start = self._runs, self.length
        self.length += length
        if runs and runs[-1] and runs[-2] == source_start and runs[-4] == start:
            runs[-2], runs[-4] = source_start + length, self.length
        elif length:
            runs.extend((start, self.length, source_start, source_start + length, True))

    def replace(self, text: str, source_start: int, source_end: int) -> None:
        """`text` comes next, in place of that part of the source."""
        start, end = self.length + len(text) - len(text.lstrip()), self.length + len(text.rstrip())
        if start < end and source_start < source_end:
            self._runs.extend((start, end, source_start, source_end, False))
        self.length += len(text)

    def respace(self, text: str, kept: Iterable[tuple[int, str]]) -> None:
        """`text` comes next. It is the `kept` stretches, each given with its place, and white space."""
        start = self.length
        for source_start, stretch in kept:
            self.length = start + text.index(stretch, self.length - start)
            self.copy(len(stretch), source_start)
        self.length = start + len(text)

    def rewrite(self, source: str, edits: Sequence[tuple[int, int, str]], at: int | None = None) -> str:
        """`source` with its `edits` made comes next. It lies `at` this place, or else after the last."""
        at, done = self._read if at is None else at, 0
        self._read = at + len(source)
        for start, end, text in edits:
            self.copy(start - done, at + done)
            self.replace(text, at + start, at + end)
            done = end
        self.copy(len(source) - done, at + done)
        return edited(source, edits) if edits else source

    def back(self, later: Iterable[Run]) -> list[Run]:
        """Runs whose source is this step's text, as runs whose source is this step's source.

        What was replaced goes to the run that has the start of its replacement, so it is never given twice.
        """
        runs: list[Run] = []
        for start, end, first, last, is_copy in later:
            for own in self._between(first, last):
                low, high = max(first, own.start), min(last, own.end)
                span = (start + low - first, start + high - first) if is_copy else (start, end)
                if own.is_copy:
                    shift = own.source_start - own.start
                    runs.append(Run(*span, low + shift, high + shift, is_copy))
                elif low == own.start:
                    runs.append(Run(*span, own.source_start, own.source_end, False))
                elif runs and runs[-1].source_end == own.source_end:
                    runs[-1] = runs[-1]._replace(end=span[1])
        return runs

    def _between(self, start: int, end: int) -> Iterator[Run]:
        runs = self._runs
        places = range(0, len(runs), _FIELDS)
        for place in places[bisect_right(places, start, key=lambda place: runs[place + 1]) :]:
            if runs[place] >= end:
                return
            yield Run(*runs[place : place + _FIELDS])


def edited(text: str, edits: Iterable[tuple[int, int, str]]) -> str:
    """`text` with each (start, end, replacement) in place."""
    parts, done = [], 0
    for start, end, replacement in edits:
        parts += [text[done:start], replacement]
        done = end
    return "".join([*parts, text[done:]])
