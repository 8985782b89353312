"""Numbers, signs and addresses as the words that a person would say. In doubt, they stay as written."""

from __future__ import annotations

import re
from pathlib import Path
from typing import NamedTuple

import regex

from omnivoice_rt.runtime.text.trace import edited

# Where "3." is "third", and so ends no sentence.
ORDINAL_DOT_LANGUAGES = frozenset("bs cs da de et eu fi hr hu is lb lv nb nn no pl sk sl sr tr".split())  # noqa: SIM905
SPELLED_LANGUAGES = frozenset(
    file.stem for file in (Path(__file__).parent / "readings" / "languages").glob("*.toml")
)

# Prose is passed over at the speed of the opening set; the rest looks closer at its few hits.
_WORTH_READING = re.compile(
    r"[\d²³¼-¾⅐-⅞@.IVX](?:(?<![.IVX])"
    r"|(?<=\w\.)[a-z]{2}"  # example.com
    r"|(?<=[IVX])(?<![A-KM-Za-z].)(?:[IVXL]+|(?<!I)|(?=e))(?:e|er|ème)?(?![^\W\u2e80-\ud7ff]|['’])"
    r"|(?<=\bI) (?:век|wiek|wojn|secolo))"
)
# A lone I is mostly the English word, except after a name or a heading's word.
_ROMAN_ONE = regex.compile(
    r" I\b(?:(?<=\p{Lu}\p{Ll}+ I)(?:[.,:;)]|\Z)|(?<=(?:\p{Ll} \p{Lu}\p{Ll}+|[^\0-\x7f\W]\w*"
    r"|\b(?:Act|Book|Chapter|Charles|Elizabeth|Napoleon|Part|Phase|Type|Volume|siglo)) I))"
)
_DOT_NEAR_NUMBER = re.compile(r"\d ?[^\W\d]{1,5}\. ?\Z")


class Replacement(NamedTuple):
    """`text[start:end]` is spoken as `reading`."""

    start: int
    end: int
    reading: str


def has_readings(text: str) -> bool:
    """A quick test that loads nothing. If it fails, no language would change `text`."""
    return bool(_WORTH_READING.search(text) or _ROMAN_ONE.search(text))


def find_readings(text: str, language: str | None) -> list[Replacement]:
    """The written forms of `text` that have one clear reading, in order. `language` is the model's id."""
    if language is None or language not in SPELLED_LANGUAGES or not has_readings(text):
        return []
    from omnivoice_rt.runtime.text.readings.finder import find

    return [Replacement(*found) for found in find(text, language)]


def spell_numbers(text: str, language: str | None) -> str:
    """`text` with its readings in place."""
    return edited(text, find_readings(text, language))


def say_as(text: str, kind: str, language: str | None, format: str | None = None) -> str:
    """`text` read as the `kind` that SSML's interpret-as names, or else as it would be read unmarked."""
    from omnivoice_rt.runtime.text.readings.stated import read_as

    known = language if language in SPELLED_LANGUAGES else None
    return read_as(text.strip(), kind.lower(), known, format) or spell_numbers(text, language)


def continues_after_dot(before: str, after: str, language: str | None) -> bool:
    """Whether the dot that ends `before` shortens a word that belongs to a number: "Nr. 5", "5 Mio. €"."""
    if language is None or language not in SPELLED_LANGUAGES:
        return False
    if not after[:1].isdigit() and not _DOT_NEAR_NUMBER.search(before[-12:]):
        return False
    from omnivoice_rt.runtime.text.readings.finder import shortens_word

    return shortens_word(before.rstrip(), after, language)
