"""Finding the written forms of a text. Each stretch goes to the first form that claims it."""

from __future__ import annotations

import functools
import re
import unicodedata

import regex

from omnivoice_rt.runtime.text.readings import codes, dates, signs
from omnivoice_rt.runtime.text.readings.amounts import Amounts, parse_number
from omnivoice_rt.runtime.text.readings.language import Language, load
from omnivoice_rt.runtime.text.readings.patterns import END, REACH, START, TAKEN, Doubt, Form, Place, compiled
from omnivoice_rt.runtime.text.spans import TAG

_FOR_THE_MODEL = compiled(rf"{TAG}|\[[A-Z][A-Z0-2 ]*+(?:\]|\Z)")
_NUMERIC = re.compile(r"[\d²³¼-¾⅐-⅞]")
_OTHER_DIGIT = re.compile(r"[^\D0-9]")
_WIDE_MARK = re.compile(r"(?<=\d)[．：／—](?=\d)")
_PLAIN = str.maketrans("\xa0\u202f\u2009٫٬٪％’‑－＋＝～〜￥＄￡￦＃∶", "   .,%%'--+=~~¥$£₩#:")
_ONLY_CLOSERS = re.compile(r"""[\s"'”»)\]]*\Z""")


def plain(text: str) -> str:
    """`text` with one way to write each digit and sign, and each character still in its place."""
    if text.isascii():
        return text
    text = _OTHER_DIGIT.sub(lambda digit: str(unicodedata.decimal(digit[0])), text.translate(_PLAIN))
    return _WIDE_MARK.sub(lambda mark: unicodedata.normalize("NFKC", mark[0]).replace("—", "–"), text)


def find(text: str, name: str) -> list[tuple[int, int, str]]:
    """(start, end, reading) for each form that has a sure reading, in order."""
    language = load(name)
    text = plain(text).translate(language.variants)
    left = _FOR_THE_MODEL.sub(lambda span: TAKEN * len(span[0]), text)
    found = []

    def claim(form: Form, match: regex.Match[str]) -> str:
        start, end = match.span()
        place = Place(text[max(0, start - REACH) : start], text[end : end + REACH])
        try:
            reading = form.read(match, place)
        except Doubt:
            return TAKEN * (end - start)
        if reading is None:
            return match[0]
        if language.data["ends_in_dot"] and match[0].endswith(".") and _ONLY_CLOSERS.match(place.after):
            end -= 1  # the dot of an abbreviation also ends the sentence
        reading = reading.rstrip() if place.after.startswith(" ") else reading
        found.append((start, end, language.respell(reading)))
        return TAKEN * len(match[0])

    for form in _forms(name) if _NUMERIC.search(text) else _wordy_forms(name):
        left = form.pattern.sub(functools.partial(claim, form), left)
    return sorted(found)


def shortens_word(before: str, after: str, name: str) -> bool:
    return bool(load(name).choose("inner_dot", ".", Place(plain(before[-REACH:-1]), " " + plain(after[:8]))))


@functools.cache
def _wordy_forms(name: str) -> list[Form]:
    return codes.wordy_forms(load(name))


@functools.cache
def _forms(name: str) -> list[Form]:
    language = load(name)
    language.prepare()
    address, roman = _wordy_forms(name)
    until, operators = signs.forms(language)
    date, season, time, month = dates.forms(language)
    return [
        address,
        until,
        date,
        season,
        time,
        *(_own_form(language, rule, template) for rule, template in language.data["forms"].items()),
        codes.phone_form(language),
        operators,
        signs.ratio_form(language),
        codes.version_form(language),
        month,
        *Amounts(language).forms(),
        codes.model_form(language),
        roman,
    ]


def _own_form(language: Language, rule: str, template: str) -> Form:
    """A form that a language's file describes. Its groups are the fields {1}, {2} and so on."""
    before, written, after = language.context(rule)

    def read(match: regex.Match[str], place: Place) -> str:
        fields = {str(index): group for index, group in enumerate(match.groups(""))}
        for index, group in fields.items():
            if re.fullmatch(r"\d+(?:[., ]\d{3})+", group):
                fields[index] = parse_number(group, language)
        return language.fill(template, match[0], place, **fields)

    # The context is dearer than the form, and so is looked at last. A form may end in a dot before a digit.
    context = rf"(?<={START}{before}(?P=form))(?:(?<=[. -])|{END}){after}"
    return Form(compiled(f"(?P<form>{written}){context}"), read)
