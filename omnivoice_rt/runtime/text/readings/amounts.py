"""Numbers, ranges and fractions, alone or with a unit or a currency."""

from __future__ import annotations

import re
import unicodedata
from decimal import Decimal

import regex

from omnivoice_rt.runtime.text.readings.language import MOST_DIGITS, Language
from omnivoice_rt.runtime.text.readings.patterns import (
    END,
    LETTER,
    START,
    Doubt,
    Form,
    Place,
    any_of,
    compiled,
)

_NUMBER = r"(?>[1-9]\d{0,2}(?: \d{3}(?!\d)){1,5}(?:[.,]\d++)?|\d++(?:[.,']\d++)*+|(?<![\w.)\]])\.\d++)"
# A hyphen is a minus only where it cannot join two things.
_SIGN = rf"(?:(?<!{LETTER}|[-–%)\]\ufffc.]|\d )[-–]|(?<!\d)[−+±]|(?<=\ufffc)(?<![-–])-)"
_OPTIONAL_DOT = compiled(rf"{LETTER}\.\Z")
_PERIODS = [f"duration-{name}" for name in ("second", "minute", "hour", "day", "week", "month", "year")]


def parse_number(written: str, language: Language) -> str:
    """`written` with no grouping and a dot for its decimal mark."""
    marks = language.data["decimal_mark"] + ".,"
    for mark in marks:
        whole, found, decimals = written.partition(mark)
        if found and not decimals.isdecimal():
            continue
        # Only the language's own mark can have three decimals, and 1,250 may be an English thousand anywhere.
        if len(decimals) == 3 and whole.isdecimal() and whole != "0" and len(whole) <= 3:
            if mark != marks[0]:
                continue
            if mark == "," and (language.data["mixes_marks"] or decimals == "000"):
                raise Doubt
        if " " in whole and marks[0] == ".":
            raise Doubt
        if re.fullmatch(r"\d*|[1-9]\d{0,2}([., '])(?:\d{3}\1)*\d{3}|[1-9]\d?(?:,\d\d)+,\d{3}", whole):
            return (re.sub(r"\D", "", whole) or "0") + (found and ".") + decimals
    raise Doubt


def say_number(number: str, language: Language, place: Place, style: str = "count") -> str:
    """A parsed number in words. `style` is for whole ones."""
    whole, _, decimals = number.partition(".")
    if decimals:
        return language.say("decimal", number, place, whole=whole, decimals=decimals)
    return language.say(style, whole, place)


class Amounts:
    def __init__(self, language: Language) -> None:
        self._language, self._names, data = language, language.names, language.data
        self._currencies = data["currencies"]
        units = self._names.symbols(set(data["units"].values())) | data["units"]
        units = {symbol: unit for symbol, unit in units.items() if unit} | self._currencies
        self._units = {s[:-1]: unit for s, unit in units.items() if _OPTIONAL_DOT.search(s)} | units
        self._periods = {self._names.noun(unit): unit for unit in _PERIODS} | self._units | data["periods"]
        self._scales = data["scales"] | data["money_scales"]

    def forms(self) -> list[Form]:
        data, words = self._language.data, self._language.pattern
        edge = rf"(?!{LETTER}|(?<=\b\w)-\p{{L}})"
        currency = any_of(self._currencies)
        # In "2020 $5" the sign belongs to what follows it.
        taken_ahead = rf"(?!{currency}{' ?' if self._names.currency_comes_first else ''}\d)"
        # The dot of "5 lbs." is left to end the sentence, if one seems to begin after it.
        unit = (
            rf"(?P<gap>[ -]?){taken_ahead}(?P<unit>{any_of(self._units)})"
            rf"(?:(?<=\.)(?! \p{{Lu}})|(?<!\.){edge}(?:\.(?=[,;:)]| \p{{Ll}}))?)"
        )
        scale = (
            rf"(?: ?(?P<scale>{any_of(data['scales'])}|(?(prefix)|(?=\w{{1,3}}?\.? ?{currency}))"
            rf"{any_of(data['money_scales'])})(?:(?<=\.)|(?!{LETTER})|(?={currency}))"
            rf"|(?P<large> ?(?i:{{large}}))(?!{LETTER})(?= ?{{of}}?{currency}|(?(prefix)|(?!))))"
        )
        amount = (
            rf"{START}(?P<sign>{_SIGN})?(?:(?P<prefix>{currency}|{{leading_percent}}) ?(?P<sign>-)?)?"
            rf"(?P<low>{_NUMBER})(?:(?P<dash>[-–~]| [-–~] )(?P<high>{_NUMBER})(?![:/]\d))?"
            rf"(?:[.,]-(?![\w-]))?{scale}?(?:(?(large)(?: {{of}})?){unit})?"
            r"(?:(?(unit)|(?(prefix)|(?!))) ?/ ?"
            rf"(?P<per>{any_of(self._periods)}(?!{LETTER})|{{per_word}}))?"
            rf"{{suffix}}?(?P<clear>{END})?"
        )
        fraction = (
            rf"{START}(?:(?:(?P<whole>\d{{1,3}})[ -])?(?P<top>\d{{1,4}})[/⁄](?P<bottom>\d{{1,4}})"
            rf"|(?:(?P<whole>\d{{1,3}}) ?)?(?P<vulgar>[¼-¾⅐-⅞]))(?:{unit})?{END}"
        )
        return [Form(compiled(fraction), self._fraction), Form(compiled(words(amount)), self._amount)]

    def _amount(self, match: regex.Match[str], place: Place) -> str | None:
        if match["clear"] is None:
            return None
        language = self._language
        numbers = [self._scaled(parse_number(n, language), match) for n in (match["low"], match["high"]) if n]
        if unit := self._unit(match, place):
            words = self._measure(numbers, unit, match, place)
        else:
            written = match["high"] or match["low"]
            is_bare = written.isdecimal() and not match["sign"] and not match["scale"]
            words = self._numbers(numbers, match, place, "number" if is_bare else "count")
        if match["per"]:
            words = self._rate(words, match["per"], place)
        if sign := match["sign"]:
            style = "negative" if sign in "-–−" else "signed"
            name = language.sign("-" if style == "negative" else sign)
            words = language.say(style, unit or "number", place, sign=name, amount=words)
        return words + (match.groupdict().get("suffix") or "")

    def _unit(self, match: regex.Match[str], place: Place) -> str | None:
        """Of the two in "$5 MXN", the code is the more exact."""
        if not (symbol := match["unit"] or match["prefix"]):
            return None
        unit = self._units[symbol]
        if match["prefix"] and unit != self._units[match["prefix"]] and not unit.isupper():
            raise Doubt
        # The table sees the symbol as it is joined to the number, and may know it for another unit.
        chosen = self._language.choose("symbol", (match["gap"] or "") + symbol, place)
        if chosen == "keep":
            raise Doubt
        return chosen or unit

    def _scaled(self, number: str, match: regex.Match[str]) -> str:
        if not match["scale"]:
            return number
        if len(number) > MOST_DIGITS:
            raise Doubt
        return f"{Decimal(number).scaleb(self._scales[match['scale']]).normalize():f}"

    def _numbers(self, numbers: list[str], match: regex.Match[str], place: Place, style: str) -> str:
        language = self._language
        if len(numbers) == 1:
            return say_number(numbers[0], language, place, style)
        if any(re.match(r"0\d", number) for number in numbers):
            raise Doubt
        low, high = (say_number(number, language, place, style) for number in numbers)
        rises = Decimal(numbers[0]) < Decimal(numbers[1]) or match["sign"]
        return language.say("range" if rises else "score", "-".join(numbers), place, low=low, high=high)

    def _measure(self, numbers: list[str], unit: str, match: regex.Match[str], place: Place) -> str:
        language, last = self._language, numbers[-1]
        if large := match["large"]:
            # The number counts the millions, and the millions count the currency.
            words = self._numbers(numbers, match, Place(place.before, large + place.after), "count")
            words += language.say("large", large, place)
            return self._name(unit, "1000000", place).format(words)
        if unit.isupper() and len(numbers) == 1 and (price := self._price(last, unit, place)):
            return price
        name = self._name(unit, last, place, "-" in (match["gap"] or ""))
        return name.format(self._numbers(numbers, match, _before(name, place), "count"))

    def _price(self, number: str, currency: str, place: Place) -> str | None:
        """An amount with hundredths, if the language has a name for them."""
        whole, _, decimals = number.partition(".")
        if not 1 <= len(decimals) <= 2:
            return None
        hundredths = str(int(decimals.ljust(2, "0")))
        if hundredths == "0":
            return self._counted(whole, currency, place)
        small = f"{currency}-cent"
        if not self._names.has(small):
            if currency not in self._language.data["cent_currencies"] or not self._names.has("cent"):
                return None
            small = "cent"
        cents = self._counted(hundredths, small, place)
        if not int(whole):
            return cents
        units = self._counted(whole, currency, place)
        return self._language.say("price", hundredths, place, units=units, cents=cents)

    def _counted(self, number: str, unit: str, place: Place) -> str:
        name = self._name(unit, number, place)
        return name.format(self._language.say("count", number, _before(name, place)))

    def _name(self, unit: str, number: str, place: Place, hyphenated: bool = False) -> str:
        if len(number) > 2 * MOST_DIGITS:
            raise Doubt
        category = self._language.choose("plural", number + "-" * hyphenated, place)
        if category == "keep":
            raise Doubt
        return self._names.of(unit, category or self._names.category(number))

    def _rate(self, amount: str, per: str, place: Place) -> str:
        unit = self._periods.get(per)
        if unit and (pattern := self._names.per(unit)):
            return pattern.format(amount)
        return self._language.say(
            "rate", per, place, amount=amount, each=self._names.noun(unit) if unit else per
        )

    def _fraction(self, match: regex.Match[str], place: Place) -> str:
        top, bottom, whole = match["top"], match["bottom"], match["whole"] or ""
        if match["vulgar"]:
            top, bottom = unicodedata.normalize("NFKC", match["vulgar"]).split("⁄")
        name = "{0}"
        if symbol := match["unit"]:
            unit = self._units[symbol]
            name = self._names.of(unit, self._language.choose("fraction_plural", whole, place))
            place = _before(name, place)
        is_proper = 0 < int(top) < int(bottom) and "0" not in (top[0], bottom[0])
        if whole and not is_proper:
            raise Doubt
        style = "mixed" if whole else "fraction" if is_proper else "slashed"
        return name.format(
            self._language.say(style, f"{top}/{bottom}", place, units=whole, top=top, bottom=bottom)
        )


def _before(name: str, place: Place) -> Place:
    """The place of a number once its unit is written out, so that it agrees as with any other noun."""
    return Place(place.before, name.partition("{0}")[2] + place.after)
