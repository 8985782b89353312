"""A language's file, and the choice of words that it describes. docs/numbers.md explains the format."""

from __future__ import annotations

import functools
import itertools
import re
import sys
from pathlib import Path
from typing import Any

import regex

from omnivoice_rt.runtime.text.readings.names import Names
from omnivoice_rt.runtime.text.readings.patterns import Doubt, Place, any_of, compiled
from omnivoice_rt.runtime.text.spelling import Speller

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

MOST_DIGITS = 15  # the CLDR's words end at the trillions

_FOLDER = Path(__file__).parent
_COMMON = _FOLDER / "common.toml"
_WORD_LIST = re.compile(r"(?<!\\[pP])\{([a-z_]+)\}")
_GROUP = re.compile(r"(?<!\\)\((?!\?)")
_FIELD = re.compile(r"\{([^{}:]+)(?::([^{}]+))?\}")
_FEATURE = re.compile(r"\$([a-z_]+)")
_DIGITS = re.compile(r"\d+")


class Language:
    def __init__(self, name: str) -> None:
        self.data = _read(_FOLDER / "languages" / f"{name}.toml")
        self._tables: dict[str, dict[str, str]] = self.data["say"]
        self.locale: str = self.data.get("locale", name)
        self.space: str = self.data["space"]
        self._digit_gap: str = self.data.get("digit_gap", self.space)
        self.variants = str.maketrans(*self.data["variants"])
        self.signs: dict[str, str] = self.data["signs"]
        self._chooser = functools.cache(self._compile_table)
        self._spelled = functools.lru_cache(maxsize=4096)(self._spell)

    @functools.cached_property
    def names(self) -> Names:
        return Names(self.locale, self.data["names"], self.data["short_months"], self.space)

    def prepare(self) -> None:
        """Do now all the loading that a later sentence would otherwise wait for."""
        for table in self._tables:
            self._chooser(table)
        self.say("plain", "0", Place())

    def pattern(self, source: str) -> str:
        """`source` with each {list} of words written out."""
        return _WORD_LIST.sub(lambda name: f"(?:{self._words(name[1])})", source)

    def context(self, rule: str) -> tuple[str, str, str]:
        """The patterns of "before‹written›after". The first and last take up no text, and ignore case."""
        before, written, after = re.split("[‹›]", rule)
        before, after = (_GROUP.sub("(?:", self.pattern(side)) for side in (before, after))
        first, last = (r"(?:\b|(?!\p{L}|\p{M}))", r"(?:\b|(?<!\w))") if self.data["word_edges"] else ("", "")
        return (
            before and f"(?<={first}(?i-f:{before}))",
            self.pattern(written),
            after and f"(?=(?i-f:{after}){last})",
        )

    def choose(self, table: str, written: str, place: Place) -> str:
        """What the first rule of `table` that fits says, unless that is to keep the form."""
        rules, results = self._chooser(table)
        rule = rules.match(f"{place.before}\2{written}\3{place.after}", len(place.before))
        if not rule or not rule.lastgroup or (result := results[int(rule.lastgroup[1:])]) == "{keep}":
            raise Doubt
        return result

    def say(self, style: str, written: str, place: Place, **fields: str) -> str:
        """`written` in the words of `style`, which is a table of the file or a rule set of the CLDR."""
        if "$" in style or "|" in style:
            return self._agreed(style, written, place)
        if style in self._tables:
            return self.fill(self.choose(style, written, place), written, place, **fields)
        if style == "text":
            return written
        if style == "digits":
            return self._digit_gap.join(
                self.say("digit", digit, place) for digit in written if digit.isdigit()
            )
        digits = _DIGITS.match(written)
        if style == "keep" or not digits or len(digits[0]) > MOST_DIGITS:
            raise Doubt
        if style == "month-name":
            return self.names.month(int(digits[0]))
        return self._spelled(int(digits[0]), style.replace("-nominative", ""))

    def fill(self, template: str, written: str, place: Place, **fields: str) -> str:
        """`template` with each {style}, {field} and {field:style} in words."""

        def words(field: re.Match[str]) -> str:
            name, style = field.groups()
            if name not in fields:
                return self.say(name, written, place, **fields)
            value = fields[name]
            if not style and re.fullmatch(r"\d+\.\d+", value):
                whole, decimals = value.split(".")
                return self.say("decimal", value, place, whole=whole, decimals=decimals)
            default = name if name in self._tables else "plain" if value.isdecimal() else "text"
            return value and self.say(style or default, value, place)

        return _FIELD.sub(words, template)

    def sign(self, sign: str) -> str:
        if sign not in self.signs:
            raise Doubt
        return self.signs[sign]

    def respell(self, reading: str) -> str:
        return _rewritten(reading, self.data["respell"])

    def _agreed(self, style: str, written: str, place: Place) -> str:
        """The words, if they are the same for every gender and case that the context leaves open."""
        readings, counted = set(), place.range_end or written
        for one in style.split("|"):
            choices = [[part] for part in _FEATURE.split(one)]
            choices[1::2] = [self.choose(table, counted, place).split("|") for (table,) in choices[1::2]]
            for parts in itertools.product(*choices):
                readings.add(self.say("".join(parts), written, place))
        if len(readings) > 1:
            raise Doubt
        return readings.pop()

    def _spell(self, number: int, rules: str) -> str:
        base, changes = self.data["derived"].get(rules, (rules, {}))
        if base != rules:
            return _rewritten(self._spelled(number, base), changes)
        return _rewritten(self._speller.words(number, rules), self.data["corrections"] | changes)

    def _words(self, name: str) -> str:
        if name == "month":
            return any_of({*self.names.months, *self.names.short_months}) + r"\.?"
        return self.pattern("".join(self.data["words"][name].splitlines()))

    def _compile_table(self, table: str) -> tuple[regex.Pattern[str], list[str]]:
        rules = [
            f"{before}\2(?:{_GROUP.sub('(?:', written) or '.*'})\3{after}(?P<r{index}>)"
            for index, (before, written, after) in enumerate(map(self.context, self._tables[table]))
        ]
        return compiled("|".join(rules)), list(self._tables[table].values())

    @functools.cached_property
    def _speller(self) -> Speller:
        return Speller(self.locale, self.data["rules"])


@functools.cache
def load(name: str) -> Language:
    return Language(name)


def _read(file: Path) -> dict[str, Any]:
    """A file, and all that it extends."""
    own = tomllib.loads(file.read_text("utf-8"))
    own["say"] = {
        name: {"‹›": rules} if isinstance(rules, str) else rules for name, rules in own["say"].items()
    }
    if file == _COMMON:
        return own
    return _extended(own, _read(file.with_stem(own["extends"]) if "extends" in own else _COMMON))


def _extended(own: dict[str, Any], base: dict[str, Any]) -> dict[str, Any]:
    """A language's entries come first, because the first rule that fits wins."""
    merged = dict(own)
    for key, value in base.items():
        if isinstance(value, dict):
            merged[key] = _extended(own.get(key, {}), value)
        else:
            merged.setdefault(key, value)
    return merged


def _rewritten(text: str, changes: dict[str, str]) -> str:
    for pattern, replacement in changes.items():
        text = re.sub(pattern, replacement, text)
    return text
