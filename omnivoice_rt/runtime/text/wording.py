"""From a phrase as written to its words as spoken: the caller's pronunciations, then numbers."""

from __future__ import annotations

from omnivoice_rt.runtime.options import Options
from omnivoice_rt.runtime.text.cleaning import composed
from omnivoice_rt.runtime.text.languages import optional_language
from omnivoice_rt.runtime.text.numbers import spell_numbers
from omnivoice_rt.runtime.text.pronunciations import compile_pronunciations
from omnivoice_rt.runtime.text.spans import rewrite_prose


class Wording:
    def __init__(self, options: Options, default_language: str | None) -> None:
        self.language = optional_language(options.language) or optional_language(default_language)
        self._spells = options.normalize_text
        self._pronunciations = (
            compile_pronunciations(options.pronunciations) if options.pronunciations else None
        )
        self._last = ""
        self._lead = ""

    def may_continue(self, text: str) -> bool:
        """Whether `text` may end inside an entry of the pronunciations."""
        return self._pronunciations is not None and self._pronunciations.may_continue(text)

    def pronounce(self, text: str) -> str:
        text = composed(text)
        return rewrite_prose(text, self._pronunciations.apply) if self._pronunciations else text

    def spell(self, text: str) -> str:
        if not self._spells:
            return text
        lead, self._lead, self._last = self._lead, "", text
        spoken = spell_numbers(lead + text, self.language)
        if not lead or spoken.startswith(spoken_lead := spell_numbers(lead, self.language)):
            return spoken.removeprefix(spoken_lead) if lead else spoken
        return spell_numbers(text, self.language)

    def interrupt(self, *, goes_on: bool) -> None:
        """A flush has cut the text. If it goes on, "Your PIN is" still tells how to read the rest."""
        self._lead = self._last if goes_on else ""
