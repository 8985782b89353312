"""Markdown's stars, underscores, tildes and backticks, told from the same signs in sums and names."""

from __future__ import annotations

import regex

from omnivoice_rt.runtime.text.cleaning import Script
from omnivoice_rt.runtime.text.markup.cursor import NEXT_SENTENCE, SPACED_LETTER, Cursor

_LONGEST_RUN = 3
_NONE_OPEN = dict.fromkeys("*_~", 0)
_NOT_SIGN = {sign: regex.compile(rf"[^{sign}]") for sign in "*_~`"}
_SPACED_LETTER = regex.compile(SPACED_LETTER)
_BEFORE_OPENER = regex.compile(r"[^/\\=@.]?")
_AFTER_OPENER = regex.compile(r"""[\w\p{Ps}\p{Pi}\p{Sc}\p{So}"'¿¡`*~<#@+±≈−-]""")
_CANNOT_CLOSE = regex.compile(r"[\s\p{Ps}]?")
_CLOSER_OR_END = {
    sign: regex.compile(rf"(?<=[^\s{sign}][{sign}]{{1,3}})(?!{SPACED_LETTER})[^{sign}]|{NEXT_SENTENCE}")
    for sign in "*_~"
}
_CLOSED = {sign: regex.compile(rf"[^\s{sign}][{sign}]{{1,3}}+(?!{SPACED_LETTER})") for sign in "*_~"}
_END_OF_WORD = regex.compile(r"[^\w*]")
_PART_OF_WORD = regex.compile(r"\*\*\p{L}{2,}\*\*")
_PYTHON = regex.compile(
    r"\*\*?(?:kw)?args\b(?!\*)|__(?:all|call|dict|file|future|init|len|main|name|pycache|repr|str)__"
)
_BEGINS_SENTENCE = regex.compile(r"[*_~]++[\p{Ps}\p{Pi}\"'¿¡]?[\p{Lu}\p{Lo}]")


class Emphasis:
    """Emphasis may last for many sentences, so an opening sign is judged by its own sentence alone."""

    def __init__(self, cursor: Cursor, script: Script) -> None:
        self._cursor = cursor
        self._script = script
        self._open = _NONE_OPEN.copy()
        self.code = ""
        """The backticks that opened the code that is being read."""

    @property
    def is_open(self) -> bool:
        return bool(self.code) or self._open != _NONE_OPEN

    def close_all(self) -> None:
        self._open = _NONE_OPEN.copy()
        self.code = ""

    def read(self) -> bool:
        cursor, sign = self._cursor, self._cursor.character
        view = cursor.through(_NOT_SIGN[sign])
        after = view.lstrip(sign)
        run, before = view.removesuffix(after), cursor.behind[-1:]
        if len(run) > _LONGEST_RUN or (sign == "~" and len(run) != 2):
            self._script.copy(run, self._cursor.offset)
        elif sign == "`":
            self._read_backticks(run, before, after)
        elif self._closes(run, before, after):
            self._open[sign] -= len(run)
        elif self._opens(run, before, after):
            self._open[sign] += len(run)
        else:
            self._script.copy(run, self._cursor.offset)
        return bool(cursor.take(len(run)))

    def _read_backticks(self, run: str, before: str, after: str) -> None:
        if run == self.code:
            self.code = ""
        elif not self.code and not _SPACED_LETTER.match(before) and (after.strip() or len(run) > 1):
            self.code = run
        else:
            self._script.copy(run, self._cursor.offset)

    def _closes(self, run: str, before: str, after: str) -> bool:
        if len(run) > self._open[run[0]] or (before.isdigit() and after.isdigit()):
            return False
        if len(run) > 1 and run[0] != "_":
            return not (before.isspace() and after.isalnum())  # also in "**Note: ** a" and "**A**pple"
        return not _CANNOT_CLOSE.fullmatch(before) and not _SPACED_LETTER.match(after)

    def _opens(self, run: str, before: str, after: str) -> bool:
        cursor, sign = self._cursor, run[0]
        if not _AFTER_OPENER.match(after) or not (_BEFORE_OPENER.fullmatch(before) or run == "**"):
            return False
        if _SPACED_LETTER.match(before) and (run != "**" or _SPACED_LETTER.match(after)):
            return run == "**" and _PART_OF_WORD.match(cursor.through(_END_OF_WORD)) is not None
        if run == "**" and after.isalpha() and not after.islower():
            return True
        cursor.release_sentence(self._script)
        view = cursor.through(_CLOSER_OR_END[sign], len(run))
        if _PYTHON.match(view):
            return False
        if _CLOSED[sign].search(view, len(run)):
            return True
        if run == "**":
            return before != "(" and not after.isdigit()
        return _BEGINS_SENTENCE.match(view) is not None and (" " in view or not view.isascii())
