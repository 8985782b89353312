"""A segment's words as short cues for subtitles."""

from __future__ import annotations

import unicodedata
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

import regex

from omnivoice_rt.runtime.longform.subtitles import Cue
from omnivoice_rt.runtime.text.cleaning import is_unspaced
from omnivoice_rt.runtime.text.markup.plain import without_markup

COLUMNS = 42  # A wide character, as in Chinese, takes two.

_LETTERS = regex.compile(r"[\p{L}\p{N}]{2}")
_CLINGING = regex.compile(r".[\p{Term}\p{Pe}\p{Pf}…%]|[\p{Ps}\p{Pi}].")
_OPEN_MARKUP = regex.compile(r"\*\*|</?\w++>")
_MARK = regex.compile(r"(?<!\b\p{Lu}\p{Ll}?(?=\.))[\p{Term}…—][\p{P} ]*+\Z")  # not that of "Dr."
_CLOSING = regex.compile(r"[\p{P}--[\p{Ps}\p{Pi}]]++ ?", regex.V1)


def short_cues(segment: Any) -> list[Cue]:
    """Cues of one line that fill the time of `segment`, which is a `Segment` or a server's like of one."""
    if not (words := segment.words):
        return [Cue(segment.text, segment.start, segment.end)] if segment.text else []
    texts = [_shown(word.text, segment.text) for word in words]
    for at, (word, following) in enumerate(pairwise(words)):
        if word.offset + len(word.text) < following.offset:
            texts[at] += _gap(texts[at], texts[at + 1], segment.text)
    appeals = [0.0] + [
        _appeal(*pair, pauses=word.end < following.start)
        for pair, (word, following) in zip(pairwise(texts), pairwise(words), strict=True)
    ]
    cuts = _cuts(list(accumulate(map(_width, texts), initial=0)), appeals, 0, len(words))
    times = [segment.start, *(words[cut].start for cut in cuts), segment.end]
    lines = ["".join(texts[start:end]).strip() for start, end in pairwise([0, *cuts, len(words)])]
    return [Cue(line, *span) for line, span in zip(lines, pairwise(times), strict=True)]


def _shown(word: str, spoken: str) -> str:
    """A word may have markup inside it, as "caf&eacute;" has."""
    if word in spoken:
        return word
    # After another word, "1." and "-" begin no list.
    return _OPEN_MARKUP.sub("", without_markup(f"a {word}")[2:]) or " ".join(word.split())


def _gap(word: str, following: str, spoken: str) -> str:
    """What to show between two words that a space, markup or both kept apart."""
    if f"{word} {following}" in spoken:
        return " "
    seam = word[-1] + following[0]
    is_tight = (
        (word + following in spoken and not _LETTERS.match(seam))
        or _CLINGING.match(seam)
        or (is_unspaced(word[-1]) and f"{word} " not in spoken)
        or (is_unspaced(following[0]) and f" {following}" not in spoken)
    )
    return "" if is_tight else " "


def _appeal(word: str, following: str, *, pauses: bool) -> float:
    """Of a cut between two words: how far from the middle it may lie, as a share of the whole."""
    if _CLOSING.fullmatch(following):
        return -1.0
    return 0.2 * word.endswith(" ") + 0.25 * bool(_MARK.search(word)) + 0.15 * pauses


def _cuts(columns: Sequence[int], appeals: Sequence[float], start: int, end: int) -> list[int]:
    """Halves the words from `start` to `end` until each part fits."""
    width = columns[end] - columns[start]
    if width <= COLUMNS or end - start == 1:
        return []
    middle = columns[start] + width / 2
    cut = max(range(start + 1, end), key=lambda cut: appeals[cut] - abs(columns[cut] - middle) / width)
    return [*_cuts(columns, appeals, start, cut), cut, *_cuts(columns, appeals, cut, end)]


def _width(text: str) -> int:
    spacing = (character for character in text if unicodedata.category(character) != "Mn")
    return sum(1 + (unicodedata.east_asian_width(character) in "WF") for character in spacing)
