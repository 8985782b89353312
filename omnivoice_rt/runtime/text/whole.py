"""Segments for text that is known in full: of even length, and stable under edits."""

from __future__ import annotations

import zlib
from bisect import bisect_left, bisect_right
from itertools import accumulate, pairwise

from omnivoice_rt.runtime.text.cuts import LongSentence
from omnivoice_rt.runtime.text.length import Ruler, weigh
from omnivoice_rt.runtime.text.phrases import End, Phrase


class WholeCutter:
    """Holds a paragraph until it ends, then cuts it."""

    def __init__(self, ruler: Ruler) -> None:
        self._ruler = ruler
        self._sentences: list[str] = []
        self._phrases: list[str] = []

    def add(self, phrase: Phrase) -> list[str]:
        self._phrases.append(phrase.text)
        if phrase.end == End.SENTENCE:
            self._sentences.append("".join(self._phrases))
            self._phrases = []
        return []

    def finish(self) -> list[str]:
        sentences = [*self._sentences, "".join(self._phrases)]
        self._sentences, self._phrases = [], []
        ruler, paragraph = self._ruler, "".join(sentences)
        if ruler.fits(paragraph):
            return [paragraph]

        units = []
        for sentence in filter(None, sentences):
            units += [sentence] if ruler.fits(sentence) else LongSentence(sentence, ruler).parts()
        offsets = list(accumulate(map(weigh, units), initial=0.0))
        cuts = [0]
        for anchor in [*_anchors(units, offsets, ruler.aim / 2), len(units)]:
            while cuts[-1] < anchor:
                cuts.append(self._next_cut(offsets, cuts[-1], anchor))
        return ["".join(units[start:end]) for start, end in pairwise(cuts)]

    def _next_cut(self, offsets: list[float], start: int, anchor: int) -> int:
        """The end of the first of the even segments that lead from `start` to `anchor`."""
        aim, most, base = self._ruler.aim, self._ruler.most, offsets[start]
        goal = base + self._ruler.even_share(offsets[anchor] - base)
        reach = max(start + 1, bisect_right(offsets, base + most, start, anchor + 1) - 1)
        above = bisect_left(offsets, goal, start + 1, reach)
        end = min(above, max(above - 1, start + 1), key=lambda end: abs(offsets[end] - goal))
        leaves_scrap = min(offsets[end] - base, offsets[anchor] - offsets[end]) < aim / 4
        return reach if leaves_scrap else end


def _anchors(units: list[str], offsets: list[float], radius: float) -> list[int]:
    """The cuts whose preceding sentence has the highest hash within `radius`.

    These depend on nearby text alone. Filling segments from the start would let an edit move all later cuts.
    """
    hashes = [-1, *(zlib.crc32(unit.encode()) for unit in units)]
    anchors = []
    for cut, offset in enumerate(offsets):
        if radius <= offset <= offsets[-1] - radius:
            near = hashes[bisect_right(offsets, offset - radius) : bisect_left(offsets, offset + radius)]
            if hashes[cut] == max(near) and near.count(hashes[cut]) == 1:
                anchors.append(cut)
    return anchors
