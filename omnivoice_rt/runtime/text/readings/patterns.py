"""What all written forms share: where one may begin and end, and how it is found and read."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import NamedTuple

import regex

# Chinese, Japanese, Korean and Thai write a number right beside the next word.
LETTER = r"[\w--[\u0e00-\u0e7f\u2e80-\ud7ff\uff66-\uff9f]]"
# A number that is a piece of something longer (1.2.3-4, a/5, 5^2) is never read alone.
# Arabic joins "and" and its one-letter prepositions to a number.
START = rf"(?:(?<!{LETTER}|[\p{{Sc}}°%/\\^*+=#√]|\d[-–.,:'~·]|\d[.e][-–]|[A-Za-z]\.)|(?<=\b[وبل]|ـ))"
END = rf"(?!{LETTER}|[\p{{Sc}}°%‰\\^*+=\p{{No}}′″]|[-–.,:'~/·]\d|\.x\b|'{LETTER}|(?<=\d)/)"
TAKEN = "\ufffc"
"""Stands for each character of a form that has been dealt with."""
REACH = 48
"""How many characters on each side of a form can bear on its reading."""


class Doubt(Exception):
    """The form has no single sure reading, so it stays as written."""


class Place(NamedTuple):
    """The text on each side of a form."""

    before: str = ""
    after: str = ""
    range_end: str = ""
    """For the first number of a range, the second, which is the one that the noun agrees with."""


class Form(NamedTuple):
    pattern: regex.Pattern[str]
    read: Callable[[regex.Match[str], Place], str | None]
    """Gives nothing if the match is not this form after all, which leaves it to later ones."""


def compiled(pattern: str) -> regex.Pattern[str]:
    return regex.compile(pattern, regex.V1)


def any_of(texts: Iterable[str]) -> str:
    """A pattern for the longest of `texts` that fits."""
    ordered = sorted(texts, key=lambda text: (-len(text), text))
    return f"(?:{'|'.join(regex.escape(text, literal_spaces=True) for text in ordered) or '(?!)'})"
