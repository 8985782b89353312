"""Digits and letters that name something rather than count it: phone numbers, versions, models, addresses."""

from __future__ import annotations

import functools
import re

import regex

from omnivoice_rt.runtime.text.readings.language import Language
from omnivoice_rt.runtime.text.readings.patterns import END, START, Doubt, Form, Place, compiled

_DOMAINS = (
    "com|org|net|edu|gov|info|io|ai|dev|app|co|uk|de|fr|es|nl|se|pl|ru|br|pt|cn|jp|kr|vn|th|tr|ir|eu|ch|hk|tw"
)
_IN_NAME = r"[A-Za-z\d_.+@-]"
_ADDRESS = (
    rf"(?<!{_IN_NAME}|\p{{Latin}})(?:(?:https?://|www\.)[A-Za-z\d][!#-&*-;=?-Z_a-z~]*"
    r"|[A-Za-z\d_.+-]++@[A-Za-z\d-]++\.[A-Za-z\d.-]+"
    rf"|(?:[A-Za-z\d-]{{1,63}}\.){{1,4}}(?:{_DOMAINS})(?![\p{{Latin}}\d@-]|\.[A-Za-z])(?:/[A-Za-z\d_/.-]*)?)"
    r"(?<![.,:;!?*])"
)
_LONGEST_ADDRESS = 200
_GROUPS = r"(?:(?:[-. ]| ?\(|\)[- ]?)\d{1,8}){1,7}+"
_PHONE_SHAPES = (
    rf"\+\d{{1,3}}{_GROUPS}|\+\d{{8,15}}",  # +44 20 7946 0958
    rf"(?:\d[- ]?)?\(\d{{2,5}}\)[- ]?\d{{2,8}}(?:{_GROUPS})?",  # (555) 010-4477
    rf"0\d{{1,4}}(?:/\d{{3,8}}(?:{_GROUPS})?|{_GROUPS})",  # 030 1234567
    r"\d{1,5}(?:-\d{1,8}){2,7}+|\d{3}\.\d{3}\.\d{4}|\d{3} \d{3,4}[ -]\d{4}",  # 555-010-4477
    r"[78] \d{3} \d{3}[ -]\d\d[ -]\d\d",  # 8 800 555 35 35
    r"\d{4}(?: \d{4}){2,4}",  # a card's number
    r"[A-Z]{2}\d\d(?: [A-Z]{4})?(?: \d{4}){2,7}(?: \d{1,3})?",  # an IBAN
    r"\d{3,5}-(?!\d\d00)\d{4}",  # 555-0134, but not 500-1000
    rf"(?<=(?i:{{code_before}}))\d{{1,5}}{_GROUPS}",
)
_PHONE = rf"{START}(?<!\d )(?:{'|'.join(_PHONE_SHAPES)}){END}"
_FEWEST_PHONE_DIGITS = 6
_AMOUNT = re.compile(r"\+?[1-9]\d{0,2}(?:[. ]\d{3})*[. ]000|\+\d+[. ]\d{1,3}|\d+0-\d+0|[\d.]{,8}")
_YEARS = re.compile(r"(?:(?:1\d|20)\d\d[ -]?)+|[6-9]\d\d-1[0-4]\d\d")
_DOTTED = rf"{START}(?P<v>[vV](?=\d+\.))?(?P<parts>\d{{1,4}}(?:\.\d{{1,5}}){{1,3}}){END}"
_MODEL = rf"{START}(?=[A-Za-z\d]{{2,24}}{END})(?:[A-Za-z]++\d|\d++[A-Z])[A-Za-z\d]*+"
_ROMAN = r"(?<![\w--\p{Han}]|[-./])(?=[IVX]|L[IVX])(?P<numeral>(?:XL|L?X{0,3})(?:IX|IV|V?I{0,3}))"
_ROMAN_VALUES = {"I": 1, "V": 5, "X": 10, "L": 50}


def wordy_forms(language: Language) -> list[Form]:
    """The forms that need no digit."""
    roman = language.pattern(_ROMAN + r"(?P<ending>{roman_ending})?(?![\w--\p{Han}]|[-/+]\w|'(?!s\b))")
    return [
        Form(compiled(_ADDRESS), functools.partial(_address, language)),
        Form(compiled(roman), functools.partial(_roman, language)),
    ]


def phone_form(language: Language) -> Form:
    return Form(compiled(language.pattern(_PHONE)), functools.partial(_phone, language))


def version_form(language: Language) -> Form:
    return Form(compiled(_DOTTED), functools.partial(_version, language))


def model_form(language: Language) -> Form:
    return Form(compiled(_MODEL), functools.partial(_model, language))


def say_groups(language: Language, written: str, place: Place) -> str:
    """Digit by digit, with a pause after each group."""
    groups = language.data["pause"].join(
        language.say("group", group, place) if group.isdigit() else group
        for group in re.findall(r"\d+|[A-Z]+", written)
    )
    return language.sign("+") + language.space + groups if written.startswith("+") else groups


def _phone(language: Language, match: regex.Match[str], place: Place) -> str | None:
    written = match[0]
    groups = [int(group) for group in re.findall(r"\d+", written)]
    if (
        sum(map(str.isdigit, written)) < _FEWEST_PHONE_DIGITS
        or written.count("(") != written.count(")")
        or _AMOUNT.fullmatch(written)
        or (_YEARS.fullmatch(written) and groups == sorted(groups))
    ):
        return None
    return say_groups(language, written, place)


def _version(language: Language, match: regex.Match[str], place: Place) -> str | None:
    parts = match["parts"].split(".")
    is_grouped = len(parts[0]) <= 3 and all(len(part) == 3 for part in parts[1:])
    is_named = match["v"] or language.choose("is_version", match["parts"], place)
    if not is_named and (len(parts) == 2 or (is_grouped and language.data["decimal_mark"] == ",")):
        return None
    point = language.say("version_dot", match["parts"], place) or language.sign(".")
    words = f"{language.space}{point}{language.space}".join(language.say("part", p, place) for p in parts)
    return f"{match['v']} {words}" if match["v"] else words


def _model(language: Language, match: regex.Match[str], place: Place) -> str:
    """B12, 5G, MP3."""
    parts = re.findall(r"\d+|\D+", match[0])
    style = language.choose("model", match[0], place)
    return language.space.join(language.say(style, p, place) if p.isdigit() else p for p in parts)


def _address(language: Language, match: regex.Match[str], place: Place) -> str:
    if len(match[0]) > _LONGEST_ADDRESS:
        raise Doubt
    words = []
    for part in re.findall(r"[A-Za-z]+|\d+|.", re.sub(r"^https?://|/$", "", match[0])):
        if part.isdigit():
            words.append(language.say("part", part, place))
        elif part.isalpha():
            words.append("w w w" if part == "www" else part)
        else:
            words.append(language.sign("hyphen" if part == "-" else part))
    return " ".join(words)


def _roman(language: Language, match: regex.Match[str], place: Place) -> str:
    values = [_ROMAN_VALUES[letter] for letter in match["numeral"]]
    value = sum(
        -one if one < following else one for one, following in zip(values, [*values[1:], 0], strict=True)
    )
    return language.say("x" if match[0] == "X" else "roman", f"{value}{match['ending'] or ''}", place)
