"""Removing what is not speech from text, while keeping each script's spelling."""

from __future__ import annotations

import re
import unicodedata

import regex

from omnivoice_rt.runtime.text.attributes import CHINESE_CHARACTER
from omnivoice_rt.runtime.text.trace import Trace

PARAGRAPH = "\u2029"
# Private-use characters are scrubbed, so no text can forge these.
STOP = "\ue000"
BREAK = "\ue001"
SOFT_HYPHEN = "\xad"  # outlives scrubbing, because at a line's end it joins a word

_RECENT = 200

# Joiners, Mongolian's vowel separator and the Arabic number signs are format characters, but also spelling.
_UNSEEN = r"[[\p{Cc}\p{Cf}\p{Cs}\p{Co}\ufffc\ufffd]--[\t-\r\x85\xad\u200c\u200d\u180e\u0600-\u0605\u06dd]]"
_INVISIBLE = regex.compile(f"{_UNSEEN}+", regex.V1)
_SURVIVES_SCRUBBING = regex.compile(rf"[^{_UNSEEN}\n-\r\x85\u2028{PARAGRAPH}]+", regex.V1)
_SURVIVES_WRITING = re.compile(r"[^\s\xad]+(?: [^\s\xad]+)*")
_GRAPHEME = regex.compile(r"\X")
_LINE_END = re.compile("\r\n?|[\v\x85\u2028]")
_COLOUR_CODE = re.compile(r"\x1b\[[0-9;]{0,32}m")
_OPEN_COLOUR_CODE = re.compile(r"\x1b(?:\[[0-9;]{0,32})?\Z")
# Japanese has its own space, and French its no-break ones beside punctuation.
_UNTIDY_GAP = re.compile(r"\s(?:\s+|(?<=[\t\n])|(?<![ \u3000])(?<!«.)(?![»?!:;]))")
_UNSPACED = regex.compile(r"[\p{Han}\u3000-\u30ff\uff00-\uffef]")
# Marks with no letter to sit on or piled past Unicode's stream-safe 30, and joiners in Latin text.
_MARK = r"[\p{M}\u0640\u200c\u200d]"
_JOINER = r"[\u200c\u200d]"
_STRAY = regex.compile(
    rf"^{_MARK}+|(?<=[!-~]){_JOINER}+|{_JOINER}{{1,30}}(?=[A-Za-z])|{_MARK}{{30}}\K{_MARK}+"
)
_SPEAKABLE = regex.compile(r"[[\p{L}\p{N}]--\u0640]", regex.V1)
_CLINGS = regex.compile(r" [\p{Term}\p{Pe}…]")
_TOUCHING_WORDS = regex.compile(r"[[\w\p{Term}]--[\p{Han}\u3000-\u30ff\uff00-\uffef]][\w--\p{Han}]", regex.V1)
_TERMINAL = regex.compile(r"\p{Term}")
_FINAL_MARK = regex.compile(r"""[\p{Term}…)\]}"'“”‘’）】」』»។]""")


class Scrubber:
    """Drops invisible characters and makes every line end "\\n", however the text is split into pieces."""

    def __init__(self) -> None:
        self.trace = Trace()
        self._fed = 0
        self._after_return = False
        self._open_code = ""

    def feed(self, piece: str) -> str:
        at, self._fed = self._fed - len(self._open_code), self._fed + len(piece)
        piece = self._open_code + piece
        if piece.isascii() and piece.replace("\n", "").isprintable() and not self._after_return:
            return self.trace.rewrite(piece, (), at)
        self._open_code = code[0] if (code := _OPEN_COLOUR_CODE.search(piece)) else ""
        piece = _COLOUR_CODE.sub(lambda code: "\0" * len(code[0]), piece.removesuffix(self._open_code))
        if (text := self._with_plain_line_ends(_INVISIBLE.sub("", piece))) == piece:
            return self.trace.rewrite(piece, (), at)
        self.trace.respace(
            text, ((at + kept.start(), kept[0]) for kept in _SURVIVES_SCRUBBING.finditer(piece))
        )
        return text

    def _with_plain_line_ends(self, piece: str) -> str:
        if not piece:
            return ""
        rest = piece.removeprefix("\n") if self._after_return else piece
        self._after_return = piece.endswith("\r")
        return _LINE_END.sub("\n", rest).replace("\f", "\n\n").replace(PARAGRAPH, "\n\n")


class Script:
    """Scrubbed text, written out for speaking: every gap is one character, and pauses are signs."""

    def __init__(self) -> None:
        self.gap = ""
        """Held until more follows it."""
        self.recent = ""
        self.trace = Trace()
        self._comma = self._parts_words = False
        self._written: list[str] = []

    def take(self) -> str:
        text, self._written = "".join(self._written), []
        return text

    def write(self, text: str, start: int, end: int) -> None:
        """`text`, which stands for the scrubbed text from `start` to `end`."""
        self.trace.replace(self._write(text), start, end)

    def copy(self, text: str, at: int) -> None:
        """`text`, which the scrubbed text has `at` this place."""
        if text.startswith(written := self._write(text)):
            self.trace.copy(len(written), at)
        else:
            kept = _SURVIVES_WRITING.finditer(text)
            self.trace.respace(written, ((at + stretch.start(), stretch[0]) for stretch in kept))

    def add(self, sign: str) -> None:
        """A gap or a pause, which stands for no word."""
        self.write(sign, 0, 0)

    def add_comma(self) -> None:
        """If the sentence goes on, and has no mark here."""
        self._comma = True

    def end_sentence(self) -> None:
        if self.recent and self.gap == PARAGRAPH:
            self._append(PARAGRAPH + STOP)
            self.gap = ""
        elif self.recent[-1:] not in ("", STOP, BREAK):
            self._append(STOP)

    def end_paragraph(self) -> None:
        self.gap = PARAGRAPH

    def part_words(self) -> None:
        """Something unspoken stood here. Words stay apart, and punctuation closes up."""
        self._parts_words = True

    def _write(self, text: str) -> str:
        """What is written of `text` for now. That is not yet traced, but any gap or comma before it is."""
        text = self.gap + text.replace(SOFT_HYPHEN, "")
        body = text.rstrip()
        gap = text[len(body) :]
        self.gap = _shortened(gap) if len(gap) > 1 else gap
        if not body:
            return ""
        last = self.recent[-1:]
        body = _UNTIDY_GAP.sub(_closed, (last + body).lstrip())[len(last) :]
        own = body.lstrip()
        if last and body[0] != PARAGRAPH:
            if last == STOP or (self._parts_words and _CLINGS.match(body)):
                body = own
            elif self._comma and last != BREAK:
                body = _comma_after(last) + own
            elif self._parts_words and _TOUCHING_WORDS.match(last + body[0]):
                body = " " + body
        self._comma = self._parts_words = False
        self._append(body, own=len(own))
        return own

    def _append(self, text: str, own: int = 0) -> None:
        self.trace.length += len(text) - own
        self._written.append(text)
        self.recent = (self.recent + text)[-_RECENT:]


def _shortened(gap: str) -> str:
    if gap.count("\n") > 1 or PARAGRAPH in gap:
        return PARAGRAPH
    return "\n" if "\n" in gap else " "


def _closed(gap: re.Match[str]) -> str:
    """A wrapped line goes on after a space, except in scripts that are written without any."""
    if (short := _shortened(gap[0])) != "\n":
        return short
    return "" if is_unspaced(gap.string[gap.start() - 1]) and is_unspaced(gap.string[gap.end()]) else " "


def _comma_after(last: str) -> str:
    comma, space = ("，", "") if is_unspaced(last) else (",", " ")
    return space if _TERMINAL.match(last) else comma + space


def is_unspaced(character: str) -> bool:
    return _UNSPACED.match(character) is not None


def composed(text: str) -> str:
    """`text` in NFC. Stray marks go first, because normalising a pile of them takes quadratic time."""
    return text if text.isascii() else unicodedata.normalize("NFC", _STRAY.sub("", text))


def compositions(text: str) -> list[tuple[int, int, str]]:
    """(start, end, replacement) for what `composed` changes."""
    if composed(text) == text:
        return []
    strays = {at for stray in _STRAY.finditer(text) for at in range(*stray.span())}
    kept = [at for at in range(len(text)) if at not in strays]
    edits, start = [], 0
    for grapheme in _GRAPHEME.finditer(_STRAY.sub("", text)):
        end = kept[grapheme.end() - 1] + 1
        if (replacement := unicodedata.normalize("NFC", grapheme[0])) != text[start:end]:
            edits.append((start, end, replacement))
        start = end
    return [*edits, (start, len(text), "")]


def clean_text(text: str) -> str:
    """`text` with single spaces, and a blank line between paragraphs."""
    script = Script()
    script.copy(Scrubber().feed(text), 0)
    return composed(script.take()).strip().replace(PARAGRAPH, "\n\n")


def clean_transcript(text: str) -> str:
    """A voice's transcript on one line. Its words and digits stay as they are."""
    return clean_text(text).replace("\n\n", " ")


def with_final_stop(transcript: str) -> str:
    """`transcript`, ending in punctuation, so that the model does not run it into the text after it."""
    transcript = transcript.strip()
    if not transcript or _FINAL_MARK.match(transcript[-1]):
        return transcript
    return transcript + ("。" if CHINESE_CHARACTER.search(transcript) else ".")


def is_speakable(text: str) -> bool:
    return _SPEAKABLE.search(text) is not None
