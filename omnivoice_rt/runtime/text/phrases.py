"""Reading raw text, whole or in pieces, into phrases that are ready to be spoken.

Every decision looks at a bounded view that begins at the phrase's start, and is made only once more
text cannot change it. So the phrases do not depend on the pieces, and the cost is linear.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

import regex

from omnivoice_rt.runtime.text.cleaning import BREAK, PARAGRAPH, STOP, is_speakable, is_unspaced
from omnivoice_rt.runtime.text.length import weigh
from omnivoice_rt.runtime.text.markup.cursor import Undecided
from omnivoice_rt.runtime.text.markup.reader import MarkupReader
from omnivoice_rt.runtime.text.numbers import ORDINAL_DOT_LANGUAGES, continues_after_dot
from omnivoice_rt.runtime.text.spans import TAG, inside_spans
from omnivoice_rt.runtime.text.wording import Wording
from omnivoice_rt.runtime.text.words import Original

_REACH = 128  # a phrase's end begins within this many characters
_VIEW = _REACH + 64
_SHORT_TAIL = 12.0  # the weight of about two words
_TELLING = 32  # fewer characters say too little of their language
_PIECE = 2048  # raw text is read this much at a time, so that a caller can stop early

MARKS = r"\p{Term}…—។།"
# What belongs to the mark before it. A quote that also opens in some language closes only before a space.
CLOSERS = rf"""(?:[\p{{Pe}}\p{{Pf}}"'*_]|\p{{Pi}}(?=\s)|\p{{Zs}}»(?=\s)| ?{TAG})*+"""
_ENDING = regex.compile(rf"(?P<marks>[{MARKS}]++){CLOSERS}(?P<gap>\p{{Zs}}?)|[{PARAGRAPH}{STOP}{BREAK}]")
_LAST_MARK = regex.compile(rf"""(?r)([{MARKS}])(?:[\p{{Pe}}\p{{Pf}}\p{{Pi}}"'*_\s]|{TAG})*""")
_NEXT_WORD = regex.compile(rf"(?!\[[a-z-]*+\Z)[^\p{{L}}\p{{N}}{STOP}{BREAK}]*+.", regex.DOTALL)
_FULL_STOP = regex.compile(rf"[[\p{{STerm}}។།{STOP}]--၊]", regex.V1)
_END_OF_SENTENCE = regex.compile(rf"\p{{STerm}}\s|[。！？{PARAGRAPH}{STOP}{BREAK}]")
_HAN_OR_KANA = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}]")
_ORDINAL = regex.compile(r"(?<!\d)\d{1,3}\. ?\Z")
_DIGIT = regex.compile(r"\d")
_TAG = regex.compile(f" ?{TAG}")
_OPENER_OF_LAST_WORD = regex.compile(r"""[\p{Ps}\p{Pi}"'*_](?<!\S.)[\p{Ps}\p{Pi}"'*_]*+(?=\S++(?<=\.) \Z)""")
_SPACE_BETWEEN_WORDS = regex.compile(r"(?r)(?<!\d\S{0,3}) (?!\S?\d)")
_GRAPHEME = regex.compile(r"\X")
_OPEN_SPAN = regex.compile(r"\[[\w -]*+\Z")
# "$1" may become "$1,250.00", "5 " may be followed by "million", and "(555) 010" by more.
_OPEN_NUMBER = regex.compile(
    r"(?:(?<![A-Za-z])[A-Za-z]{1,3})?[(+−#№-]*+(?:\p{Sc} ?|(?=\d))"
    r"(?:\d++(?:[,:)]? \(?|[.,:/'’．，：٫٬–)-]{1,2})?)*+(?:(?<=\d)[A-Za-z°]{1,3}|(?<=\d )°)?\Z"
)


class End(IntEnum):
    """What ends a phrase, weakest first."""

    NOTHING = 0
    CLAUSE = 1
    SENTENCE = 2
    PARAGRAPH = 3
    BREAK = 4


_SIGNS = {STOP: End.SENTENCE, PARAGRAPH: End.PARAGRAPH, BREAK: End.BREAK}
_ALL_SIGNS = "".join(_SIGNS)


class Phrase(NamedTuple):
    text: str
    """Keeps its trailing space, so that neighbours join back exactly."""
    end: End
    break_seconds: float = 0.0


class PhraseReader:
    def __init__(self, markup: MarkupReader, wording: Wording, offset: int = 0) -> None:
        self.original = Original([*markup.traces, *wording.traces], offset)
        self._markup = markup
        self._wording = wording
        self._unread: deque[str] = deque()
        self._held = ""
        self._position = 0  # of _held in the script
        self._passed = 0  # no phrase ends in _held[:_passed]
        self._phrases: Iterator[Phrase] = iter(())

    def feed(self, piece: str) -> Iterator[Phrase]:
        """The phrases that `piece` completes, made on demand. Any that are left come first next time."""
        for start in range(0, len(piece), _PIECE):
            self._unread.append(piece[start : start + _PIECE])
        while True:
            for phrase in self._phrases:  # noqa: UP028 (dropping `yield from` would close them)
                yield phrase
            if not self._unread:
                return
            self.original.extend(piece := self._unread.popleft())
            self._held += self._markup.feed(piece)
            self._phrases = self._read(finished=False)

    @property
    def pending(self) -> bool:
        """Whether an idle flush would give something to say."""
        text = self._held + self._markup.flushable(keep_number=True)
        return is_speakable(text[: self._unfinished(text, keep_number=True)])

    @property
    def holds_number(self) -> bool:
        text = self._held + (unread := self._markup.flushable(keep_number=False))
        number = text[self._unfinished(text, keep_number=True) : self._unfinished(text, keep_number=False)]
        return is_speakable(number) or unread != self._markup.flushable(keep_number=True)

    def flush(self, *, idle: bool = False, keep_number: bool = False) -> Iterator[Phrase]:
        """The phrases of all the text so far, taken as finished. If `idle`, but for a half-written tag."""
        yield from self.feed("")
        self._held += self._markup.flush(idle=idle, keep_number=keep_number)
        kept = ""
        if idle:
            yield from self._read(finished=False)
            end = self._unfinished(self._held, keep_number)
            self._held, kept = self._held[:end], self._held[end:]
        yield from self._read(finished=True)
        self._held, self._passed = kept, 0
        if not idle:
            self._wording.end_sentence()

    def _unfinished(self, text: str, keep_number: bool) -> int:
        """Where the phonemes or the number that `text` ends in begin, or else its length."""
        if span := _OPEN_SPAN.search(text):
            return span.start()
        gap = self._markup.script.gap
        if keep_number and gap != PARAGRAPH and (number := _OPEN_NUMBER.search(text + " " * bool(gap))):
            return number.start()
        return len(text)

    def _read(self, finished: bool) -> Iterator[Phrase]:
        wording = self._wording
        while view := self._held[:_VIEW]:
            complete = finished or len(view) == _VIEW
            try:
                if not (first := self._first_phrase(view, complete)):
                    return
                length, end = first
                text = wording.pronounce(phrase := view[:length].rstrip(_ALL_SIGNS))
                language = wording.language
                if wording.must_detect(text):
                    language = self._detected(view, length, end, complete)
            except Undecided:
                return
            wording.accept(phrase, text, self._position)
            self._held, self._passed, self._position = self._held[length:], 0, self._position + length
            yield from self._spoken(text, language, end, sign=view[length - 1])

    def _detected(self, view: str, length: int, end: End, complete: bool) -> str | None:
        """The language of `view[:length]`. A clause that tells too little waits for its sentence."""
        if end >= End.SENTENCE:
            return self._wording.detect(view[:length])
        if length >= _TELLING and (language := self._wording.detect(view[:length])):
            return language
        if not (stop := _END_OF_SENTENCE.search(view, length)) and not complete:
            raise Undecided
        return self._wording.detect(view[: stop.end() if stop else None])

    def _first_phrase(self, view: str, complete: bool) -> tuple[int, End] | None:
        """The length and the end of the phrase that `view` begins with."""
        while (ending := _ENDING.search(view, self._passed)) and ending.start() < _REACH:
            if end := self._end_at_marks(ending, complete) if ending["marks"] else _SIGNS[ending[0]]:
                return ending.end(), end
            self._passed = ending.end()
        if not complete:
            return None
        return len(view) if len(view) <= _REACH else self._harmless_cut(view), End.NOTHING

    def _end_at_marks(self, ending: regex.Match[str], complete: bool) -> End:
        before, after, marks = ending.string[: ending.end()], ending.string[ending.end() :], ending["marks"]
        if not (next_word := after and _NEXT_WORD.match(after)):
            if complete:
                return End.SENTENCE if ending["gap"] and _FULL_STOP.search(marks) else End.NOTHING
            raise Undecided
        if (
            next_word[0][-1] in (STOP, BREAK)
            # With no space after it, an ASCII mark is part of a number, an address or an abbreviation.
            or (not ending["gap"] and marks.isascii() and not _HAN_OR_KANA.match(after))
            or (before[: ending.start()][-1:].isdigit() and after[0].isdigit())
            or not is_speakable(_untagged(before))
            or self._wording.may_continue(before)
        ):
            return End.NOTHING
        if _FULL_STOP.search(marks):
            if not (marks.isascii() and ending["gap"]) or self._ends_sentence(before, next_word[0]):
                return End.SENTENCE
            if marks == ".":
                return End.NOTHING
        # A number stays with the words before it, which may tell how to read it: "PIN: 1984".
        return End.NOTHING if after[0].isdigit() or _is_short_tail(after, complete) else End.CLAUSE

    def _ends_sentence(self, before: str, next_word: str) -> bool:
        import sentencex

        if next_word.islower() and before[-2] not in ".!?":
            return False  # "Stop!" he said, with the opening quote out of view
        language = self._wording.language
        if before.endswith(". ") and _DIGIT.search(before[-12:] + next_word):
            if self._wording.must_detect(before + next_word):
                language = self._wording.detect(before)
            if (ordinal := _ORDINAL.search(before)) and (
                language in ORDINAL_DOT_LANGUAGES or not before[: ordinal.start()].strip()
            ):
                return False
            if continues_after_dot(before, next_word, language):
                return False
        # sentencex knows "Dr." but not "(Dr.", and does not look past a tag or Markdown's stars.
        before = _OPENER_OF_LAST_WORD.sub("", _untagged(before).replace("*", ""))
        # Only the next word's first letter is known. Alone, it could pass for the word "A" or "I".
        sentences = sentencex.segment(language or "en", before + next_word + "x")
        return len(sentences) > 1 and len(sentences[-1].strip()) <= len(next_word) + 1

    def _harmless_cut(self, view: str) -> int:
        """Where to end a phrase with no mark in reach, so that its numbers and words are read as if uncut."""
        inside = inside_spans(view)
        for space in _SPACE_BETWEEN_WORDS.finditer(view):
            cut = space.end()
            if cut <= _REACH and not inside[cut] and not self._wording.may_continue(view[:cut]):
                return cut
        cut = inside.rfind(0, 1, _REACH + 1)
        grapheme = _GRAPHEME.match(view, cut - 1 if cut > 0 else _REACH)
        return grapheme.end() if grapheme else _REACH

    def _spoken(self, text: str, language: str | None, end: End, sign: str) -> Iterator[Phrase]:
        """Pronunciations and numbers each multiply a phrase's length, so it is cut up again after each."""
        last = ""
        for pronounced in self._parts(text):
            for part in self._parts(self._wording.spell(pronounced, language)):
                if last:
                    yield Phrase(last, End.NOTHING)
                last = part
        if end >= End.SENTENCE:
            self._wording.end_sentence()
        seconds = self._markup.breaks.seconds.popleft() if sign == BREAK else 0.0
        text = _stopped(last) if sign == STOP else last
        self._wording.spelling.length += len(text) - len(last)
        yield Phrase(text, end, seconds)

    def _parts(self, text: str) -> list[str]:
        parts, start = [], 0
        while len(text) - start > 2 * _VIEW:
            end = start + self._harmless_cut(text[start : start + _VIEW])
            parts.append(text[start:end])
            start = end
        return [*parts, text[start:]]


def _untagged(text: str) -> str:
    return _TAG.sub("", text) if "[" in text else text


def _stopped(text: str) -> str:
    """A heading, a list item or a row, as a sentence that another can follow."""
    if not (text := text.rstrip()):
        return ""
    if not (mark := _LAST_MARK.match(text)):
        return text + ("。" if _HAN_OR_KANA.search(text[-3:]) else ". ")
    return text if is_unspaced(mark[1]) else text + " "


def _is_short_tail(after: str, complete: bool) -> bool:
    """Whether too little of the sentence is left to stand alone, as in "Thank you, sir."."""
    stop = _FULL_STOP.search(after, 0, 24)
    if weigh(after[: stop.start() if stop else 24]) >= _SHORT_TAIL:
        return False
    if stop or complete:
        return True
    raise Undecided
