"""The names of units, currencies and months, from the Unicode CLDR unless a language's file has its own."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable, Mapping
from decimal import Decimal

from omnivoice_rt.runtime.text.readings.patterns import Doubt

# What a file's one, two or four names stand for.
_CATEGORIES = {1: ("other",), 2: ("one", "other"), 4: ("one", "few", "many", "other")}
_IS_A_WORD = re.compile("[\u2e80-\ud7ff]")  # Chinese, Japanese and Korean shorten nothing


class Names:
    """A name is a pattern in which {0} stands for the number."""

    def __init__(
        self, locale: str, own: Mapping[str, str], short_months: Mapping[str, int], space: str
    ) -> None:
        from babel import Locale

        self._locale = Locale.parse(locale)
        # Babel's public functions format the number themselves, and do not give a unit's "per" pattern.
        self._cldr = self._locale._data
        self._own, self._own_months, self._space = own, short_months, space
        self.currency_comes_first = self._locale.currency_formats["standard"].pattern.startswith("¤")

    def category(self, number: str) -> str:
        """The plural category of a number such as "2" or "1.50"."""
        return self._locale.plural_form(Decimal(number))

    def has(self, unit: str) -> bool:
        return unit in self._own

    def of(self, unit: str, category: str) -> str:
        """`unit` is a key of the CLDR, such as "length-meter" or "EUR", or of the file's own names."""
        if unit in self._own:
            forms = self._own[unit].split("|")
            names: Mapping[str, str] = dict(zip(_CATEGORIES[len(forms)], forms, strict=True))
        elif unit.isupper():
            names = self._cldr["currency_names_plural"].get(unit) or {
                "other": self._locale.currencies.get(unit)
            }
        else:
            names = self._unit(unit, "long")
        if not (name := names.get(category) or names.get("other")):
            raise Doubt
        name = " ".join(name.split())
        if "{0}" not in name:
            name = f"{{0}}{self._space}{name}"
        return name if self._space else name.replace(" ", "")

    def noun(self, unit: str, category: str = "one") -> str:
        return self.of(unit, category).replace("{0}", "").strip()

    def per(self, unit: str) -> str | None:
        """The pattern for so much in each `unit`, if the CLDR has one in words."""
        pattern = self._unit(unit, "long").get("per", "/")
        return None if "/" in pattern else pattern if self._space else pattern.replace(" ", "")

    def symbols(self, units: Iterable[str]) -> dict[str, str]:
        """The language's own short forms, such as "км" and "Go", each with its unit."""
        return {
            symbol: unit
            for unit in units
            for category, pattern in self._unit(unit, "short").items()
            if category != "per" and pattern.startswith("{0}")
            if len(symbol := " ".join(pattern[3:].strip("\u200e").split())) > 1
            if not _IS_A_WORD.search(symbol)
            and symbol not in " ".join(self._unit(unit, "long").values()).split()
        }

    def power_of_ten(self, power: int, number: str) -> str:
        """The word for a million, a billion or a trillion, as it stands after `number`."""
        formats = self._locale.compact_decimal_formats["long"]
        words = formats.get(self.category(number), {}).get(str(10**power)) or formats["other"][str(10**power)]
        return " ".join(words.pattern.lstrip("0").split())

    def month(self, number: int) -> str:
        """As it stands in a date, which in Russian and Polish is the genitive."""
        return self._locale.months["format"]["wide"][number]

    @functools.cached_property
    def months(self) -> list[str]:
        return [
            name for use in ("format", "stand-alone") for name in self._locale.months[use]["wide"].values()
        ]

    @functools.cached_property
    def short_months(self) -> dict[str, int]:
        names = self._locale.months["format"]["abbreviated"]
        return dict(self._own_months) | {
            short: number
            for number, name in names.items()
            if (short := name.rstrip(".")) not in self.months and not any(map(str.isdigit, short))
        }

    def _unit(self, unit: str, length: str) -> Mapping[str, str]:
        return self._cldr["unit_patterns"].get(unit, {}).get(length, {})
