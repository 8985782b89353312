"""The stretches of text that must stay whole."""

from __future__ import annotations

from itertools import accumulate

import regex

NONVERBAL_TAGS = (
    "laughter",
    "sigh",
    "confirmation-en",
    *(f"question-{sound}" for sound in ("en", "ah", "oh", "ei", "yi")),
    *(f"surprise-{sound}" for sound in ("ah", "oh", "wa", "yo")),
    "dissatisfaction-hnn",
)
TAG = rf"\[(?:{'|'.join(NONVERBAL_TAGS)})\]"
# Each run is possessive and anchored at its start, so no pattern reads a character twice.
_PHONEMES = r"\[[A-Z][A-Z0-2 ]*+(?:\]|\Z)"
_ADDRESS = r"(?:https?://|www\.)[!-~]++|(?<![\w.+-])[\w.+-]++@[\w.-]++"
_PINYIN = r"(?<![A-Z])[A-Z]++[1-5]"
_LEADING_VOWEL = r"[เ-ไເ-ໄ]\p{L}"  # Thai and Lao write these before the consonant that they follow in speech
_NUMBER = r"\p{Sc}?\d++(?:[.,:/．，：-]\d++)*+%?"

_VERBATIM = regex.compile(f"({TAG}|{_PHONEMES}|(?a:{_ADDRESS}))")
# A tag takes the space before it, and so stays with the words that it follows.
_UNCUTTABLE = regex.compile(rf" ?{TAG}|{_PHONEMES}|(?a:{_ADDRESS})|{_PINYIN}|{_NUMBER}|{_LEADING_VOWEL}")


def stretches_of_prose(text: str) -> list[tuple[int, str]]:
    """What lies between the tags, phonemes and addresses of `text`, each with its place."""
    parts = _VERBATIM.split(text)
    return list(zip(accumulate(map(len, parts), initial=0), parts, strict=False))[::2]


def prose_of(text: str) -> str:
    """`text` without its tags, phonemes and addresses."""
    return _VERBATIM.sub(" ", text)


def inside_spans(text: str) -> bytearray:
    """For each position, whether a cut there would split a tag, phonemes, pinyin, an address or a number."""
    inside = bytearray(len(text) + 1)
    for span in _UNCUTTABLE.finditer(text):
        inside[span.start() + 1 : span.end()] = b"\1" * (len(span[0]) - 1)
    return inside
