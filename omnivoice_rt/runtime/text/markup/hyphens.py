"""Joining a word that is hyphenated at a line's end."""

from __future__ import annotations

import regex

from omnivoice_rt.runtime.text.cleaning import SOFT_HYPHEN, Script
from omnivoice_rt.runtime.text.markup.cursor import Cursor

HYPHENS = f"-\u2010{SOFT_HYPHEN}"
_NOT_SPACE = regex.compile(r"[^ \t]")
_END_OF_WORD = regex.compile(r"\W")
_LAST_WORD = regex.compile(r"(?r)(?P<compound>-)?(?P<word>\w++)")
_WORD = regex.compile(r"\w*+")
# With no dictionary, these keep their hyphen. Any other compound loses it, and sounds much the same.
_HEADS = regex.compile(
    r"well|self|half|ill|non|cross|high|low|long|short|full|first|second|third|two|three|four|five"
    r"|(?:twen|thir|for|fif|six|seven|eigh|nine)ty|peut|[ex]"
)
_TAILS = regex.compile(r"based|known|free|friendly|term|scale|level|old|year|of|the|même|moi|vous")
_SUSPENDS = ("und", "oder", "bzw", "sowie", "och", "eller")  # Ein- und Ausgang
_MAY_SUSPEND = ("and", "or", "to")  # pre- and post-war, but also thous-and


def read_hyphen(cursor: Cursor, script: Script) -> bool:
    if not (last := _LAST_WORD.match(cursor.behind)):
        return False
    if not (line := cursor.through(_NOT_SPACE, 1)).endswith("\n"):
        return False
    start = len(cursor.through(_NOT_SPACE, len(line))) - 1
    view = cursor.through(_END_OF_WORD, start)
    head, tail = last["word"], _WORD.match(view, start)[0]
    if not tail or (tail.isdigit() and not head.isdigit() and view[-1] in ".)" and not head.isupper()):
        return False
    hyphen = cursor.character
    if tail in _SUSPENDS or (tail in _MAY_SUSPEND and cursor.through(_END_OF_WORD, len(view))[-1] == "-"):
        script.copy(hyphen + " ", cursor.offset)
    elif (
        last["compound"]
        or view[-1] == "-"
        or not (head[-1].isalpha() and tail[0].isalpha())
        or head[-1].isupper() != tail[0].isupper()
        or head.lower() == tail
        or _HEADS.fullmatch(head.lower())
        or _TAILS.fullmatch(tail)
    ):
        script.copy(hyphen, cursor.offset)
    return bool(cursor.take(start))
