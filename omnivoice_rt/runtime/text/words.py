"""The caller's own words behind a stretch of spoken text. They are worked out only when asked for."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import regex

from omnivoice_rt.runtime.text.length import weigh
from omnivoice_rt.runtime.text.trace import Run, Trace

_PAGE = 1024

# Finding words in these takes a dictionary, so each character counts as one, with its marks and vowels.
_UNSPACED = r"[[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]&&\p{L}]"
_CLUSTER = (
    rf"[เ-ไເ-ໄ]?{_UNSPACED}"
    r"(?:[\p{M}ぁぃぅぇぉっゃゅょァィゥェォッャュョーะาำๅๆະາຳ]|(?<=[\u17d2\u1039])\p{L})*+"
)
_PARTING = r"[[\p{P}&&[\u3000-\u303f\uff00-\uff65]]—་]"  # marks that take no space after them
_OPENERS, _CLOSERS = r"""[\p{Ps}\p{Pi}"'—]*+""", r"[\p{P}--[\p{Ps}\p{Pi}]]*+"
_WORD = regex.compile(
    rf"(?:{_OPENERS}(?:{_CLUSTER}|[^\s{_UNSPACED}{_PARTING}]++)|\S){_CLOSERS}",
    regex.V1,
)
_LETTERS = regex.compile(r"[\p{L}\p{M}\p{N}]{2}")
_SPACE = regex.compile(r"\s")


class WrittenWord(NamedTuple):
    text: str
    offset: int
    """In the caller's text."""
    first: int
    last: int
    """It is spoken as these characters of its segment, up to `last` but not including it."""


class Original:
    """The caller's text, which begins at `offset`, and the `traces` of the steps that made speech of it."""

    def __init__(self, traces: Sequence[Trace], offset: int = 0) -> None:
        self._traces, self._offset = traces, offset
        self._pages = [""]

    def extend(self, piece: str) -> None:
        pages = self._pages
        room = _PAGE - len(pages[-1])
        pages[-1] += piece[:room]
        for start in range(room, len(piece), _PAGE):
            pages.append(piece[start : start + _PAGE])

    def words(self, position: int, length: int) -> list[WrittenWord]:
        """Those behind `length` characters of the spoken text, from `position` on."""
        runs = [Run(0, length, position, position + length, True)]
        for trace in reversed(self._traces):
            runs = trace.back(runs)
        return _parted(list(self._words(runs)))

    def _words(self, runs: list[Run]) -> Iterator[WrittenWord]:
        texts = [self._text(run.source_start, run.source_end) for run in runs]
        for index, (run, following) in enumerate(pairwise(runs)):
            if not self._are_joined(run, following, texts[index][-1] + texts[index + 1][0]):
                texts[index] += " "
        places = list(accumulate(map(len, texts), initial=0))
        for word in _WORD.finditer("".join(texts)):
            start, end = word.span()
            head, tail = bisect_right(places, start) - 1, bisect_left(places, end) - 1
            start, end, opening, closing = start - places[head], end - places[tail], runs[head], runs[tail]
            offset = opening.source_start + start
            yield WrittenWord(
                word[0] if head == tail else self._text(offset, closing.source_start + end),
                self._offset + offset,
                opening.start + start if opening.is_copy else opening.start,
                closing.start + end if closing.is_copy else closing.end,
            )

    def _are_joined(self, run: Run, following: Run, seam: str) -> bool:
        """A word may have something unspoken between its letters, but not between it and its marks."""
        if run.source_end == following.source_start:
            return True
        if following.start < run.end:  # They are read as one, as are "$5" and "million".
            is_tight = not _SPACE.search(self._text(run.source_end, following.source_start))
        else:
            is_tight = following.start == run.end
        return is_tight and _LETTERS.match(seam) is not None

    def _text(self, start: int, end: int) -> str:
        page, skipped = divmod(start, _PAGE)
        return "".join(self._pages[page : end // _PAGE + 1])[skipped : skipped + end - start]


def _parted(words: list[WrittenWord]) -> list[WrittenWord]:
    """Words that are read as one, as in "May 5, 2024", share that reading by their weights."""
    starts = [at for at, word in enumerate(words) if not at or word.first >= words[at - 1].last]
    for start, end in pairwise([*starts, len(words)]):
        if end - start > 1:
            first, last = words[start].first, words[end - 1].last
            weights = list(accumulate((weigh(word.text) + 1 for word in words[start:end]), initial=0.0))
            cuts = [first + round((last - first) * weight / weights[-1]) for weight in weights]
            for at, span in enumerate(pairwise(cuts), start):
                words[at] = WrittenWord(words[at].text, words[at].offset, *span)
    return words
