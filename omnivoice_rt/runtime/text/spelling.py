"""Whole numbers as words, from the Unicode CLDR's rules."""

from __future__ import annotations

import functools
from collections.abc import Mapping


class Speller:
    """A language's rule sets, with any `added` ones in the notation of ICU's rule-based number formats."""

    def __init__(self, locale: str, added: Mapping[str, str]) -> None:
        from unicode_rbnf import RbnfEngine

        self._engine = RbnfEngine.for_language(locale)
        for name, rules in added.items():
            value = -1
            for rule in rules.split(";")[:-1]:
                stated, _, words = rule.rpartition(":")
                stated, _, radix = stated.partition("/")
                value = int(stated) if stated else value + 1
                words = words.strip().replace("%", "%spellout-")
                self._engine.add_rule(str(value), words, f"spellout-{name}", int(radix or 10))

    def words(self, number: int, rules: str) -> str:
        words = self._engine.format_number(number, ruleset_names=[f"spellout-{rules}"]).text
        # Thai's rules mark word edges, and Chinese and Japanese ones use the zero of dates.
        return words.replace("\u200b", "").replace("〇", "零")


@functools.cache
def _speller(locale: str) -> Speller:
    return Speller(locale, {})


def in_words(number: int, locale: str) -> str:
    """`number` as it is said in counting, in any language that the CLDR has rules for."""
    return _speller(locale).words(number, "numbering")
