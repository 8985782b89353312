"""What stands in angle brackets: HTML and SSML tags, <break>s, addresses and placeholders."""

from __future__ import annotations

import html
from collections import deque

import regex

from omnivoice_rt.runtime.text.breaks import Faults, break_seconds
from omnivoice_rt.runtime.text.cleaning import BREAK, STOP, Script, Scrubber, is_speakable
from omnivoice_rt.runtime.text.markup.cursor import FAR, NEXT_SENTENCE, SPACED_LETTER, Cursor
from omnivoice_rt.runtime.text.numbers import say_as
from omnivoice_rt.runtime.text.wording import Wording


def _names(names: str) -> frozenset[str]:
    return frozenset(names.split())


_PARAGRAPHS = _names("article aside blockquote figure footer h1 h2 h3 h4 h5 h6 header hr main nav p section")
_SENTENCES = _names(
    "address body br button caption center dd details div dl dt fieldset figcaption form html legend li ol"
    " option pre select summary table tbody textarea tfoot thead title tr ul"
)
_CELLS = _names("td th")
_UNSPOKEN = {
    name: regex.compile(rf"(?i)(?<=</{name})>|(?<=<{name})[\s>]")
    for name in _names("desc metadata rp rt script style svg template")
}
_KNOWN = (
    _PARAGRAPHS
    | _SENTENCES
    | _CELLS
    | _UNSPOKEN.keys()
    | _names(
        "a abbr audio b bdi big cite code col colgroup del dfn em emphasis font head i img ins kbd label lang"
        " mark noscript phoneme picture prosody q ruby s samp say-as small span speak spell strike strong"
        " sub sup think thinking token tt u var video voice w wbr"
    )
)
_NEVER_WORDS = _names("br hr speak wbr")
_FLAGS = _names("autoplay checked controls disabled hidden loop muted open selected")

_MOST_ATTRIBUTES = 32
_END_OR_VALUE = regex.compile(rf"""[<>]|(?<==\s?)["']|{NEXT_SENTENCE}""")
_END_OF_VALUE = {quote: regex.compile(rf"[<>{quote}]|(?<=\n)\n") for quote in "\"'"}
_VALUE = r"""\s*+=\s*+(?:["“](?P<value>[^"”]*+)["”]|['‘](?P<value>[^'’]*+)['’]|(?P<value>[^\s<>]*+))"""
_TAG = regex.compile(
    rf"<(?P<closes>/)?(?P<name>[a-z][\w:.-]*+)"
    rf"(?:\s*+(?P<key>[a-z][\w:.-]*+){_VALUE}|\s++(?P<flag>[a-z][\w:.-]*+))*+\s*+(?P<empty>/)?>",
    regex.IGNORECASE,
)
_BREAK = regex.compile(r"</?break(?![\w-])[^<>]*+>", regex.IGNORECASE)
# Text may go on "<break" by chance, but with an attribute it is a tag, and must not be read aloud.
_UNCLOSED_BREAK = regex.compile(
    r"""<break(?:\s++\w++\s*+=\s*+(?:["'“‘][^"'”’<>]{0,24}["'”’]|[^\s<>]*+))++(?:\s*+/)?""", regex.IGNORECASE
)
_DECLARATION = regex.compile(r"<(?:!doctype|\?xml)\s[^<>]*+>", regex.IGNORECASE)
_END_OF_COMMENT = regex.compile(r"(?<=--)>|(?<=<!-)-")
_CLOSING_TAG = regex.compile(rf"(?<=</[\w:.-]{{1,32}})>|{NEXT_SENTENCE}")
_END_OF_READING = regex.compile(rf"(?i:(?<=</(?:say-as|spell|sub|sup))>|(?<=<say-a)s)|{NEXT_SENTENCE}")
_ANY_TAG = regex.compile(r"<[^<>]*+>")
_INSIDE_TAGS = regex.compile(r"(?s)(?:<[^<>]*+>)*+(.*?)(?:<[^<>]*+>)*+")
_BRACKETED = regex.compile(r"<((?:https?://|mailto:)?\w[\w.@+-]*+(?:[/?#]\S*)?|\p{L}[\w -]{0,40}\w)>")
_AFTER_WORD = regex.compile(rf"(?r){SPACED_LETTER}")
_AMONG_WORDS = regex.compile(r"(?r)[^\s>.!?] ")
_AFTER_SENTENCE = regex.compile(rf"(?r)(?<!\d)\p{{Term}}{STOP}?")
_SUPERSCRIPTS = str.maketrans("0123456789-−+", "⁰¹²³⁴⁵⁶⁷⁸⁹⁻⁻⁺")
_EXPONENT = regex.compile(r"[-−+]?[0-9]+")


def _tag_view(cursor: Cursor) -> str:
    """From the "<" at the cursor through the ">" that ends its tag, if it begins one."""
    view = cursor.peek(2)
    if not (view[1:].isalpha() or view[1:] in ("/", "!", "?")):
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


def unescaped(text: str) -> str:
    return Scrubber().feed(html.unescape(text))


class Breaks:
    """Writes `BREAK` for each <break>, and keeps their lengths in order."""

    def __init__(self, cursor: Cursor, script: Script, faults: Faults) -> None:
        self.seconds: deque[float] = deque()
        self._cursor = cursor
        self._script = script
        self._faults = faults

    def read(self) -> bool:
        if self._cursor.peek(2).lower() not in ("<b", "</"):
            return False
        view = _tag_view(self._cursor)
        if not (tag := _BREAK.match(view) or _UNCLOSED_BREAK.match(view)):
            return False
        if (seconds := break_seconds(tag[0])) is None:
            self._faults.malformed(tag[0])
            self._script.add(" ")
        else:
            self.seconds.append(seconds)
            self._script.add(BREAK)
        self._cursor.take(tag.end())
        return True


class Tags:
    def __init__(self, cursor: Cursor, script: Script, wording: Wording) -> None:
        self._cursor = cursor
        self._script = script
        self._wording = wording
        self._in_ssml = False

    def read(self) -> bool:
        cursor = self._cursor
        if cursor.peek(2) == "<!" and cursor.peek(4) == "<!--":
            comment = cursor.through(_END_OF_COMMENT, 4, FAR)
            return bool(cursor.take(len(comment) if comment.endswith("-->") else 4))
        view = _tag_view(cursor)
        if _DECLARATION.fullmatch(view):
            return bool(cursor.take(len(view)))
        if not (tag := _TAG.fullmatch(view)):
            return self.read_bracketed()
        name = tag["name"].lower()
        if not self._is_markup(tag, name):
            return self.read_bracketed()
        attributes = dict(zip(map(str.lower, tag.captures("key")), tag.captures("value"), strict=True))
        if tag["closes"] or tag["empty"] or not self._read_element(view, name, attributes):
            self._lay_out(name, closes=bool(tag["closes"]))
            if name == "img":
                self._describe(tag)
            cursor.take(len(view))
        return True

    def read_bracketed(self) -> bool:
        """An address, or a placeholder as in "git pull <origin>", loses only its brackets."""
        view = _tag_view(self._cursor)
        if _AFTER_WORD.match(self._cursor.behind) or not (inside := _BRACKETED.fullmatch(view)):
            return False
        if _AFTER_WORD.match(self._cursor.peek(len(view) + 1)):
            return False  # a <b and c>d
        text = inside[1].removeprefix("mailto:")
        self._script.copy(text, self._cursor.offset + inside.end(1) - len(text))
        return bool(self._cursor.take(len(view)))

    def _is_markup(self, tag: regex.Match[str], name: str) -> bool:
        """A bare <name> may also be a word, as in "use a <table> here" and "a<b>c", unless it is closed."""
        cursor = self._cursor
        if not _FLAGS.issuperset(tag.captures("flag")) and '="' not in tag[0]:
            return False  # a<b and c>d
        if tag["closes"] or tag["empty"] or tag["key"] or name in _NEVER_WORDS or ":" in name:
            return not name.startswith(("mailto:", "http"))
        if name in _KNOWN:
            is_operand = len(name) == 1 and _AFTER_WORD.match(cursor.behind)
            is_word = _AMONG_WORDS.match(cursor.behind) and cursor.peek(tag.end() + 1)[-1] in "> ,.;:?!"
            if not is_operand and not is_word:
                return True
        return cursor.through(_CLOSING_TAG, tag.end()).lower().endswith(f"</{name}>")

    def _read_element(self, opening: str, name: str, attributes: dict[str, str]) -> bool:
        """One whose content is not read as it stands."""
        if name in _UNSPOKEN:
            element = self._cursor.through(_UNSPOKEN[name], len(opening), FAR)
        elif name in ("say-as", "spell", "sup") or (name == "sub" and "alias" in attributes):
            element = self._cursor.through(_END_OF_READING, len(opening))
        else:
            return False
        if not element.lower().endswith(closing := f"</{name}>"):
            return False
        content = unescaped(_ANY_TAG.sub("", element[len(opening) : -len(closing)]))
        inner = _INSIDE_TAGS.fullmatch(element, len(opening), len(element) - len(closing))
        place = [self._cursor.offset + edge for edge in inner.span(1)]
        if name == "sub":
            self._script.write(unescaped(attributes["alias"]), *place)
        elif name in ("say-as", "spell"):
            language = self._wording.language_after(self._script.recent)
            kind = "characters" if name == "spell" else attributes.get("interpret-as", "")
            self._script.write(say_as(content, kind, language, attributes.get("format")), *place)
        elif name == "sup":
            self._script.write(self._raised(content), *place)
        self._cursor.take(len(element))
        return True

    def _raised(self, content: str) -> str:
        """Flattened, 10<sup>3</sup> would be a hundred and three."""
        if not _EXPONENT.fullmatch(number := content.strip("[]")):
            return content
        is_footnote = number != content or _AFTER_SENTENCE.match(self._script.recent)
        return "" if is_footnote else content.translate(_SUPERSCRIPTS)

    def _lay_out(self, name: str, *, closes: bool) -> None:
        script = self._script
        if name == "speak":
            self._in_ssml = not closes
        # <s> is a sentence in SSML, and struck text in HTML.
        if name in _SENTENCES or name in _PARAGRAPHS or (name == "s" and self._in_ssml):
            script.end_sentence()
        if name in _PARAGRAPHS:
            script.end_paragraph()
        elif name in _CELLS:
            script.add_comma()

    def _describe(self, picture: regex.Match[str]) -> None:
        places = dict(zip(map(str.lower, picture.captures("key")), picture.spans("value"), strict=True))
        start, end = places.get("alt", (0, 0))
        if is_speakable(description := unescaped(picture.string[start:end])):
            self._script.part_words()
            self._script.write(description, self._cursor.offset + start, self._cursor.offset + end)
            self._script.part_words()
