"""Text whose kind its writer has stated, as SSML's <say-as> does."""

from __future__ import annotations

import re

from omnivoice_rt.runtime.text.readings.amounts import parse_number, say_number
from omnivoice_rt.runtime.text.readings.codes import say_groups
from omnivoice_rt.runtime.text.readings.dates import say_date
from omnivoice_rt.runtime.text.readings.finder import plain
from omnivoice_rt.runtime.text.readings.language import Language, load
from omnivoice_rt.runtime.text.readings.patterns import Doubt, Place

_ONE_BY_ONE = ("digits", "number_digit", "characters", "spell-out", "verbatim", "letters")


def read_as(text: str, kind: str, name: str | None, format: str | None) -> str | None:
    """Nothing, if the kind is unknown or `text` does not fit it."""
    language = load(name) if name else None
    if kind in _ONE_BY_ONE:
        return " ".join(_character(character, language) for character in plain(text) if character != " ")
    try:
        return language.respell(_stated(plain(text), kind, language, format or "")) if language else None
    except Doubt:
        return None


def _character(character: str, language: Language | None) -> str:
    if language and character.isdecimal():
        return language.say("digit", character, Place())
    if language and not character.isalnum():
        return language.signs.get("hyphen" if character == "-" else character, character)
    return character.upper() if character.isascii() else character


def _stated(text: str, kind: str, language: Language, format: str) -> str:
    numbers = re.findall(r"\d+", text)
    if kind in ("cardinal", "number") and re.fullmatch(r"\d[\d., ]*", text):
        return say_number(parse_number(text, language), language, Place(), "plain")
    if kind == "ordinal" and (number := re.fullmatch(r"(\d+(?:[., ]\d{3})*)\D{0,3}", text)):
        return language.say("nth", parse_number(number[1], language), Place())
    if kind == "telephone" and re.fullmatch(r"[-+\d(). /]+", text):
        return say_groups(language, text, Place())
    if kind == "date" and re.fullmatch(r"\d{1,4}(?:[-./]\d{1,4})*", text):
        order = "".join(dict.fromkeys(re.findall("[ymd]", format.lower())))
        if order == "y" and len(numbers) == 1:
            return language.say("year", text, Place())
        if len(order) == len(numbers) and {"m", "d"} <= set(order):
            parts = dict(zip(order, numbers, strict=True))
            return say_date(language, parts.get("y", ""), parts["m"], parts["d"], Place())
    raise Doubt
