"""Raw text in, in pieces; its script out."""

from __future__ import annotations

import regex

from omnivoice_rt.runtime.text.breaks import Faults
from omnivoice_rt.runtime.text.cleaning import Script, Scrubber
from omnivoice_rt.runtime.text.markup.cursor import Cursor, Undecided
from omnivoice_rt.runtime.text.markup.tags import Breaks

_TAG_START = regex.compile("<")
_HALF_WRITTEN = regex.compile(r"</?[\w:-]*+\s*+(?:[\w:-]++\s*+)?(?:=|/?\Z)")


class MarkupReader:
    def __init__(self, faults: Faults) -> None:
        self.script = Script()
        self._scrubber = Scrubber()
        self._cursor = Cursor()
        self.breaks = Breaks(self._cursor, self.script, faults)

    def feed(self, piece: str) -> str:
        self._cursor.extend(self._scrubber.feed(piece))
        self._read()
        return self.script.take()

    @property
    def flushable(self) -> str:
        """The start of the held text, unless it is a tag that is still being written."""
        return "" if _HALF_WRITTEN.match(self._cursor.held) else self._cursor.held

    def flush(self, *, idle: bool) -> str:
        while self.flushable if idle else self._cursor.character:
            self._cursor.finished = True
            self._step()
            self._cursor.finished = False
            self._read()
        return self.script.take()

    def _read(self) -> None:
        try:
            while self._cursor.character:
                self._step()
        except Undecided:
            pass

    def _step(self) -> None:
        if text := self._cursor.take_until(_TAG_START):
            self.script.write(text)
        elif not self.breaks.read():
            self.script.write(self._cursor.take(1))
