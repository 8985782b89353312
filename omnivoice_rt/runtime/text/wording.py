"""From a phrase as written to its words as spoken: the caller's pronunciations, then numbers."""

from __future__ import annotations

from collections.abc import Sequence

from omnivoice_rt.runtime.options import Options
from omnivoice_rt.runtime.text.cleaning import composed, compositions
from omnivoice_rt.runtime.text.detection import detect_language
from omnivoice_rt.runtime.text.languages import optional_language
from omnivoice_rt.runtime.text.numbers import find_readings, has_readings
from omnivoice_rt.runtime.text.pronunciations import compile_pronunciations
from omnivoice_rt.runtime.text.trace import Trace, edited

_REMEMBERED = 200
_LEAD = 48


class Wording:
    def __init__(self, options: Options, default_language: str | None, transcript: str) -> None:
        self.language = optional_language(options.language) or optional_language(default_language)
        """If there is none, each sentence's is detected."""
        self.normalizes = options.normalize_text
        entries = options.pronunciations
        self._pronunciations = compile_pronunciations(entries) if entries else None
        self._transcript = transcript
        self._sentence = ""
        self._earlier = ""
        self._composing, self._pronouncing, self.spelling = Trace(), Trace(), Trace()
        self.traces = [self._composing, *([self._pronouncing] if entries else []), self.spelling]

    def may_continue(self, text: str) -> bool:
        """Whether `text` may end inside an entry of the pronunciations."""
        return self._pronunciations is not None and self._pronunciations.may_continue(text)

    def pronounce(self, text: str) -> str:
        text = composed(text)
        return edited(text, self._pronunciations.find(text)) if self._pronunciations else text

    def accept(self, phrase: str, pronounced: str, at: int) -> None:
        """Trace the next phrase that is spoken, which the script has `at` this place."""
        if pronounced == phrase:
            self._composing.copy(len(phrase), at)
        else:
            phrase = self._composing.rewrite(phrase, compositions(phrase), at)
        if self._pronunciations:
            self._pronouncing.rewrite(
                phrase, () if pronounced == phrase else self._pronunciations.find(phrase)
            )

    def must_detect(self, text: str) -> bool:
        return self.language is None and self.normalizes and has_readings(text)

    def detect(self, text: str) -> str | None:
        """The language of the sentence that goes on with `text`."""
        return detect_language(self._sentence + text, self._earlier, self._transcript)

    def language_after(self, text: str) -> str | None:
        """The language to go on in after `text`, whatever else has been read."""
        return self.language or detect_language(text, "", self._transcript)

    def end_sentence(self) -> None:
        self._earlier = f"{self._earlier} {self._sentence}"[-_REMEMBERED:]
        self._sentence = ""

    def spell(self, text: str, language: str | None) -> str:
        """The next part of what was accepted, with its numbers in words."""
        lead, self._sentence = self._sentence[-_LEAD:], (self._sentence + text)[-_REMEMBERED:]
        readings = _readings(lead, text, language) if self.normalizes and has_readings(text) else ()
        return self.spelling.rewrite(text, readings)


def _readings(lead: str, text: str, language: str | None) -> Sequence[tuple[int, int, str]]:
    """The words before a phrase may tell how to read it: "Springfield, " or, before a flush, "PIN: "."""
    if skip := len(lead):
        found = [reading for reading in find_readings(lead + text, language) if reading.end > skip]
        if not found or found[0].start >= skip:
            return [(start - skip, end - skip, reading) for start, end, reading in found]
    return find_readings(text, language)
