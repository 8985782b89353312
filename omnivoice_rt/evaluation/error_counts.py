"""Counts the errors in a transcript, after removing the differences that cannot be heard."""

from __future__ import annotations

import functools
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass

import jiwer
import opencc
import regex
from transformers.models.whisper.english_normalizer import EnglishTextNormalizer
from unicode_rbnf import RbnfEngine

from omnivoice_rt.runtime.text.markup.plain import without_markup
from omnivoice_rt.runtime.text.numbers import SPELLED_LANGUAGES, spell_numbers
from omnivoice_rt.runtime.text.spans import TAG
from omnivoice_rt.runtime.text.spelling import in_words

_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}\p{Yi}]"
_SPACED_WORD = regex.compile(rf"[[\p{{L}}\p{{M}}]--{_UNSPACED}]+", regex.V1)
_NOT_LATIN = regex.compile(r"[\p{L}--\p{Latin}]", regex.V1)
# Most combining marks are vowels or tones, and stay. These are optional: the points of Arabic and Hebrew,
# and the stress mark of Cyrillic. Joiners, soft hyphens and apostrophes do not divide a word.
_SILENT = regex.compile(
    r"[\p{Cf}\p{Variation_Selector}'ʼ\u0640\u064b-\u0652\u0670[\p{Hebrew}&&\p{M}]]|(?<=\p{Cyrillic})\u0301",
    regex.V1,
)
_WORD = regex.compile(r"[\p{L}\p{N}][\p{L}\p{N}\p{M}]*")
_INTEGER = regex.compile(r"(?<!\d)(?:\d{1,3}(?:[ ,.]\d{3}){1,3}|\d{1,12})(?!\d)")
# Letters that a language's writers, and so Whisper, use in either form; and Turkish's own lower case.
_SAME_LETTERS = {
    "az": str.maketrans("Iİ", "ıi"),
    "fa": str.maketrans("يك", "یک"),
    "ro": str.maketrans("şţŞŢ", "șțșț"),
    "ru": str.maketrans("ёЁ", "ее"),
    "tr": str.maketrans("Iİ", "ıi"),
    "yue": str.maketrans("两", "二"),
    "zh": str.maketrans("两", "二"),
}
_NUMBER_RULES = {code: code for code in RbnfEngine.get_supported_languages()} | {"tl": "fil"}


@dataclass(frozen=True)
class ErrorCount:
    measure: str
    """wer or cer"""
    errors: int
    """Substitutions, deletions and insertions."""
    length: int
    """Words or characters in the text that was to be spoken."""


def count_errors(text: str, heard: str, language: str, spellings: Mapping[str, str]) -> ErrorCount | None:
    """None if `text` has no words. `language` is Whisper's code; `spellings` maps British to American."""
    spelled = language if language in SPELLED_LANGUAGES else None
    text, heard = regex.sub(TAG, " ", without_markup(text, spelled)), without_markup(heard, spelled)
    pair = [unicodedata.normalize("NFKC", one).replace("’", "'") for one in (text, heard)]
    pair = [spell_numbers(one, language) for one in pair]
    if language == "en" and not _NOT_LATIN.search(text):
        wanted, found = (_english_words(one, spellings) for one in pair)
    else:
        wanted, found = (_words(one, language) for one in pair)
    if not wanted:
        return None
    edits: jiwer.CharacterOutput | jiwer.WordOutput
    if len(regex.findall(_UNSPACED, text)) > len(_SPACED_WORD.findall(text)):
        measure, edits = "cer", jiwer.process_characters("".join(wanted), "".join(found))
    else:
        measure, edits = "wer", jiwer.process_words(" ".join(wanted), " ".join(found))
    missed = edits.substitutions + edits.deletions
    return ErrorCount(measure, missed + edits.insertions, missed + edits.hits)


def _english_words(text: str, spellings: Mapping[str, str]) -> list[str]:
    """Whisper's own rules, which alone would drop what is in brackets and read "a hundred" as "a 100"."""
    text = regex.sub(r"(?i)\ba(?= (?:hundred|thousand|[mb]illion)\b)", "one", text)
    return EnglishTextNormalizer(spellings)(regex.sub(r"[][()<>]", " ", text)).split()


def _words(text: str, language: str) -> list[str]:
    """Whisper's rules for other languages turn every combining mark into a space, so these are our own."""
    if rules := _NUMBER_RULES.get(language):
        text = _INTEGER.sub(lambda number: in_words(int(regex.sub(r"\D", "", number[0])), rules), text)
    if language in ("zh", "yue"):
        text = _to_simplified().convert(text)
    text = text.translate(_SAME_LETTERS.get(language, {})).casefold()
    return _WORD.findall(_SILENT.sub("", unicodedata.normalize("NFKC", text)))


@functools.cache
def _to_simplified() -> opencc.OpenCC:
    return opencc.OpenCC("t2s")
