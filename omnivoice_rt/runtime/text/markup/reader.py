"""Raw text in, in pieces; its script out.

Text is copied up to the next sign that may be markup, and that sign's rule looks at most a sentence ahead.
A Markdown parser cannot do this part: it needs a whole paragraph, and drops what only looks like markup.
"""

from __future__ import annotations

import re

import regex

from omnivoice_rt.runtime.text.breaks import Faults
from omnivoice_rt.runtime.text.cleaning import Script, Scrubber, is_speakable
from omnivoice_rt.runtime.text.markup.brackets import Brackets
from omnivoice_rt.runtime.text.markup.cursor import Cursor, Undecided
from omnivoice_rt.runtime.text.markup.emoji import EMOJI_BLOCKS, read_emoji
from omnivoice_rt.runtime.text.markup.emphasis import Emphasis
from omnivoice_rt.runtime.text.markup.hyphens import HYPHENS, read_hyphen
from omnivoice_rt.runtime.text.markup.lines import Lines
from omnivoice_rt.runtime.text.markup.tags import Breaks, Tags, unescaped
from omnivoice_rt.runtime.text.wording import Wording

_TAG_START = re.compile("<")
# Prose is passed over at the speed of one set. What surely is no markup is then let through, to save a step.
_SIGNS = rf"[\n<*_~`\[\]【!|#&\\{EMOJI_BLOCKS}\u2010\xad-](?<!!(?=[^\[]))(?<!-(?=[^ \t\n]))"
_SIGN = re.compile(_SIGNS)
_SIGN_IN_PROSE = re.compile(rf"""{_SIGNS}(?<![\w\n.,;:!?"'”’)。，]\n(?=\n?[^\W\d_ℹ]))""")
_END_OF_ENTITY = regex.compile(r"[^#0-9A-Za-z]")
_ESCAPABLE = frozenset("*_~`#|<>[]()!.+-$&\n")
_PATH = regex.compile(r"(?r)(?:\b[A-Za-z]:|\\[\w.]*)")
_HALF_WRITTEN = regex.compile(
    r"</?[\w:-]*+\s*+(?:[\w:-]++\s*+)?(?:=|/?\Z)|<(?:!--|script>|style>|sup>)"
    r"|!?(?:\[[^\[\]]*+)?\]\(|\[[\w -]*+\Z|&#?\w*+\Z|```\w*+\Z|---\n[a-z]"
)
_LIST_NUMBER = regex.compile(r"[\s>]*+\d++[.)]? ?\Z")


class MarkupReader:
    def __init__(self, wording: Wording, faults: Faults) -> None:
        self.script = script = Script()
        self._cursor = cursor = Cursor()
        self.breaks = Breaks(cursor, script, faults)
        self._scrubber = Scrubber()
        self.traces = [self._scrubber.trace, script.trace]
        self._wording = wording
        self._reads_markup = wording.normalizes
        self._lines = Lines(cursor, script, wording.language)
        self._emphasis = Emphasis(cursor, script)
        self._brackets = Brackets(cursor, script)
        self._tags = Tags(cursor, script, wording)

    def feed(self, piece: str) -> str:
        self._cursor.extend(self._scrubber.feed(piece))
        self._read()
        return self.script.take()

    def flushable(self, *, keep_number: bool) -> str:
        """The start of the held text, unless it is markup that is still being written."""
        held = self._cursor.held
        is_open = _HALF_WRITTEN.match(held) or (keep_number and _LIST_NUMBER.match(held))
        return held if held == "!" or (is_speakable(held) and not is_open) else ""

    def flush(self, *, idle: bool, keep_number: bool) -> str:
        while self._cursor.character and (not idle or self.flushable(keep_number=keep_number)):
            self._cursor.finished = True
            self._step()
            self._cursor.finished = False
            self._read()
        if not idle:
            self._lines.finish()
            self._emphasis.close_all()
        return self.script.take()

    def _read(self) -> None:
        try:
            while self._cursor.character:
                self._step()
        except Undecided:
            pass

    def _step(self) -> None:
        cursor = self._cursor
        if self._reads_markup and self._lines.at_start:
            if self._lines.open():
                self._emphasis.close_all()
        elif length := cursor.distance_to(self._signs()):
            cursor.copy(length, self.script)
        elif not self._read_sign(sign := cursor.character):
            cursor.copy(1, self.script)
            self._lines.at_start = sign == "\n"

    def _signs(self) -> re.Pattern[str]:
        if not self._reads_markup:
            return _TAG_START
        return _SIGN_IN_PROSE if self._lines.is_prose and not self._emphasis.is_open else _SIGN

    def _read_sign(self, sign: str) -> bool:
        """Pass the markup at the cursor, if it is markup."""
        if not self._reads_markup:
            return self.breaks.read()
        if sign == "<":
            self._cursor.release_sentence(self.script)
            if self.breaks.read():
                return True
        if sign == "\n":
            return False
        if sign == "`" and not self._emphasis.code and self._lines.read_fence():
            return True
        if self._lines.fence or self._emphasis.code:
            return self._read_in_code(sign)
        match sign:
            case "*" | "_" | "~" | "`":
                return self._emphasis.read()
            case "[" | "!" | "【":
                return self._brackets.open()
            case "]":
                return self._brackets.close()
            case "<":
                return self._tags.read()
            case "|":
                return self._lines.read_pipe()
            case "#":
                return self._lines.read_hashes()
            case "&":
                return self._read_entity()
            case "\\":
                return self._read_escape()
            case _ if sign in HYPHENS:
                return read_hyphen(self._cursor, self.script)
        return read_emoji(self._cursor, self.script, self._wording)

    def _read_in_code(self, sign: str) -> bool:
        if sign == "<":
            return self._tags.read_bracketed()
        if sign == "`":
            return not self._lines.fence and self._emphasis.read()
        return read_emoji(self._cursor, self.script, self._wording)

    def _read_entity(self) -> bool:
        entity = self._cursor.through(_END_OF_ENTITY, 1, 32)
        # Python also knows the start of "&copying;" for one.
        if entity[-1] != ";" or ((character := unescaped(entity)).endswith(";") and character != ";"):
            return False
        self.script.write(character, self._cursor.offset, self._cursor.offset + len(entity))
        return bool(self._cursor.take(len(entity)))

    def _read_escape(self) -> bool:
        escaped = self._cursor.peek(2)[1:]
        if escaped not in _ESCAPABLE or _PATH.match(self._cursor.behind):
            return False
        self._cursor.take(1)
        if escaped != "\n":
            self._cursor.copy(1, self.script)
        return True
