"""What a line is, by how it begins: a heading, a list item, a quote, a table's row, code, or more prose."""

from __future__ import annotations

import regex

from omnivoice_rt.runtime.text.cleaning import Script
from omnivoice_rt.runtime.text.markup.cursor import BEHIND, NEXT_SENTENCE, Cursor
from omnivoice_rt.runtime.text.markup.emoji import EMOJI, EMOJI_PART
from omnivoice_rt.runtime.text.numbers import ORDINAL_DOT_LANGUAGES, say_as

_BULLETS = "•‣◦⁃∙●○■□▪"
_END_OF_HEAD = regex.compile(rf"[^ \t\d#>*+_=`~|:.)\[\]{_BULLETS}-]")
_NOT_SPACE = regex.compile(r"\S")
_END_OF_LINE = regex.compile(r"\n")
_END_OF_LINE_OR_SENTENCE = regex.compile(rf"\n|{NEXT_SENTENCE}")
_END_OF_CELL = regex.compile(rf"[|\n]|{NEXT_SENTENCE}")
_END_OF_DEFINITION = regex.compile(rf"\n|(?<=\])[^:]|(?<=\]: )[^h<]|{NEXT_SENTENCE}")
_END = r"[ \t]*+(?:\n|\Z)"

# "> 5" is more often a sign.
_QUOTE = regex.compile(r"[ \t]*+(?:>(?! ?\p{Sc}?\d++(?![.)] )|=)[ \t]*+)*+")
_RULE = regex.compile(rf"(?:([-*_])(?:[ \t]*+\1){{2,}}+|=={{1,}}+|--){_END}")
_TABLE_RULE = regex.compile(rf"(?=[^|\n]*+\|)(?=[^-\n]*+-)[ \t|:-]++{_END}")
_FENCE = regex.compile(r"```++|~~~++")
_FENCE_LABEL = regex.compile(
    r'\s*+(?:[\w+#.-]{1,20}+(?::\S++)?)?(?:\s*+(?:\{.*\}|[\w-]++=(?:"[^"]*+"|\S++)))*+\s*+'
)
_HEADING = regex.compile(r"#{1,6}[ \t]++")
_BULLET = regex.compile(rf"(?P<sign>[*+-])[ \t]++|[{_BULLETS}][ \t]*+")
_NUMBER = regex.compile(r"(?P<number>[1-9]\d?)(?P<mark>[.)])[ \t]++")
_BOX = regex.compile(r"\[[ xX]\] ")
_PICTURE = regex.compile(rf"{EMOJI}|\d\ufe0f", regex.V1)
_NOTE = regex.compile(r"\[\^[\w-]{1,32}\]:")
_ALERT = regex.compile(rf"\[!([A-Z]{{3,12}})\]{_END}")
_DEFINITION = regex.compile(rf"""\[[^\[\]\n]++\]: ++<?https?://\S++(?: ++["'(].*["')])?{_END}""")
_FRONT_MATTER = regex.compile(r"(?:---|\+\+\+)[ \t]*+\n")
_SETTING = regex.compile(r"[a-z_][\w.-]*+ ?[:=].*+\n")
_MORE_SETTINGS = regex.compile(r"(?:[ \t#\[-].*+)?\n")
_MOST_SETTINGS = 100

# Two spaces or a backslash break a line in Markdown. Chat does it with bold text or an emoji.
_ENDS_LINE = regex.compile(rf"(?r)(?:  |\\|\*\* ?|{EMOJI_PART} ?)\n", regex.V1)
_AFTER_STOP = regex.compile(r"""(?r)(?:\A|\n|\p{Term}[\p{Pe}\p{Pf}"'*_]*|>)[ \t]*\n|\A""")
_AFTER_COLON = regex.compile(r"(?r)[:：]\**\s*")


class Lines:
    def __init__(self, cursor: Cursor, script: Script, language: str | None) -> None:
        self._cursor = cursor
        self._script = script
        self._language = language
        self.at_start = True
        self.fence = ""
        """The signs that opened the block of code that is being read."""
        self._kind = ""
        """Each "heading", "item" and "row" is a sentence of its own. Prose has no kind."""
        self._quoted = False
        self._in_table = False
        self._next_numbers: set[int] = set()

    @property
    def is_prose(self) -> bool:
        return not (self._kind or self.fence or self._quoted or self._in_table)

    def open(self) -> bool:
        """Pass the marks that a line begins with. True if it does not go on with the line before."""
        cursor = self._cursor
        if not cursor.offset and cursor.character.isalpha():
            self.at_start = False
            return False
        head = cursor.through(_END_OF_HEAD)
        start = _QUOTE.match(head).end()
        if head[start:-1].strip():
            cursor.release_sentence(self._script)
        quoted = ">" in head[:start]
        if length := self._unspoken_line(head, start):
            cursor.take(length)
            return True
        if self.fence:
            self._begin("row")
        elif not head[start:].strip():
            self._begin("", ends=False)
            self._in_table = False
            cursor.take(start)
        elif not self._open_marked(head, start):
            is_new = quoted > self._quoted or self._breaks_before(head[start:])
            if is_new:
                self._begin("item" if self._kind == "item" and start > 0 and not quoted else "")
            cursor.take(start)
            self._quoted, self.at_start = quoted, False
            return is_new
        self._quoted, self.at_start = quoted, False
        return True

    def finish(self) -> None:
        self._begin("", ends=False)
        self.at_start = True

    def read_pipe(self) -> bool:
        """A table with no outer pipes shows itself only by the rule under its first row."""
        cursor = self._cursor
        if not self._in_table:
            line = cursor.through(_END_OF_LINE_OR_SENTENCE, 1)
            if not (
                line[-1] == "\n" and _TABLE_RULE.match(cursor.through(_END_OF_HEAD, len(line)), len(line))
            ):
                return False
            self._in_table, self._kind = True, "row"
        self._script.add_comma()
        return bool(cursor.take(1))

    def read_fence(self) -> bool:
        """One that does not begin its line, as it should."""
        if self._cursor.peek(3) != "```" or not (length := self._toggle_fence(0)):
            return False
        self.at_start = True
        return bool(self._cursor.take(length))

    def read_hashes(self) -> bool:
        """Those that close a heading."""
        if self._kind != "heading" or not self._cursor.behind.endswith(" "):
            return False
        signs = self._cursor.through(_END_OF_HEAD).removesuffix("\n")
        return not signs.strip("# ") and bool(self._cursor.take(len(signs)))

    def _begin(self, kind: str, *, ends: bool = True) -> None:
        if ends or self._kind:
            self._script.end_sentence()
        self._kind = kind

    def _unspoken_line(self, head: str, start: int) -> int:
        """The length of the line, if it only gives the page its shape."""
        cursor = self._cursor
        if _FENCE.match(head, start) and (length := self._toggle_fence(start)):
            return length
        if self.fence:
            return 0
        if cursor.offset == 0 and _FRONT_MATTER.fullmatch(head) and (length := self._front_matter(head)):
            return length
        if _RULE.match(head, start):
            self._begin("")
            self._script.end_paragraph()
            return len(head)
        if _TABLE_RULE.match(head, start):
            self._in_table = True
            return len(head)
        if head.startswith("[", start) and _DEFINITION.match(line := self._bracketed_line(start), start):
            return len(line)
        return 0

    def _toggle_fence(self, start: int) -> int:
        """Open or close a block of code. The length is that of the fence, with the language that it names."""
        line = self._cursor.through(_END_OF_LINE_OR_SENTENCE, start + 1)
        if not (fence := _FENCE.match(line, start)) or "`" in (label := line[fence.end() :]):
            return 0
        if self.fence and (label.strip() or not fence[0].startswith(self.fence)):
            return 0
        self._begin("")
        self.fence = "" if self.fence else fence[0]
        return len(line) if _FENCE_LABEL.fullmatch(label) else fence.end()

    def _bracketed_line(self, start: int) -> str:
        """The line, but only as far as it may be a definition: "[Alice]: Hello" must not wait for its end."""
        return self._cursor.through(_END_OF_DEFINITION, start + 1)

    def _front_matter(self, opening: str) -> int:
        view = opening
        for _ in range(_MOST_SETTINGS):
            start, view = len(view), self._cursor.through(_END_OF_LINE, len(view))
            if start > len(opening) and view[start:].strip() in (opening.strip(), "..."):
                return len(view)
            if not (
                _SETTING.match(view, start) or (start > len(opening) and _MORE_SETTINGS.match(view, start))
            ):
                break
        return 0

    def _open_marked(self, head: str, start: int) -> bool:
        cursor, script = self._cursor, self._script
        if (heading := _HEADING.match(head, start)) and not self._is_number_sign(head, heading):
            self._begin("heading")
            self._next_numbers.clear()
            cursor.take(heading.end())
        elif (bullet := _BULLET.match(head, start)) and not self._is_sum(head, bullet):
            box = head.startswith("[", bullet.end()) and _BOX.match(
                cursor.peek(bullet.end() + 4), bullet.end()
            )
            self._begin("item")
            cursor.take((box or bullet).end())
        elif (item := _NUMBER.match(head, start)) and self._is_item(item):
            self._open_numbered(item)
        elif head.startswith("[", start) and (note := _NOTE.match(self._bracketed_line(start), start)):
            self._begin("item")
            cursor.take(note.end())
        elif head.startswith("[!", start) and (alert := _ALERT.match(self._bracketed_line(start), start)):
            self._begin("row")
            script.write(alert[1].capitalize(), cursor.offset + alert.start(1), cursor.offset + alert.end(1))
            cursor.take(alert.end(1) + 1)
        elif head.startswith("| ", start) or (self._in_table and self._is_row(start)):
            self._begin("row")
            self._in_table = True
            cursor.take(start)
        elif cursor.behind and not head[-1].islower() and _PICTURE.match(head, start):
            self._begin("item")
            cursor.take(start)
        else:
            self._in_table = False
            return False
        return True

    def _is_row(self, start: int) -> bool:
        return "|" in self._cursor.through(_END_OF_CELL, start + 1)

    def _is_number_sign(self, head: str, heading: regex.Match[str]) -> bool:
        return (
            heading[0] == "# " and head.endswith("# o") and self._cursor.peek(len(head) + 2).endswith("of ")
        )

    def _is_sum(self, head: str, bullet: regex.Match[str]) -> bool:
        between_numbers = (
            self._cursor.behind.rstrip(" \n")[-1:].isdigit() and head[bullet.end() :][:1].isdigit()
        )
        return bool(bullet["sign"]) and between_numbers and not self._kind and self._script.gap == "\n"

    def _is_item(self, item: regex.Match[str]) -> bool:
        """A wrapped sentence may also end at the start of a line: "she was\\n42. Then"."""
        number = int(item["number"])
        return bool(number == 1 or number in self._next_numbers or _AFTER_STOP.match(self._cursor.behind))

    def _open_numbered(self, item: regex.Match[str]) -> None:
        number, script = int(item["number"]), self._script
        # "3. Mai" is a date, and "42. Yes." an answer. Unless it is surely a list, the dot stays.
        may_be_ordinal = self._language is None or self._language in ORDINAL_DOT_LANGUAGES
        follows = self._kind or _AFTER_COLON.match(self._cursor.behind)
        is_list = item["mark"] == ")" or number in self._next_numbers
        if not is_list and number == 1:
            is_list = bool(follows) or not may_be_ordinal or self._precedes_second(item.end())
        self._begin("item")
        self._next_numbers = self._next_numbers - {number} | {number + 1}
        if is_list:
            spoken, at = say_as(item["number"], "cardinal", self._language).capitalize(), self._cursor.offset
            script.write(spoken, at + item.start(), at + item.end("mark"))
            script.add_comma()
        self._cursor.take(item.end() if is_list else item.start())

    def _precedes_second(self, start: int) -> bool:
        line = self._cursor.through(_END_OF_LINE_OR_SENTENCE, start + 1)
        if not line.endswith("\n"):
            return False
        start = len(self._cursor.through(_NOT_SPACE, len(line))) - 1
        return self._cursor.through(_END_OF_HEAD, start).startswith("2. ", start)

    def _breaks_before(self, head: str) -> bool:
        """Whether a line with no mark begins a new sentence."""
        behind = self._cursor.behind
        if self._kind in ("heading", "row"):
            return True
        if head[-1].islower():
            return False
        is_wrapped = len(behind) == BEHIND and "\n" not in behind[:-1] and head[0] not in "*["
        return bool(_ENDS_LINE.match(behind)) or (self._kind == "item" and not is_wrapped)
