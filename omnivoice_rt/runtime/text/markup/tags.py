"""Tags in angle brackets."""

from __future__ import annotations

from collections import deque

import regex

from omnivoice_rt.runtime.text.breaks import Faults, break_seconds
from omnivoice_rt.runtime.text.cleaning import BREAK, Script
from omnivoice_rt.runtime.text.markup.cursor import FAR, NEXT_SENTENCE, Cursor

_MOST_ATTRIBUTES = 32
_END_OR_VALUE = regex.compile(rf"""[<>]|(?<==\s?)["']|{NEXT_SENTENCE}""")
_END_OF_VALUE = {quote: regex.compile(rf"[<>{quote}]|(?<=\n)\n") for quote in "\"'"}
_BREAK = regex.compile(r"</?break\b[^<>]*+>", regex.IGNORECASE)
# Text may go on "<break" by chance, but with an attribute it is a tag, and must not be read aloud.
_UNCLOSED_BREAK = regex.compile(
    r"""<break(?:\s++\w++\s*+=\s*+(?:["'“‘][^"'”’<>]{0,24}["'”’]|[^\s<>]*+))++(?:\s*+/)?""", regex.IGNORECASE
)


def tag_view(cursor: Cursor) -> str:
    """From the "<" at the cursor through the ">" that ends its tag, if it begins one."""
    view = cursor.peek(2)
    if not (view[1:].isalnum() or view[1:] in ("/", "!", "?")):
        return view
    view = "<"
    for _ in range(_MOST_ATTRIBUTES):
        view = cursor.through(_END_OR_VALUE, len(view))
        if view[-1] not in _END_OF_VALUE:
            break
        view = cursor.through(_END_OF_VALUE[view[-1]], len(view), FAR)
        if view[-1] not in _END_OF_VALUE:
            break
    return view


class Breaks:
    """Writes `BREAK` for each <break>, and keeps their lengths in order."""

    def __init__(self, cursor: Cursor, script: Script, faults: Faults) -> None:
        self.seconds: deque[float] = deque()
        self._cursor = cursor
        self._script = script
        self._faults = faults

    def read(self) -> bool:
        view = tag_view(self._cursor)
        if not (tag := _BREAK.match(view) or _UNCLOSED_BREAK.match(view)):
            return False
        if (seconds := break_seconds(tag[0])) is None:
            self._faults.malformed(tag[0])
            self._script.write(" ")
        else:
            self.seconds.append(seconds)
            self._script.write(BREAK)
        self._cursor.take(tag.end())
        return True
