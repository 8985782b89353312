"""Signs that stand between numbers or beside one."""

from __future__ import annotations

import functools

import regex

from omnivoice_rt.runtime.text.readings.language import Language
from omnivoice_rt.runtime.text.readings.patterns import END, LETTER, START, Doubt, Form, Place, compiled

_OPERAND = r"[-−(]?\p{Sc}?[\d\ufffc]"
_SUM = r"[-−+×x*/÷\d.,() ]{1,24}"
_OPERATOR = (
    rf"(?<=[\d%)²³\ufffc] ?)(?:[×÷*=<>≤≥≠≈±]|(?<! )\+|\+(?= )|(?<=(?<!\b0) ?)x)(?= ?{_OPERAND})"
    rf"|(?<=\d ?)(?:[-−/](?= ?\d(?:{_SUM})?=)|−(?= \d))|(?<=\b[a-zA-Z] )[<>≤≥≠+](?= {_OPERAND})"
    rf"|(?<=\w ?)[=×](?= ?{_OPERAND})"
)
_UNIT = r"(?:[%€°℃]|°[CF]|[ap]\.?m\.?|[AP]M|[ck]?[mg]|h|{range_end})"
# A dash between two whole forms. One between bare numbers is a part of their range.
_UNTIL = (
    r"(?<=\d[:.h]\d\d ?)[-–~](?= ?\d\d?[:h]\d\d)|(?<=\d\.\d\d ?)[-–](?= ?\d\d?\.\d\d{clock})"
    r"|(?<=(?i:\b{before_time}) \d\d?\.\d\d ?)[-–](?= ?\d\d?\.\d\d)"
    rf"|(?<=\d ?{_UNIT} ?)(?:[–~]|(?<! )-|-(?= ))(?= ?-?\d[\d.,:]{{0,12}} ?{_UNIT})"
    r"|(?<=\p{Sc}[\d.,]{1,12}[kKM]? ?)[-–~](?= ?\p{Sc}\d)"
    r"|(?<=\d[./]\d\d?[./]\d{2,4} ?)[-–~](?= ?\d{1,4}[./]\d\d?[./]\d)"
)
_LEADING = (
    rf"(?<!{LETTER}|[&<>=~\"'-]|\d ?)(?:[#~](?=\p{{Sc}}?\d)|[№§≈≤≥<>](?= ?\p{{Sc}}?\d))"
    r"(?!\d++[A-Fa-f>])"  # not #00ff00 or <1>
)
_TRAILING = r"(?<=\d)\+(?![\w+]| ?\d)|(?<= )@(?= \p{Sc}?\d)"
_RATIO = rf"{START}(?P<low>\d{{1,6}}):(?P<high>\d{{1,6}}){END}"
_SAME = {"x": "×", "*": "×", "−": "-", "/": "÷", "№": "#", "≈": "~"}


def forms(language: Language) -> list[Form]:
    return [
        Form(compiled(language.pattern(_UNTIL)), functools.partial(_until, language)),
        Form(compiled(f"{_OPERATOR}|{_LEADING}|{_TRAILING}"), functools.partial(_sign, language)),
    ]


def ratio_form(language: Language) -> Form:
    def read(match: regex.Match[str], place: Place) -> str:
        if (
            regex.fullmatch(r"0\d.*|.*:0\d+|[2-9]\d:[0-5]\d", match[0])
            and int(match["low"]) + int(match["high"]) != 100
        ):
            raise Doubt  # perhaps minutes and seconds
        return language.say("ratio", match[0], place, low=match["low"], high=match["high"])

    return Form(compiled(_RATIO), read)


def _until(language: Language, match: regex.Match[str], place: Place) -> str:
    return _spaced(language, language.say("until", match[0], place), place)


def _sign(language: Language, match: regex.Match[str], place: Place) -> str | None:
    sign = _SAME.get(match[0], match[0])
    if sign == "×":
        return _spaced(language, language.say("times", match[0], place) or language.sign(sign), place)
    if sign == "-":
        return _spaced(language, language.signs.get("subtract") or language.sign(sign), place)
    return _spaced(language, language.sign(sign), place)


def _spaced(language: Language, words: str, place: Place) -> str:
    left = "" if place.before[-1:] in ' ("“' else language.space
    right = "" if place.after[:1] in " .,;:!?)" else language.space
    return left + words + right
