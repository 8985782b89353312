"""A place in text that is still arriving, with a bounded view to either side."""

from __future__ import annotations

import re

import regex

from omnivoice_rt.runtime.text.cleaning import PARAGRAPH, Script

BEHIND = 64  # no pattern may look further back than this
NEAR = 400
FAR = 200_000  # for what is never spoken: a script, a comment, an address with a picture in it

# A letter or digit of a script that parts its words with spaces. Korean joins its particles to any word.
SPACED_LETTER = r"(?![\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Hangul}])[\p{L}\p{M}\p{N}]"
# A full stop that is surely a sentence's, and not that of "Dr." or "e.g.".
_SURE_STOP = r"""(?<!\b\p{Lu}\p{L}{0,3}|\.\p{L}|\bvs|[\s\d.])[.!?।؟][\p{Pe}\p{Pf}"'*_]{0,4}[ \n]{1,3}"""
_AFTER_SENTENCE = rf"(?:{_SURE_STOP}|[。！？])"
NEXT_SENTENCE = rf"[^\p{{Ll}}\p{{Pe}}\p{{Pf}}\s*_](?<={_AFTER_SENTENCE}.)|\n(?<=\n[ \t]{{0,16}}\n)"
_ENDS_SENTENCE = regex.compile(rf"(?<={_AFTER_SENTENCE})")


class Undecided(Exception):
    """Only more text can tell."""


class Cursor:
    """A rule sees only whole views, and changes nothing until it has them. So the pieces do not matter."""

    def __init__(self) -> None:
        self.finished = False
        """Whether to take the text so far as all that there is."""
        self._forgotten = 0
        self._text = ""
        self._at = 0
        self._searched: dict[tuple[regex.Pattern[str], int], int] = {}

    def extend(self, piece: str) -> None:
        forgotten = max(0, self._at - BEHIND)
        self._text = self._text[forgotten:] + piece
        self._at -= forgotten
        self._forgotten += forgotten

    @property
    def offset(self) -> int:
        """How many characters have been passed."""
        return self._forgotten + self._at

    @property
    def character(self) -> str:
        return self._text[self._at : self._at + 1]

    @property
    def behind(self) -> str:
        return self._text[max(0, self._at - BEHIND) : self._at]

    @property
    def held(self) -> str:
        """The start of what has arrived and has not been passed."""
        return self._text[self._at : self._at + NEAR]

    def through(self, end: regex.Pattern[str], skip: int = 0, limit: int = NEAR) -> str:
        """The text from here through the first `end` that is `skip` to `skip + limit` characters away.

        `end` matches one character and looks only back, so that more text cannot change its first match.
        """
        at, stop = self._at, self._at + skip + limit
        found = end.search(self._text, at + self._searched.get((end, skip), skip), stop)
        if found:
            self._searched[end, skip] = found.start() - at
            return self._text[at : found.end()]
        if stop > len(self._text) and not self.finished:
            self._searched[end, skip] = max(skip, len(self._text) - at)
            raise Undecided
        return self._text[at:stop]

    def peek(self, length: int) -> str:
        if self._at + length > len(self._text) and not self.finished:
            raise Undecided
        return self._text[self._at : self._at + length]

    def take(self, length: int) -> str:
        taken = self._text[self._at : self._at + length]
        self._at += len(taken)
        self._searched.clear()
        return taken

    def copy(self, length: int, script: Script) -> None:
        """Take text that is spoken as it stands."""
        at = self.offset
        script.copy(self.take(length), at)

    def distance_to(self, sign: re.Pattern[str]) -> int:
        found = sign.search(self._text, self._at)
        return (found.start() if found else len(self._text)) - self._at

    def release_sentence(self, script: Script) -> None:
        """Before a long look ahead, so that a sentence that has just ended does not wait for the next."""
        if script.gap == PARAGRAPH or _ENDS_SENTENCE.match(self._text, self._at):
            script.end_sentence()
