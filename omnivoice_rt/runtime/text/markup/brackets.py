"""What stands in square brackets: links, pictures and footnote marks. Anything else stays as it is."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING

import regex

from omnivoice_rt.runtime.text.cleaning import Script
from omnivoice_rt.runtime.text.markup.cursor import FAR, NEXT_SENTENCE, SPACED_LETTER, Cursor
from omnivoice_rt.runtime.text.spans import TAG

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

_MOST_BRACKETS = 6
_BRACKET = regex.compile(rf"[\[\]【】]|{NEXT_SENTENCE}")
_PARENTHESIS = regex.compile(rf"\)|(?<!\()\n|(?<=\])\(|{NEXT_SENTENCE}")
_NOT_TAG_NAME = regex.compile(r"[^a-z-]")
_TAG = regex.compile(TAG)
_AFTER_WORD = regex.compile(rf"(?r){SPACED_LETTER}|\]")
# "[Alice](laughing)" and "f[i](x)" are links to Markdown, and would lose a word.
_ADDRESS = regex.compile(r"(?i)\A(?:url|link|href|)\Z|[/#]|\w[.:][a-z+\d]")
_WEB_ADDRESS = regex.compile(r"https?://")
_ONE_WORD = regex.compile(r"\[\w++\]")
_PHONEMES = regex.compile(r"\[[A-Z0-9 ]++\]")
_REFERENCE = regex.compile(r"\[(?:\d*|(?P<name>[a-z][\w .-]*+))\]")

_NOTE = regex.compile(r"\[\^(?!\w-\w)[\w-]{1,32}\]|\[citation needed\]|【\d[\d:]*+†[^】]*+】")
_NUMBERED_NOTE = regex.compile(r"\[[1-9]\d{0,2}(?P<more>(?:[,–-] ?\d{1,3})*+)\]")
_AFTER_PUNCTUATION = regex.compile(r"""(?r)(?<!\A\d{1,3})[\p{Term}"”’»%\p{Han}\p{Hiragana}]|\p{STerm} """)
# Not "x[1]", "my_list[1]", "argv[1]" or "press [1]".
_AFTER_PROSE = regex.compile(
    r"(?r)(?<![\w.])(?!(?i:arr|array|arg[sv]|data|items|list|matrix|nums|rows?|values)\Z)"
    r"(?P<word>\p{L}\p{Ll}{2,}|\p{Lu}{2,}|\d+)[*)]{0,3}"
    r"|(?<![\w.])(?!(?i:choose|gives|option|press|prints|returns|select|with|from) )\p{L}{4,} "
)
_AFTER_NOTE = regex.compile(r"(?:[\n\[]|\p{Term}(?!\w)|\Z)")


@functools.cache
def _markdown() -> MarkdownIt:
    from markdown_it import MarkdownIt

    markdown = MarkdownIt("zero").enable("link")
    # Nothing is fetched or shown, so every address will do as it is.
    markdown.validateLink = lambda url: True  # type: ignore[method-assign]
    markdown.normalizeLink = lambda url: url  # type: ignore[method-assign]
    return markdown


def _link_target(parenthesis: str) -> str | None:
    """The address in `parenthesis`, if Markdown takes it for a link's."""
    tokens = _markdown().parseInline("[]" + parenthesis)[0].children or []
    is_link = [token.type for token in tokens] == ["link_open", "link_close"]
    return str(tokens[0].attrs["href"]) if is_link else None


class Brackets:
    def __init__(self, cursor: Cursor, script: Script) -> None:
        self._cursor = cursor
        self._script = script
        self._link_ends: dict[int, int] = {}
        """The offset of each open link's "]", and the length of what is not spoken from there on."""
        self._note_end = -1

    def open(self) -> bool:
        cursor = self._cursor
        start = 2 if cursor.character == "!" else 1
        if start == 2 and cursor.peek(2) != "![":
            return False
        if _TAG.fullmatch(tag := cursor.through(_NOT_TAG_NAME, start)):
            cursor.copy(len(tag), self._script)
            return True
        cursor.release_sentence(self._script)
        if not (label := self._label(start)):
            return False
        if tail := self._tail(label):
            if start == 2 and _AFTER_WORD.match(cursor.behind):
                return False  # "Look![This](...)" is no picture
            if _NUMBERED_NOTE.fullmatch(label) or _NUMBERED_NOTE.fullmatch(label[1:-1]):
                return self._drop_note(len(label) + tail)
            self._link_ends[cursor.offset + len(label) - 1] = tail + 1
            return bool(cursor.take(start))
        return self._is_note(label) and self._drop_note(len(label))

    def close(self) -> bool:
        cursor = self._cursor
        if length := self._link_ends.pop(cursor.offset, 0):
            return bool(cursor.take(length))
        # The end of a link whose words were too many to wait for.
        length, address = self._target(1)
        if not _WEB_ADDRESS.match(address):
            return False
        cursor.copy(1, self._script)
        return bool(cursor.take(length))

    def _label(self, start: int) -> str:
        depth = 1
        for _ in range(_MOST_BRACKETS):
            view = self._cursor.through(_BRACKET, start)
            if len(view) == start or view[-1] not in "[]【】":
                break
            if not (depth := depth + (1 if view[-1] in "[【" else -1)):
                return view
            start = len(view)
        return ""

    def _tail(self, label: str) -> int:
        """The length of the "(address)" or "[reference]" that makes `label` a link."""
        cursor, start = self._cursor, len(label)
        indexes = _AFTER_WORD.match(cursor.behind)
        length, address = self._target(start)
        if length:
            return length if (_WEB_ADDRESS.match if indexes else _ADDRESS.search)(address) else 0
        if indexes or _PHONEMES.fullmatch(label) or cursor.peek(start + 1)[start:] != "[":
            return 0
        reference = _REFERENCE.fullmatch(cursor.through(_BRACKET, start + 1), start)
        if not reference or _TAG.fullmatch(reference[0]) or _NOTE.match(label):
            return 0
        is_word = reference["name"] and _ONE_WORD.fullmatch(label) and reference[0] != label.lower()
        return 0 if is_word else len(reference[0])

    def _target(self, start: int) -> tuple[int, str]:
        """The length and the address of a link's parenthesis that begins `start` characters on."""
        if (view := self._cursor.peek(start + 1))[start:] == "(":
            for _ in range(_MOST_BRACKETS):
                view = self._cursor.through(_PARENTHESIS, len(view), FAR)
                if view[-1] != ")":
                    break
                if view.count("(", start) <= view.count(")", start):
                    address = _link_target(view[start:])
                    return (0, "") if address is None else (len(view) - start, address)
        return 0, ""

    def _is_note(self, label: str) -> bool:
        cursor = self._cursor
        if _NOTE.fullmatch(label):
            return True
        if not (note := _NUMBERED_NOTE.fullmatch(label)):
            return False
        if cursor.offset == self._note_end or _AFTER_PUNCTUATION.match(cursor.behind):
            return True
        if not (before := _AFTER_PROSE.match(cursor.behind)) or (note["more"] and not before["word"]):
            return False
        if before["word"] and not before["word"].islower() and not note["more"]:
            return True
        after = cursor.peek(len(label) + 1)
        return bool(_AFTER_NOTE.match(cursor.peek(len(after) + after.endswith(".")), len(label)))

    def _drop_note(self, length: int) -> bool:
        self._cursor.take(length)
        self._note_end = self._cursor.offset
        self._script.part_words()
        return True
