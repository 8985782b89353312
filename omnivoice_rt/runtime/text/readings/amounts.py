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
# Where the comma is the decimal mark, this may be a date, a time or a version.
_MAYBE_NO_DECIMAL = re.compile(r"\d\d?\.\d\d?")
_SIGN_OR_CODE = compiled(r"\p{Sc}|^[A-Z]{3}$")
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
            if language.data["mixes_marks"] or mark + decimals == ",000":
                raise Doubt
        # Where the dot is the decimal mark, 12 500 and 1,2 may each be two numbers.
        if marks[0] == "." and (" " in whole or (found == "," and whole.isdecimal())):
            raise Doubt
        if re.fullmatch(r"\d*|[1-9]\d{0,2}([., '])(?:\d{3}\1)*\d{3}|[1-9]\d?(?:,\d\d)+,\d{3}", whole):
            return (re.sub(r"\D", "", whole).lstrip("0") or "0") + (found and ".") + decimals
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
        self._units = _with_and_without_dot(units)
        periods = self._names.symbols(_PERIODS) | {self._names.noun(unit): unit for unit in _PERIODS}
        # Spanish shortens both the meter and the month to "m".
        periods = _with_and_without_dot(periods | data["periods"])
        self._periods = {
            symbol: unit
            for symbol, unit in (periods | self._units).items()
            if periods.get(symbol, unit) == unit
        }
        self._scales = data["scales"] | data["money_scales"]

    def forms(self) -> list[Form]:
        data, words = self._language.data, self._language.pattern
        edge = rf"(?!{LETTER}|(?<=\b\w)-\p{{L}})"
        currency = any_of(self._currencies)
        signs = any_of(symbol for symbol in self._currencies if _SIGN_OR_CODE.search(symbol))
        prefix = f"(?:{signs}|{words('{leading}')})"
        # In "2020 $5" the sign belongs to what follows it.
        taken_ahead = rf"(?!{signs}{' ?' if self._names.currency_comes_first else ''}\d)"
        # The dot of "5 lbs." is left to end the sentence, if one seems to begin after it.
        unit = (
            rf"(?P<gap>[ -]?){taken_ahead}(?P<unit>{any_of(self._units)})"
            rf"(?:(?<=\.)(?! \p{{Lu}})|(?<!\.){edge}(?:\.(?=[,;:)]| \p{{Ll}}))?)"
        )
        scale = (
            rf"(?: ?(?P<scale>{any_of(data['scales'])}|(?(prefix)|(?=\w{{1,3}}?\.? ?{currency}))"
            rf"{any_of(data['money_scales'])})(?:(?<=\.)|(?!{LETTER})|(?={currency}))"
            rf"|(?P<large> ?(?i:{{large}}))(?!{LETTER})"
            rf"(?= ?{{of}}?{any_of(self._units)}(?!{LETTER})|/|(?(prefix)|(?!))))"
        )
        amount = (
            rf"{START}(?P<sign>{_SIGN})?(?:(?P<prefix>{prefix}) ?(?P<sign>-)?)?"
            rf"(?P<low>{_NUMBER})(?:(?P<dash>[-–~]| [-–~] )(?P<high>{_NUMBER})(?![:/]\d))?"
            rf"(?:[.,][-–](?![\w-]))?{scale}?(?:(?(large)(?: {{of}})?){unit})?"
            r"(?:(?(unit)|(?(prefix)|(?(scale)|(?(large)|(?!))))) ?/ ?"
            rf"(?P<per>{any_of(self._periods)}(?!{LETTER})|{{per_word}}))?"
            rf"{{suffix}}?(?P<clear>{END})?"
        )
        fraction = (
            rf"{START}(?<![-−])(?:(?:(?P<whole>\d{{1,3}})[ -])?(?P<top>\d{{1,3}})[/⁄](?P<bottom>\d{{1,4}})"
            rf"|(?:(?P<whole>\d{{1,3}}) ?)?(?P<vulgar>[¼-¾⅐-⅞]))(?:{unit})?{END}"
        )
        return [Form(compiled(fraction), self._fraction), Form(compiled(words(amount)), self._amount)]

    def _amount(self, match: regex.Match[str], place: Place) -> str | None:
        if match["clear"] is None:
            return None
        language = self._language
        numbers, large = self._scaled(match)
        if unit := self._unit(match, place):
            words = self._measure(numbers, large, unit, match, place)
        elif large:
            words = self._numbers(numbers, match, Place(place.before, large + place.after), "count") + large
        elif language.data["decimal_mark"] == "," and _MAYBE_NO_DECIMAL.fullmatch(match["low"]):
            words = self._numbers(numbers, match, place, language.choose("dotted", match["low"], place))
        elif match["sign"] or match["scale"] or not (match["high"] or match["low"]).isdecimal():
            words = self._numbers(numbers, match, place, "count")
        elif match["high"]:
            style = language.choose("pair", "-".join(numbers), place)
            words = self._numbers(numbers, match, place, style)
        else:
            words = language.say("bare", match["low"], place, value=numbers[0])
        if match["per"]:
            words = self._rate(words, match["per"], place)
        if sign := match["sign"]:
            style = "negative" if sign in "-–−" else "signed"
            name = language.sign("-" if style == "negative" else sign)
            name = language.signs.get("positive", name) if sign == "+" else name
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
        return self._language.choose("symbol", (match["gap"] or "") + symbol, place) or unit

    def _scaled(self, match: regex.Match[str]) -> tuple[list[str], str]:
        """The numbers and any word such as " million" after them. 2k is 2000, but 4.2B is 4.2 billion."""
        numbers = [parse_number(number, self._language) for number in (match["low"], match["high"]) if number]
        if max(map(len, numbers)) > 4 * MOST_DIGITS:
            raise Doubt
        if not match["scale"]:
            return numbers, match["large"] or ""
        power = self._scales[match["scale"]]
        if power >= 6 and "." in numbers[-1]:
            return numbers, " " + self._names.power_of_ten(power, numbers[-1])
        return [f"{Decimal(number).scaleb(power).normalize():f}" for number in numbers], ""

    def _numbers(self, numbers: list[str], match: regex.Match[str], place: Place, style: str) -> str:
        language = self._language
        if len(numbers) == 1:
            return say_number(numbers[0], language, place, style)
        if any(re.match(r"0\d", match[end]) for end in ("low", "high")):
            raise Doubt
        first = language.choose("range_start", numbers[0], place) or style
        low = say_number(numbers[0], language, place._replace(range_end=numbers[1]), first)
        high = say_number(numbers[1], language, place, style)
        rises = Decimal(numbers[0]) < Decimal(numbers[1]) or match["sign"]
        if not rises and not all(re.fullmatch(r"1?\d\d?", number) for number in numbers):
            raise Doubt
        return language.say("range" if rises else "score", "-".join(numbers), place, low=low, high=high)

    def _measure(
        self, numbers: list[str], large: str, unit: str, match: regex.Match[str], place: Place
    ) -> str:
        language, last = self._language, numbers[-1]
        if large:
            # The number counts the millions, and the millions count the unit.
            name = self._name(unit, "1000000", place)
            words = self._numbers(numbers, match, _before(name.replace("{0}", "{0}" + large), place), "count")
            return name.format(words + language.say("large", large, place))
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
        category = self._language.choose("plural", number + "-" * hyphenated, place)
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
        is_proper = 0 < int(top) < int(bottom) and "0" not in (top[0], bottom[0])
        if whole and not is_proper:
            raise Doubt
        style, name = "mixed" if whole else "fraction" if is_proper else "slashed", "{0}"
        if symbol := match["unit"]:
            unit = self._units[symbol]
            name = self._names.of(unit, self._language.choose("fraction_plural", style, place))
            place = _before(name, place)
        return name.format(
            self._language.say(style, f"{top}/{bottom}", place, units=whole, top=top, bottom=bottom)
        )


def _with_and_without_dot(symbols: dict[str, str]) -> dict[str, str]:
    """Thai has no spaces, so there only the dot tells a symbol from the start of a word."""
    return {symbol[:-1]: unit for symbol, unit in symbols.items() if _OPTIONAL_DOT.search(symbol)} | symbols


def _before(name: str, place: Place) -> Place:
    """The place of a number once its unit is written out, so that it agrees as with any other noun."""
    return Place(place.before, name.partition("{0}")[2] + place.after)
